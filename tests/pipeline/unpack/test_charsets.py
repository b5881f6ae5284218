import pytest

from pipeline.unpack.charsets import decode, decode_leniently
from pipeline.unpack.mime.headers import decode_text

GERMAN = "Müller;1.234,56 €"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("Fee – £48", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")),
        *((f"Name;Amount\n{GERMAN}\nSmith;12.00\n", encoding) for encoding in ("utf-16-le", "utf-16-be")),
        (GERMAN, "cp1252"),
        ("Faktura č. 12;Dvořák;1 200 Kč", "cp1250"),
        ("Счёт № 12;Итого 500 руб.", "cp1251"),
        ("名前,年齢,住所\n佐藤太郎,30,東京①", "cp932"),
        ("請求書,金額\n山田,1200円", "iso-2022-jp"),
        ("发票,金额\n张三,1200元", "gbk"),
        *((start + " 320d;Müller;41.000", "utf-8") for start in ("BMW", "MZ", "ID3", "OTTO", "RIFF")),
        ("", "utf-8"),
    ],
)
def test_short_undeclared_text_is_read(text, encoding):
    assert decode(text.encode(encoding), None) == text
    assert decode_leniently(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_late_letter_decides(encoding):
    text = "id,amount\n" * 50_000 + "Müller,5\n"
    assert decode(text.encode(encoding), None)[-9:] == "Müller,5\n"


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("ISO-8859-1", "cp1252"), ("iso-8859-15", "iso-8859-15"), ("gb2312", "gb18030"), ("macintosh", "mac-roman")],
)
def test_a_declared_charset_is_used(label, encoding):
    assert decode(GERMAN.encode(encoding), label) == GERMAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_beats_the_declaration(encoding):
    assert decode(GERMAN.encode(encoding), "iso-8859-1") == GERMAN


@pytest.mark.parametrize("label", ["utf-8", "us-ascii", "unknown-8bit", "hex", "idna", "\udcff"])
def test_a_label_that_says_nothing_is_passed_over(label):
    assert decode(GERMAN.encode("cp1252"), label) == GERMAN


def test_binary_data_is_not_text():
    data = bytes(range(256))
    assert decode(data, None) is None
    assert "ABC" in decode_leniently(data)


@pytest.mark.parametrize("form", ["Tea,{}", "item,price\nTea,{}\n", ":25:10020030/1234567\r\n:86:Miete Lager {}\r\n"])
@pytest.mark.parametrize("words", ["Gebrüder Hächler", "Søren", "25°C", "O’Brien"])
def test_short_western_text_is_read_as_windows_1252(form, words):
    assert decode(form.format(words).encode("cp1252"), None) == form.format(words)


def test_a_short_bank_statement_is_not_read_as_chinese():
    text = ":20:STARTUMS\r\n:61:2603020302D950,00NTRF\r\n:86:Miete Lager Gebrüder Hächler\r\n"
    assert decode(text.encode("cp1252"), None) == text


def test_a_stray_row_does_not_change_the_rest_of_a_utf_8_file_with_a_byte_order_mark():
    data = "Müller,5\n".encode("utf-8-sig") + "Café,3\n".encode("cp1252")
    assert decode(data, None) == "Müller,5\nCaf\ufffd,3\n"


def test_undeclared_big5_is_read_if_it_is_not_very_short():
    text = "本公司已收到貴公司三月份的發票，款項將於下個月十五日以前匯入指定的銀行帳戶，謝謝。"
    assert decode(text.encode("big5"), None) == text


def test_declared_big5_is_read():
    assert decode("發票,金額".encode("big5"), "big5") == "發票,金額"


@pytest.mark.parametrize("label", ["ISO-2022-JP", "iso2022_jp_ext", "cp50221", "csISO2022JP"])
def test_iso_2022_jp_keeps_the_signs_that_windows_adds(label):
    data = b"\x1b$B-!-j|b\x1b(B" + "橋 請求書 ｶﾅ.pdf".encode("iso2022_jp_ext")
    assert decode(data, label) == "①㈱髙橋 請求書 ｶﾅ.pdf"


def test_other_japanese_forms_keep_the_signs_that_windows_adds():
    assert decode(b"\xad\xa1" + "請求書".encode("euc-jp"), "euc-jp") == "①請求書"
    assert decode("①㈱髙".encode("cp932"), "shift_jis") == "①㈱髙"
    assert decode(b"\x0e6E\x0f \xb6\xc5", "iso-2022-jp") == "ｶﾅ ｶﾅ"
    assert decode_text("=?ISO-2022-JP?B?GyRCLSEtahsoQg==?=.pdf") == "①㈱.pdf"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("padding", [2, 6, 4096])
def test_trailing_nuls_are_dropped(encoding, padding):
    text = "Backup für Müller done\n"
    assert decode(text.encode(encoding) + bytes(padding), None) == text
