"""Text that a viewer shows, but that a PDF does not hold as plain characters in reading order."""

import re

import pytest

from pipeline.model import Status
from postroom.demo.documents import pdf
from tests.support.samples.drawn_pdfs import (
    XFA_DATA,
    XFA_PACKETS,
    XFA_TEMPLATE,
    annotated,
    glyph_line,
    one_page,
    text,
    xfa_form,
)

XFA_VALUES = [
    "[Form field Name: Åse Brook]",
    "[Form field land: Norway]",
    "[Form field paid: [ ]]",
    "[Form field class: Economy]",
    "[Form field trip / Fare: 40.00]",
    "[Form field trip / Fare: 7.50]",
    "[Form field note: By rail and bus]",
]


@pytest.fixture
def lines(reading):
    return lambda data: reading(data).pages[0].text.split("\n")


@pytest.mark.parametrize("page", [b"", b"/Rotate 90", b"/CropBox [20 20 600 780]"])
def test_stamps_give_their_words_apart_from_the_text_under_them(lines, page):
    data = annotated(
        text(b"Invoice 8841"),
        (b"/Subtype /Stamp /Name /Draft /Contents (Ask Omar)", text(b"CANCELLED", 10, 20) + text(b"4 March", 10, 5)),
        (b"/Subtype /Stamp /F 2", text(b"Hidden", 10, 10)),
        (b"/Subtype /Watermark", b"0.9 0.2 -0.2 0.9 0 0 cm " + text(b"COPY", 10, 10)),
        (b"/Subtype /FreeText /Contents (Typed)", text(b"Typed", 10, 10)),
        (b"/Subtype /FreeText", text(b"Only drawn", 10, 10)),
        (b"/Subtype /Stamp /Name /SBNotApproved", b"0 0 200 40 re f"),
        (b"/Subtype /Stamp /Name /#23x8Kq2", b"0 0 200 40 re f"),
        page=page,
    )
    assert lines(data) == [
        "Invoice 8841",
        "[Comment: Ask Omar]",
        "[Text box: Typed]",
        "[Stamp: CANCELLED 4 March]",
        "[Watermark: COPY]",
        "[Text box: Only drawn]",
        "[Stamp named: Not Approved]",
        "[A stamp on this page has no text that can be read. Look at the page to see it.]",
    ]


@pytest.mark.parametrize("content", [b"", b"2 0 0 2 0 0 cm q q", b"Q Q 0 0 1 1 re W n"])
def test_a_stamp_is_read_whatever_state_the_page_leaves(lines, content):
    assert lines(annotated(content, (b"/Subtype /Stamp", text(b"PAID", 10, 10)))) == ["[Stamp: PAID]"]


def test_a_signature_field_gives_the_words_that_it_shows(lines):
    data = annotated(text(b"Lease"), (b"/Subtype /Widget /FT /Sig /T (s)", text(b"Signed by Ada", 10, 10)))
    assert lines(data) == ["Lease", "[Signature field: Signed by Ada]"]


@pytest.mark.parametrize("turn", [b"", b"0 1 -1 0 792 0 cm"])
@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (b"[(d) -111 <c2> 444 (ep) -111 <c3> 444 (ot vide)] TJ", "dépôt vide"),
        (b"[(de) 444 <c2> -111 (fi) -278 (a) 444 <c1> -389 (Lyon)] TJ", "défi à Lyon"),
        (b"[(cafe noir) 2445 <c2>] TJ", "café noir"),
        (b"[(Franc) 416 <cb> -83 (ois, na) 27 <c8> 305 <f5> (f)] TJ", "François, naïf"),
        (b"(Une ) Tj 22.8 2 Td <c2> Tj -1.7 -2 Td (Ecole) Tj", "Une École"),
        (b"(l\xc2eau, \xc1code\xc1, x^2, ~5 a~b) Tj", "l´eau, `code`, x^2, ~5 a~b"),
    ],
    ids=["before", "after", "last", "cedilla and dotless i", "raised", "standing alone"],
)
def test_an_accent_joins_the_letter_that_it_is_drawn_on(lines, drawn, expected, turn):
    assert lines(one_page(b"%b BT /F 10 Tf 50 700 Td %b ET" % (turn, drawn))) == [expected]


