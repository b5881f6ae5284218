import io
import textwrap

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, BooleanObject, DictionaryObject, FloatObject, NameObject, TextStringObject
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

from pipeline.model import Status
from pipeline.search.analysis.analyzer import analyze
from postroom.demo.documents import pdf

TABLE = [
    ("Schematic design", "Ada Brook", "7,275.00"),
    ("Site survey", "", "1,100.00"),
    ("Permits", "City of Leeds", ""),
    ("Construction documents", "Omar Diaz", "19,400.00"),
]
ROWS = [" ".join(filter(None, row)) for row in TABLE]
PROSE = (
    "The tenant shall keep the premises in good repair and shall give them back at the end of the term in the state "
    "in which they were let, save for fair wear and tear and for damage that the landlord has insured against."
)


@pytest.fixture
def lines(reading):
    return lambda data: [" ".join(line.split()) for line in reading(data).pages[0].text.split("\n")]


def draw_pdf(*pages):
    canvas = Canvas(out := io.BytesIO(), pagesize=(700, 700))
    for draw in pages:
        canvas.setFont("Helvetica", 10)
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return out.getvalue()


def column(canvas, x, cells, top=600, step=14):
    for number, cell in enumerate(cells):
        canvas.drawString(x, top - number * step, cell)


def table(canvas, order=(0, 1, 2)):
    for index in order:
        column(canvas, 50 + 170 * index, [row[index] for row in TABLE])


def edit_pdf(data, edit):
    writer = PdfWriter(clone_from=io.BytesIO(data))
    edit(writer)
    writer.write(out := io.BytesIO())
    return out.getvalue()


def annotate_pdf(data, *marks):
    def add(writer):
        for kind, box, entries in marks:
            mark = {"/Subtype": NameObject(kind), "/Rect": ArrayObject(map(FloatObject, box))}
            mark |= {key: TextStringObject(value) for key, value in entries.items()}
            writer.add_annotation(0, DictionaryObject({NameObject(key): value for key, value in mark.items()}))

    return edit_pdf(data, add)


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("L", (8, 8), 200)), 0, 0, 700, 700)


@pytest.mark.parametrize("shown", [0, 90, 180, 270])
@pytest.mark.parametrize("turned", [0, 90, 180, 270])
def test_a_table_drawn_by_column_keeps_its_rows_however_it_is_turned(lines, turned, shown):
    def draw(canvas):
        canvas.translate(350, 350)
        canvas.rotate(turned)
        canvas.translate(-350, -350)
        table(canvas)
        canvas.drawString(50, 500, "Total")
        canvas.drawString(390, 500, "27,775.00")

    assert lines(edit_pdf(draw_pdf(draw), lambda writer: writer.pages[0].rotate(shown))) == [*ROWS, "Total 27,775.00"]


def test_a_table_in_a_form_object_keeps_its_rows_in_any_order_of_columns(lines):
    def draw(canvas):
        canvas.beginForm("table")
        table(canvas, (2, 0, 1))
        canvas.endForm()
        canvas.scale(0.5, 0.5)
        canvas.doForm("table")

    assert lines(draw_pdf(draw)) == ROWS


def test_a_column_drawn_later_goes_between_the_others(lines):
    def draw(canvas):
        for number, row in enumerate(TABLE):
            column(canvas, 50, [row[0]], 600 - 14 * number)
            column(canvas, 390, [row[2]], 600 - 14 * number)
        table(canvas, [1])

    assert lines(draw_pdf(draw)) == ROWS


def test_a_value_between_two_rows_joins_neither(lines):
    page = draw_pdf(lambda c: (column(c, 50, ["Rent", "Heating", "Water"]), column(c, 300, ["80.00"], 593)))
    assert sorted(lines(page)) == ["80.00", "Heating", "Rent", "Water"]


def test_a_note_under_a_row_stays_under_it_whenever_it_was_drawn(lines):
    page = draw_pdf(lambda c: (column(c, 60, ["Serial 77"], 588), column(c, 50, ["Tablet 399", "Cover 69"], step=26)))
    assert lines(page) == ["Tablet 399", "Serial 77", "Cover 69"]


@pytest.mark.parametrize("prose", [PROSE, PROSE.upper()], ids=["small", "capitals"])
def test_two_columns_of_prose_stay_in_order(lines, prose):
    left, right = textwrap.wrap(prose, 45), ["Clause 2", *textwrap.wrap(prose, 44)]
    assert lines(draw_pdf(lambda c: (column(c, 30, left), column(c, 370, right)))) == left + right


