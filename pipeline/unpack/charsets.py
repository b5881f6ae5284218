"""Decodes bytes to text that any database can store. webencodings applies a declared charset; chardet detects one."""

import codecs
import re
from contextlib import suppress

import webencodings

# chardet chooses among these charsets. If the DOS, Mac and ISO code pages are added, it misreads short Western text
# twice as often. See benchmarks/charsets.py.
DETECTABLE_CHARSETS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r"),
    *("cp932", "euc-jp", "iso-2022-jp", "iso2022_jp_ext", "gb18030", "cp949"),
)
# Big5 is a choice only for text with this many bytes above ASCII, since chardet takes words such as "Gebrüder" for it.
BIG5_BYTES = 60
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
JIS_CODECS = {"iso-2022-jp": "iso2022_jp_ext", "euc-jp": "euc_jp"}
# These labels are ignored: mail programs put them on any text, and chardet reliably detects ASCII and UTF-8.
IGNORED_LABELS = ("", "us-ascii", "ascii", "utf-8", "utf8")
# Mail charsets that webencodings, which follows browsers, lacks, refuses or supports only in part.
MAIL_LABELS = {"gb2312": "gb18030", "gbk": "gb18030", "cp932": "cp932", "cp949": "cp949", "cp936": "gb18030"} | {
    label: label for label in ("utf-7", "iso-2022-kr", "hz-gb-2312", "ibm437", "ibm850", "ibm852", "cp437", "cp850")
}
# chardet mistakes text that starts with "BMW" or "OTTO" for a bitmap or a font, unless the text is indented.
OPENING_LETTERS = re.compile(rb"[ -~]{2}")
# Colours, cursor movements, window titles and links, as a program writes them to a terminal.
TERMINAL_CODES = r"\x1b\(B(?=\x1b\[)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
# chardet takes a log with these for binary data. NULs are matched in fours, so that UTF-16 and UTF-32 stay aligned.
LOG_NOISE = re.compile(TERMINAL_CODES.encode() + rb"|(?:\0{4}){2,}+|(?:\x08{4})++")
# Bytes that are valid UTF-8 are in another charset, such as UTF-16 or ISO-2022-JP, only if they have one of these.
CONTROL_BYTES = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")
SURROGATES = re.compile("[\ud800-\udfff]")


def decode(data: bytes, charset: str | None) -> str | None:
    """Uses the byte order mark, else the declared charset, else a detected one. Returns None for binary data."""
    return decode_with_charset(data, charset)[0]


def decode_with_charset(data: bytes, charset: str | None) -> tuple[str | None, str | None]:
    """Returns the text, and the charset that chardet detected if no usable one was declared."""
    if declared := _declared_encoding(charset):
        if declared.name in JIS_CODECS and not data.startswith(BYTE_ORDER_MARKS):
            return _decode_as(data, declared.name), None
        return sanitize(webencodings.decode(data, declared)[0]), None
    if data.startswith(codecs.BOM_UTF8):  # the mark declares the charset, even if a stray byte does not fit it
        return _decode_as(data, "utf-8-sig"), "utf-8-sig"
    import chardet

    sample = _without_log_noise(data)
    may_be_big5 = len(sample.translate(None, bytes(range(128)))) >= BIG5_BYTES
    found = chardet.detect(
        b"  " + sample if OPENING_LETTERS.match(sample) else sample,
        max_bytes=len(sample) + 3,
        include_encodings=(*DETECTABLE_CHARSETS, "big5hkscs") if may_be_big5 else DETECTABLE_CHARSETS,
        prefer_superset=False,
        compat_names=False,
    )["encoding"]
    return found and _decode_as(data, found), found


def decode_leniently(data: bytes, charset: str | None = None) -> str:
    """Never returns None. For headers and mail bodies, replacement characters are better than no text."""
    if not _declared_encoding(charset) and not CONTROL_BYTES.search(data):
        with suppress(UnicodeDecodeError):  # most mail is ASCII or UTF-8, which needs no detection
            return data.decode("utf-8-sig")
    return decode_leniently_with_charset(data, charset)[0]


def decode_leniently_with_charset(data: bytes, charset: str | None) -> tuple[str, str | None]:
    """Returns the text, and the charset that chardet detected if no usable one was declared."""
    text, detected = decode_with_charset(data, charset)
    return sanitize(data.decode(errors="replace")) if text is None else text, detected


def sanitize(text: str) -> str:
    """Removes NUL and replaces lone surrogates."""
    text = text.replace("\0", "")
    return text if text.isascii() else SURROGATES.sub("\ufffd", text)


def _without_log_noise(data: bytes) -> bytes:
    """Removes terminal codes and padding. After a byte order mark, a last NUL can be part of a character."""
    return data if data.startswith(BYTE_ORDER_MARKS) else LOG_NOISE.sub(b"", data).rstrip(b"\0") or data


def _decode_as(data: bytes, charset: str) -> str:
    if charset in JIS_CODECS:
        # Windows may put half-width katakana between the control characters SO and SI.
        escaped = data if charset == "euc-jp" else data.replace(b"\x0e", b"\x1b(I").replace(b"\x0f", b"\x1b(B")
        return sanitize(escaped.decode(JIS_CODECS[charset], "postroom.cp932"))
    return sanitize(data.decode(charset, "replace"))


def _as_cp932(error: UnicodeError) -> tuple[str, int]:
    """Decodes a sign that Windows adds to JIS X 0208, such as ① or ㈱. Python has these only in its cp932 codec."""
    assert isinstance(error, UnicodeDecodeError)
    pair, is_euc = error.object[error.start : error.start + 2], error.encoding == "euc_jp"
    if not is_euc and pair[0] > 0x7F:  # a half-width katakana
        return pair[:1].decode("cp932", "replace"), error.start + 1
    positions = [byte - (0xA1 if is_euc else 0x21) for byte in pair]
    if len(positions) < 2 or not all(0 <= position < 94 for position in positions):
        return "\ufffd", error.start + 1
    lead, trail = divmod(positions[0] * 94 + positions[1], 188)
    shift_jis = bytes([lead + (0x81 if lead < 31 else 0xC1), trail + (0x40 if trail < 63 else 0x41)])
    return shift_jis.decode("cp932", "replace")[0], error.start + 2


codecs.register_error("postroom.cp932", _as_cp932)


def _declared_encoding(charset: str | None) -> "webencodings.Encoding | None":
    label = (charset or "").strip().lower()
    if label.replace("-", "").replace("_", "").startswith(("iso2022jp", "cp5022")):
        label = "iso-2022-jp"
    if label in IGNORED_LABELS or not label.isascii():
        return None
    if label in MAIL_LABELS:
        return webencodings.Encoding(label, codecs.lookup(MAIL_LABELS[label]))
    return webencodings.lookup(label)