@pytest.mark.parametrize("style", ["whole", "one by one", "from the right", "actual text"])
@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (["م", "لا", *"سلا"], "السلام"),
        (["م", "\ufefc", *"سلا"], "السلام"),
        ([*"غلب", "لم", "ا", " ", "في"], "في المبلغ"),
        ([*"غلب", "\ufc42", "ا", " ", "\ufc32"], "في المبلغ"),
        ([*"مسر ", "لله", "ا"], "الله رسم"),
        ([*"لاير 1,250.00 عفدا"], "ادفع 1,250.00 ريال"),
        ([*"17% :סמ Acme Ltd תאמ INV-2026 (הלבק) ןובשח"], "חשבון (קבלה) INV-2026 מאת Acme Ltd מס: 17%"),
        ([*".-50 הרתי"], "יתרה -50."),
        ([*"Pay םלוע םולש by 3 May"], "Pay שלום עולם by 3 May"),
    ],
)
def test_right_to_left_text_is_in_reading_order_however_it_is_drawn(lines, seen, expected, style):
    assert lines(glyph_line(seen, style)) == [expected]


@pytest.mark.parametrize(
    "packets",
    [XFA_PACKETS, [b"".join(XFA_PACKETS)], [b'<?xml version="1.0"?>' + one for one in (XFA_TEMPLATE, XFA_DATA)]],
    ids=["packets", "one stream", "declarations"],
)
def test_a_filled_xfa_form_gives_its_values_in_place_of_the_placeholder(reading, packets):
    result = reading(xfa_form(packets))
    assert (result.status, result.pages[0].text.split("\n")) == (Status.READY, ["Travel claim", *XFA_VALUES])
    assert "XFA" in result.reason


def test_xfa_values_are_added_to_real_pages_only_if_those_lack_them(lines):
    assert lines(xfa_form(shown=b"Claim", dynamic=False)) == ["Claim", *XFA_VALUES]
    data = re.sub(rb"<claim>.*</claim>", b"<claim><f1>Ada</f1></claim>", XFA_DATA, flags=re.DOTALL)
    assert lines(xfa_form([XFA_TEMPLATE, data], b"Name: Ada", dynamic=False)) == ["Name: Ada"]


def test_damaged_xfa_values_are_reported(reading):
    assert "damaged" in reading(xfa_form([XFA_TEMPLATE, XFA_DATA[:-40]])).reason


@pytest.mark.parametrize("shift", [-3, 2, 9])
def test_a_page_whose_offset_is_slightly_wrong_is_read(reading, shift):
    data = pdf("First page", "Second page", "")
    offset = data.rindex(b"endobj\n", 0, data.index(b"Second page")) + len(b"endobj\n")
    result = reading(data.replace(b"%010d" % offset, b"%010d" % (offset + shift)))
    assert [page.text for page in result.pages] == ["First page", "Second page", ""]


def test_an_amount_keeps_its_column_where_the_cell_before_it_is_empty(lines):
    def row(y, *cells):
        return b"".join(text(cell, 50 + 100 * n, y) for n, cell in enumerate(cells) if cell)

    data = one_page(
        row(700, b"Item", b"Debit", b"Credit", b"Balance")
        + row(686, b"Rent for 2026", b"500.00", b"", b"1,500.00")
        + row(672, b"Refund", b"", b"$ 20", b"1,520.00")
        + row(658, b"The fee is 4.50 a month")
    )
    assert lines(data)[1:] == [
        "Rent for 2026\t500.00\t\t1,500.00",
        "Refund\t\t$ 20\t1,520.00",
        "The fee is 4.50 a month",
    ]