def test_a_long_description_has_its_amount_beside_it(lines):
    words = textwrap.wrap(PROSE, 45)
    page = draw_pdf(lambda c: (column(c, 50, words), column(c, 400, ["950.00"])))
    assert lines(page) == [f"{words[0]} 950.00", *words[1:]]


def test_addresses_side_by_side_stay_apart(lines):
    one, other = ["Acme Inc", "1 Main St", "Salem, OR 97301"], ["Bolt GmbH", "Ring 5", "50667 Köln"]
    assert lines(draw_pdf(lambda c: (column(c, 50, one), column(c, 300, other)))) == one + other


def test_no_cell_comes_between_the_halves_of_a_word(lines):
    page = draw_pdf(lambda c: (column(c, 50, ["Tax consul-", "tancy in May"]), column(c, 300, ["80.00"])))
    assert lines(page) == ["Tax consul-tancy 80.00", "in May"]


def test_form_values_stand_by_their_labels(lines):
    def draw(canvas):
        form = canvas.acroForm
        for x, label, value in [(50, "Name:", "Ada Brook"), (250, "Sum:", "40.00")]:
            canvas.drawString(x, 600, label)
            form.textfield(name=label, value=value, x=x + 40, y=595, width=120, height=16)
        for x, label in [(50, "Paid"), (150, "Disputed")]:
            form.checkbox(name=label, checked=label == "Disputed", x=x, y=558, size=12)
            canvas.drawString(x + 16, 560, label)
        canvas.drawString(50, 520, "Country")
        form.choice(name="c", value="de", options=[("France", "fr"), ("Germany", "de")], x=50, y=498, height=16)
        form.textfield(name="f7", tooltip="Reference", value="R-19", x=50, y=100)

    assert lines(draw_pdf(draw)) == [
        "Name: Ada Brook Sum: 40.00",
        "[ ] Paid [x] Disputed",
        "Country Germany",
        "[Form field Reference: R-19]",
    ]


def test_comments_are_labelled_and_struck_text_is_not_current(lines):
    start, end = (50 + pdfmetrics.stringWidth(text, "Helvetica", 10) for text in ("The fee is ", "The fee is 500"))
    page = annotate_pdf(
        draw_pdf(lambda c: column(c, 50, ["The fee is 500 a month", "Due in May"], step=11)),
        ("/Highlight", (50, 597, 300, 609), {"/Contents": "Too much"}),
        ("/StrikeOut", (start, 597, end, 609), {}),
        ("/Caret", (end - 3, 596, end + 3, 603), {"/Contents": "450"}),
        ("/Highlight", (50, 586, 69, 598), {"/Contents": "Why?", "/T": "Ada"}),
        ("/Text", (400, 400, 420, 420), {"/Contents": "Ask\rOmar"}),
        ("/FreeText", (400, 300, 500, 320), {"/Contents": "Approved"}),
    )
    assert lines(page) == [
        "The fee is [-500-][+450+] a month",
        "Due in May",
        "[Comment: Too much]",
        '[Comment by Ada on "Due": Why?]',
        "[Comment: Ask Omar]",
        "[Text box: Approved]",
    ]


def test_an_xfa_form_says_so(reading):
    def make_dynamic(writer):
        form = DictionaryObject({NameObject("/XFA"): ArrayObject(), NameObject("/Fields"): ArrayObject()})
        writer.root_object.update({NameObject("/AcroForm"): form, NameObject("/NeedsRendering"): BooleanObject(True)})

    result = reading(edit_pdf(pdf("Please wait..."), make_dynamic))
    assert (result.status, result.pages) == (Status.UNSUPPORTED, ())
    assert "XFA" in result.reason


def test_only_pages_whose_text_is_in_their_picture_want_ocr(reading):
    def recognised(canvas):
        scan(canvas)
        canvas.drawString(50, 600, "Invoice 7731", mode=3)

    def symbols(canvas):
        table(canvas)
        canvas.setFont("ZapfDingbats", 10)
        column(canvas, 600, "✓✓✗")

    def chinese(canvas):
        pdfmetrics.registerFont(UnicodeCIDFont("STSong-Light"))
        canvas.setFont("STSong-Light", 10)
        canvas.drawString(50, 600, "本公司应于收到发票后三十日内付款")

    result = reading(
        draw_pdf(
            scan,
            lambda c: (scan(c), c.drawString(50, 20, "Received 3 May")),
            lambda c: [c.circle(50 + 9 * n, 600, 4) for n in range(20)],
            lambda c: c.rect(0, 0, 700, 700),
            lambda c: None,
            recognised,
            symbols,
            chinese,
        )
    )
    assert (result.status, result.reason, result.wants_ocr) == (Status.READY, None, (1, 2, 3))
    assert result.pages[1].text == "Received 3 May"
    assert result.pages[7].text == "本公司应于收到发票后三十日内付款"


