import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.search.analysis.analyzer import analyze
from pipeline.search.query.parser import parse
from pipeline.search.query.ranking_terms import split_ranking_terms
from pipeline.search.snippets import highlights
from pipeline.search.snippets.highlights import highlighted

CASES = [
    ("invoices", "[Invoice] and [invoicing], not voice"),
    ('"late fee"', "A [late fee], [late\nfees], a fee that is late"),
    ('"late fee"', "x,y,[late,fee],z"),
    ('"late fee" fee', "a [late fee]"),
    ("fee OR rate -tax from:bank", "[fee], [rate], tax, bank"),
    ("what is the fee", "What is the [fee]?"),
    ("fee", "a,[fee],[fees],coffee,b"),
    ("48500", "$[48,500.00] or [48 500] EUR, not 148500"),
    ("42", "INV-[0042]"),
    ("invoic*", "[Invoicing] the [invoice] of an invoker"),
    ("letter", "Smith_Engagement_[Letter]_final.pdf"),
    ("letter", "[EngagementLetter].pdf"),
    ("agreement", "an [agree-\nment]"),
    ("email", "by [e-mail]"),
    ("cafe", "[Café] and [cafe\u0301]"),
    ("smith", "[Smith's] and [Smith’s]"),
    ("5 January 2027", "Fällig am [05.01.2027] oder am [5. Januar 2027], nicht am 5. Mai"),
    ("05.01.2027", "due on [Jan 5th, 2027]."),
    ("DE89370400440532013000", "IBAN [DE89 3704 0044 0532 0130 00] BIC"),
    ("030 1234567", "Tel. [+49 30 123 45 67], Fax"),
    ("Rechnungen Lohn", "Die [Rechnung] für den [Stundenlohn] und die Miete"),
    ("port action", "the [port] in the report of a transaction"),
    ('"late fee"', "a [fee] that is [late]"),
    ("भाषा", "हिंदी [भाषा]"),
    ("請求書", "これは[請求書]です。[請求\n書]の請求"),
    ("書", "請求[書]です"),
    ("ガス", "都市[ｶﾞｽ]料金"),
    ("계약서", "이 [계약서]를 보세요"),
    ("ดี", "ภาษาไทย[ดี]"),
]
PIECES = ["fee", "fees", "late", "48", "500", "請", "求", "書", "e\u0301", " ", "\n", "-", ",", "_", "<", "½"]


def wanted(query):
    return split_ranking_terms(parse(query))[0]


@pytest.mark.parametrize(("query", "marked"), CASES)
def test_what_the_query_matches_is_marked(query, marked):
    pieces = highlighted(marked.replace("[", "").replace("]", ""), wanted(query))
    assert "".join(f"[{piece}]" if matches else piece for piece, matches in pieces) == marked


@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join),
    st.sampled_from(["", '"late fee" fee fe*', "48500 48 500", "請求 求書 書", "1 2 e"]),
)
def test_the_pieces_join_to_the_text(text, query):
    assert "".join(piece for piece, _ in highlighted(text, wanted(query))) == text


@pytest.mark.parametrize("unit", ["fee,", "fee-", "請求書です", "111 ", "f"])
def test_a_long_word_is_read_only_a_few_times(unit, monkeypatch):
    text, read = unit * 3_000, []
    monkeypatch.setattr(highlights, "analyze", lambda piece, *rest: read.append(len(piece)) or analyze(piece, *rest))
    assert any(matches for _, matches in highlighted(text, wanted("f* 請求書 111")))
    assert sum(read) <= 4 * len(text)
