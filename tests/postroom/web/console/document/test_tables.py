"""Tables and marks on an attachment's page."""

import csv
import io

import openpyxl
import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.text.table_cells import Span, quote_cell, split_cells
from postroom.demo.documents import pdf, pdf_file, pdf_stream
from postroom.web.console.document.marks import mark_url
from tests.postroom.web.console.site import console, document, texts
from tests.support.driver import Postroom
from tests.support.samples.office_files import paragraph, row, saved, table, word

ROWS = [
    ["Customer", "Region", "Remark", "Amount"],
    ["Acme", "", "", "72758"],
    ["", "North | East", 'a 5" pipe | "bent"', "1,250.00"],
    ["<b>Bolt</b>", "a|b", "|", ""],
]
LONG = [ROWS[0], *([f"Customer {n}", "North", "", str(n * 7)] for n in range(500))]
PROSE = "Phone 123 | Fax 456"


def escaped(rows):
    return [[cell.replace("<", "&lt;") for cell in each] for each in rows]


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def as_xlsx(rows):
    book = openpyxl.Workbook()
    for each in [[PROSE], *rows]:
        book.active.append(each)
    return saved(book)


def as_docx(rows):
    return saved(word(paragraph(PROSE), table(*(row(*each) for each in escaped(rows)), columns=4)))


def as_pptx(rows):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    grid = shapes.add_table(len(rows), 4, 0, 0, 8_000_000, 2_000_000).table
    for at, each in enumerate(rows):
        for column, cell in enumerate(each):
            grid.cell(at, column).text = cell
    return saved(deck)


def as_html(rows):
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in each)}</tr>" for each in escaped(rows))
    return f"<html><body><div>{PROSE}</div><table>{body}</table></body></html>".encode()


def as_pdf(rows):
    """The table is drawn column by column."""
    cells = [(72 + 120 * x, 700 - 20 * y, each[x]) for x in range(4) for y, each in enumerate(rows) if each[x]]
    drawn = "".join(f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n" for x, y, text in cells)
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R%s>>" % font
    tree = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    return pdf_file([*tree, page, pdf_stream(drawn.encode())])


WRITERS = {"csv": as_csv, "xlsx": as_xlsx, "docx": as_docx, "pptx": as_pptx, "html": as_html}


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Adds a file, and returns a function that opens one of its pages."""
    with Postroom(tmp_path_factory.mktemp("tables")) as postroom, console(postroom) as site:
        visitor = site.visitor()

        def add(name, content):
            (file,) = postroom.add(content, name=name)

            def open_page(number=1, mark=(), **query):
                if mark:
                    return document(visitor.get(mark_url(file.id, number, *mark)))
                return document(visitor.get(f"/attachments/{file.id}/pages/{number}", params=query))

            return open_page

        yield add


def grid(page, number=1):
    return [texts(each, "*") for each in page.xpath(f"//*[@id='page-{number}']//tr")]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_value_is_in_its_column(show, kind):
    page = show(f"short.{kind}", WRITERS[kind](ROWS))(q="east 72758")
    assert grid(page) == ROWS
    assert texts(page, "//thead//th") == ROWS[0]
    assert texts(page, "//*[@class='amount']") == ["Amount", "72758", "1,250.00"]
    assert texts(page, "//td/mark") == ["72758", "East"]
    assert kind in ("csv", "pptx") or PROSE in " ".join(texts(page, "//*[@class='prose']"))


@pytest.mark.parametrize("kind", ["csv", "docx", "html"])
def test_a_later_section_has_the_header(show, kind):
    page = show(f"long.{kind}", WRITERS[kind](LONG))(3)
    header, *rows = grid(page, 3)
    assert header == texts(page, "//*[@id='page-3']//th") == LONG[0]
    assert rows == LONG[LONG.index(rows[0]) :][: len(rows)]


def test_the_rest_of_a_very_long_row_is_not_put_into_the_first_columns(show):
    page = show("essay.csv", as_csv([ROWS[0], ["Acme", "North", "word " * 3_500, "5"], ROWS[1]]))(3)
    assert [each for each in grid(page, 3) if len(each) > 1] == ROWS[:2]
    assert texts(page, "//td[@class='whole']")[0].endswith("word | 5")


def test_a_pdf_row_that_lacks_a_cell_is_kept_whole(show):
    rows = [ROWS[0], ["Acme", "North", "paid", "10.00"], ["Bolt", "", "open", "20.00"], ["Cog", "South", "x", "30.00"]]
    assert grid(show("rows.pdf", as_pdf(rows))()) == [*rows[:2], ["Bolt open 20.00"], rows[3]]


@pytest.mark.parametrize("name", ["pipes.txt", "pipes.pdf"])
def test_pipes_that_an_author_typed_stay_text(show, name):
    text = "cat a | sort\ncat b | uniq"
    page = show(name, pdf(text) if name.endswith("pdf") else text.encode())()
    assert (grid(page), texts(page, "//*[@class='prose']")) == ([], [" ".join(text.split())])


@given(st.lists(st.text('ab |"', max_size=6).map(str.strip).filter(lambda c: "|" in c.split() or '"' not in c)))
def test_a_row_splits_into_the_cells_that_it_was_made_of(cells):
    line = " | ".join(map(quote_cell, cells))
    assert [cell.read(line) for _, cell in split_cells(line, Span(0, len(line)))] == (cells or [""])


def test_a_link_marks_its_passage(show):
    clause = " ".join(f"word{n}" for n in range(60))
    open_page = show("terms.txt", f"Year 2019\nNet 19 EUR\nTax 19 EUR\n{clause}\nEnd".encode())
    (word_alone,) = open_page(mark=["19"]).xpath("//mark[@class='cited'][@id='marked']")
    assert word_alone.getparent().text.endswith("Net ")
    (in_line,) = open_page(mark=["19", "Tax 19 EUR"]).xpath("//mark")
    assert in_line.getparent().text.endswith("Tax ")
    assert texts(open_page(mark=[f"EUR {clause}"]), "//mark") == [f"EUR {clause}"]
    assert texts(open_page(mark=["absent"]), "//mark") == []
    assert texts(show("cited.csv", as_csv(ROWS[:3]))(mark=["Acme 72758"]), "//td/mark") == ["Acme", "72758"]