def test_a_font_without_a_unicode_map_gives_no_text_and_wants_ocr(reading):
    def forget_meanings(writer):
        names = ArrayObject([FloatObject(32), *(NameObject(f"/g{n}") for n in range(95))])
        for font in writer.pages[0]["/Resources"]["/Font"].values():
            font.get_object()[NameObject("/Encoding")] = DictionaryObject({NameObject("/Differences"): names})

    result = reading(edit_pdf(pdf("7KH#LQYRLFH#LV#GXH\n3OHDVH#SD/#QRZ"), forget_meanings))
    assert (result.status, result.pages[0].text, result.wants_ocr) == (Status.READY, "", (1,))


def test_a_long_pdf_keeps_every_page_across_reopenings(reading):
    pages = [f"page {number}" for number in range(230)]
    assert [page.text for page in reading(pdf(*pages)).pages] == pages


FEE = "The fee is 500 net450 a month"
START, END = (50 + pdfmetrics.stringWidth(text, "Helvetica", 10) for text in ("The fee is ", "The fee is 500 net"))
STRIKES = {
    "line": lambda c: c.line(START, 603, END, 603),
    "rectangle": lambda c: c.rect(START, 602.6, END - START, 0.6, stroke=0, fill=1),
    "double": lambda c: c.lines([(START, y, END, y) for y in (602, 604)]),
    "pieces": lambda c: (c.line(START, 603, START + 8, 603), c.line(START + 8, 603, END, 603)),
}
RULES = {
    "underline": lambda c: c.line(START, 599, END, 599),
    "overline": lambda c: c.line(START, 608, END, 608),
    "rule": lambda c: c.line(20, 603, 400, 603),
    "rule that ends in the text": lambda c: c.line(20, 603, END, 603),
    "dashes": lambda c: [c.line(x, 603, x + 4, 603) for x in range(20, 400, 7)],
    "border": lambda c: c.rect(START, 603, END - START, 30),
    "highlight": lambda c: c.rect(START, 598, END - START, 10, stroke=0, fill=1),
    "chart line": lambda c: c.line(START, 596, END, 610),
}


@pytest.mark.parametrize("turn", [0, 90, 180])
@pytest.mark.parametrize("in_form", [False, True])
@pytest.mark.parametrize("strike", STRIKES)
def test_a_line_drawn_through_text_strikes_it_out(lines, strike, in_form, turn):
    def draw(canvas):
        canvas.translate(350, 350)
        canvas.rotate(turn)
        canvas.translate(-350, -350)
        column(canvas, 50, ["Above the fee and more", FEE, "Below the fee and more"], top=611, step=11)
        if in_form:
            canvas.beginForm("strike")
        STRIKES[strike](canvas)
        if in_form:
            canvas.endForm()
            canvas.doForm("strike")

    assert lines(draw_pdf(draw)) == [
        "Above the fee and more",
        "The fee is [-500 net-]450 a month",
        "Below the fee and more",
    ]


@pytest.mark.parametrize("rule", RULES)
def test_other_lines_strike_nothing(lines, rule):
    assert lines(draw_pdf(lambda c: (c.drawString(50, 600, FEE), RULES[rule](c)))) == [FEE]


def test_a_fraction_bar_strikes_nothing(lines):
    def draw(canvas):
        for x, y, text in ((50, 600, "Pay"), (70, 605, "11"), (70, 594, "12"), (84, 600, "of it")):
            canvas.drawString(x, y, text)
        canvas.line(70, 603, 81, 603)

    text = " ".join(lines(draw_pdf(draw)))
    assert "11" in text
    assert "[-" not in text


@pytest.mark.parametrize(
    ("number", "small", "rise", "expected"),
    [
        ("$100", "1", 4, "$100^1"),
        ("$19", "99", 3, "$19^99"),
        ("$100.", "1,2", 4, "$100.^1,2"),
        ("19.", "99", 0, "19.99"),
    ],
)
def test_small_digits_join_the_number_before_them_only_on_its_baseline(lines, number, small, rise, expected):
    def draw(canvas):
        canvas.drawString(50, 600, number)
        canvas.setFont("Helvetica", 6)
        canvas.drawString(50 + canvas.stringWidth(number, "Helvetica", 10), 600 + rise, small)

    assert lines(draw_pdf(draw)) == [expected]
    assert (analyze(expected) == analyze(number + small)) == (not rise)
