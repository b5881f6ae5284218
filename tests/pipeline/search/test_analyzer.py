import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.search.analysis.analyzer import analyze, patterns


def finds(query, text):
    return any(each.needle in f" {analyze(text)} " for each in patterns(query, prefix=query.endswith("*")))


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("A&E", "the a&e fee"),
        ("smith", "Smith&Sons"),
        ("fees", "Fee:"),
        ("engagem*", "Engagement"),
        ("engag*", "Engagement"),
        ("running*", "running"),
        ("Nelson's", "Nelson"),
        ("nelson fee", "Nelson’s fee"),
        ("resume", "Résumé"),
        ("résumé", "Re\u0301sume\u0301"),
        ("strasse", "Straße"),
        ("lodz", "Łódź"),
        ("istanbul", "İSTANBUL"),
        ("finance", "ﬁnance"),
        ("finance", "fi\xadnance"),
        ("engagement", "engage-\nment"),
        ("email", "E-Mail"),
        ("report", "Q3_report.pdf"),
        ("letters", "NelsonLetter.pdf"),
        ("acme", "bob@acme.com"),
        ("हिन्दी", "यह हिन्दी है"),
        ("請求書", "請求書を送付します"),
        ("請求書", "御請求\n書"),
        ("发票", "请查收发票附件"),
        ("票", "发票"),
        ("发", "请查收发票"),
        ("2026年3月", "2026年3月分"),
        ("カタログ", "ｶﾀﾛｸﾞ"),
        ("계약서", "계약서를 보냅니다"),
        ("ภาษี", "ใบกำกับภาษีเลขที่"),
        ("48500", "$48,500.00"),
        ("48,500", "48500"),
        ("48500", "48.500 €"),
        ("48500", "CHF 48'500.00"),
        ("48500", "USD48,500."),
        ("1234.56", "1.234,56"),
        ("1234.56", "Total 1 234,56 €"),
        ("1234.56", "1\u202f234,56"),
        ("1,234.50", "1234.5"),
        ("1234", "1,234.56"),
        ("1234567", "12,34,567.00"),
        ("1.25", "1.250"),
        ("2026", "٢٠٢٦"),
        ("0042", "INV-2024-0042"),
        ("42", "INV-2024-0042"),
        ("inv2024/0042", "INV-2024-0042"),
        ("INV-2024-00*", "INV-2024-0042"),
        ("2026", "02.03.2026"),
        ("02/03/2026", "02.03.2026"),
        ("2020", "12.2020"),
        ("7732", "7731,7732,7733"),
        ("102", "101,102,103"),
        ("3.50", "Widget,12,3.50"),
    ],
)
def test_another_spelling_is_found(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("A&E", "plan a e mail"),
        ("500", "$48,500.00"),
        ("48500", "485.00"),
        ("48500", "148,500"),
        ("123456", "1.234,56"),
        ("123", "1,2,3"),
        ("INV-2024-0042", "INV-2024-0043 and 0042"),
        ("ह", "हिन्दी"),
        ("請求書", "請求の書"),
        ("fee", "feed"),
        ("fees rates", "fees and rates"),
    ],
)
def test_something_else_is_not_found(query, text):
    assert not finds(query, text)


@settings(max_examples=300)
@given(st.text() | st.text("aBs019.,'&- \n請書é\u0301\u200d"))
@pytest.mark.slow
def test_a_text_finds_itself_and_the_database_splits_its_terms_at_spaces_only(text):
    terms = analyze(text)
    assert not re.search(r"[^a-z0-9&.~ \x80-\U0010ffff]", terms)
    assert finds(text.rstrip("*"), text) or not terms
