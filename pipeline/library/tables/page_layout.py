"""Finds the tables in a page's stored text, so that they can be shown as tables.

A row is split into cells only if their columns are certain. Any other row is kept whole.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from pipeline.extract.readers import READERS
from pipeline.extract.spreadsheet.grid import HEADER_SEARCH_ROWS, MAX_GAP, SheetRow, find_header
from pipeline.library.tables.rows import CONTINUES, HIDDEN_ROW, NOTE, cell_spans, repeats_header
from pipeline.library.tables.values import number_readings
from pipeline.model import Attachment, Page
from pipeline.text.table_cells import Span, split_cells, strip_span
from pipeline.unpack.detect.media_types import PDF

MAX_PAGES_BACK = 50  # how far the start of a web page's table is looked for
_READERS_WITH_CELLS = {"word", "slides", "rtf", "open_document", "iwork", "web_page"}
_SHEET_READERS = {"workbook", "xml_spreadsheet", "delimited"}


@dataclass(frozen=True)
class Row:
    line: Span
    cells: dict[int, Span]  # by column, without the empty ones; a row that is kept whole has none
    width: int = 0
    hidden: bool = False


@dataclass(frozen=True)
class PageTable:
    rows: list[Row]
    columns: Sequence[int]
    numeric: set[int]
    header: Row | None = None
    earlier_header: dict[int, str] | None = None  # the headings of a table that began on an earlier page


Block = Span | PageTable
PageLoader = Callable[[int], Page]


def has_cells(file: Attachment) -> bool:
    """Whether lone pipes in the file's text separate cells. In a plain text file or a PDF they are the author's."""
    reader = READERS.get(file.media_type)
    name = reader.name if reader else ""
    return name in _READERS_WITH_CELLS | _SHEET_READERS or (name == "xml_text" and file.invoice is not None)


def lay_out(file: Attachment, page: Page, load: PageLoader) -> list[Block]:
    """Returns the page's text and tables in order. `load` returns another page of the file by its number."""
    if page.kind == "sheet":
        tables = list(_sheet_tables(page, load))
    elif file.media_type == PDF:
        tables = list(_text_tables(page.text, _tab_row, max))
    elif has_cells(file):
        tables = _pipe_tables(page)
        if file.media_type == "text/html" and tables and not tables[0].header and not tables[0].rows[0].line.start:
            tables[0] = replace(tables[0], earlier_header=_earlier_header(page, tables[0], load))
    else:
        tables = []
    blocks: list[Block] = []
    at = 0
    for table in tables:
        blocks += [*_text_between(page.text, at, (table.header or table.rows[0]).line.start), table]
        at = table.rows[-1].line.end
    return [*blocks, *_text_between(page.text, at, len(page.text))]


def lines_of(text: str) -> Iterator[Span]:
    at = 0
    for line in text.split("\n"):
        yield Span(at, at + len(line))
        at += len(line) + 1


def _text_between(text: str, start: int, end: int) -> list[Span]:
    part = text[start:end]
    start += len(part) - len(part.lstrip("\n"))
    return [Span(start, start + len(part.lstrip("\n").rstrip()))] if part.strip() else []


def _sheet_tables(page: Page, load: PageLoader) -> Iterator[PageTable]:
    text, repeated = page.text, repeats_header(page)
    rows = [_sheet_row(text, line) for line in lines_of(text)]
    first = next((at for at, row in enumerate(rows) if row.cells), len(rows))
    starts_sheet = page.number == 1 or any(row.line.read(text).startswith("[Sheet: ") for row in rows[:2])
    if not starts_sheet and load(page.number - 1).text.endswith(CONTINUES):  # this page starts within a row
        at = text.startswith("[Hidden sheet]\n") + repeated
        rows[at : at + 1] = [Row(row.line, {}) for row in rows[at : at + 1]]
    header = None
    if repeated and first < len(rows):
        header = first
    elif starts_sheet:
        top = [_sheet_values(text, at, row) for at, row in enumerate(rows) if row.cells][:HEADER_SEARCH_ROWS]
        header = found.number if (found := find_header(top)) else None
    if header is None or not (below := _trim(rows[header + 1 :])):
        yield from _headless_table(text, rows)
        return
    titles_apart = [row if len(row.cells) > 1 else Row(row.line, {}) for row in rows[:header]]
    yield from _headless_table(text, titles_apart)
    yield _table(text, rows[header + 1 : rows.index(below[-1]) + 1], rows[header])


def _headless_table(text: str, rows: list[Row]) -> list[PageTable]:
    return [_table(text, trimmed)] if (trimmed := _trim(rows)) else []


def _sheet_row(text: str, line: Span) -> Row:
    content = line.read(text)
    if NOTE.fullmatch(content) or content.endswith(CONTINUES):
        return Row(line, {})
    hidden = content.endswith(HIDDEN_ROW)
    return Row(line, cell_spans(text, Span(line.start, line.end - hidden * len(HIDDEN_ROW))), hidden=hidden)


def _sheet_values(text: str, number: int, row: Row) -> SheetRow:
    return SheetRow(number, {column: cell.read(text) for column, cell in row.cells.items()})


def _pipe_tables(page: Page) -> list[PageTable]:
    return list(_text_tables(page.text, _pipe_row, lambda widths: Counter(widths).most_common(1)[0][0]))


def _pipe_row(text: str, line: Span) -> Row:
    return _row(line, [cell for _, cell in split_cells(text, line)])


def _tab_row(text: str, line: Span) -> Row:
    cells, at = [], line.start
    for cell in line.read(text).split("\t"):
        cells.append(strip_span(text, at, at + len(cell)))
        at += len(cell) + 1
    return _row(line, cells)


def _row(line: Span, cells: list[Span]) -> Row:
    return Row(line, {column: cell for column, cell in enumerate(cells) if cell.start < cell.end}, len(cells))


def _text_tables(
    text: str, split: Callable[[str, Span], Row], choose_width: Callable[[list[int]], int]
) -> Iterator[PageTable]:
    """A table is two or more neighbouring lines with equally many cells. One such line alone is taken for prose."""
    for is_row, group in groupby((split(text, line) for line in lines_of(text)), lambda row: row.width > 1):
        if not is_row:
            continue
        run = list(group)
        width = choose_width([row.width for row in run])
        rows = _trim([row if row.width == width else Row(row.line, {}) for row in run])
        if sum(bool(row.cells) for row in rows) > 1:
            yield _table(text, rows[1:], rows[0]) if _starts_with_header(text, rows) else _table(text, rows)


def _starts_with_header(text: str, rows: list[Row]) -> bool:
    """Two columns with no numbers in them are usually labels and their values."""
    top = _sheet_values(text, 0, rows[0])
    if find_header([top, *(_sheet_values(text, 1, row) for row in rows[1:HEADER_SEARCH_ROWS])]) is not top:
        return False
    numeric = _numeric_columns(text, rows[1:])
    if any(map(str.isdigit, rows[0].line.read(text))):  # headings such as Q1, or a series of years
        years = {cell for cell in top.cells.values() if number_readings(cell)}
        return bool(numeric) and numeric <= top.cells.keys() and len(years) != 1 and rows[0].width > 2
    return bool(numeric) or rows[0].width > 2


def _earlier_header(page: Page, table: PageTable, load: PageLoader) -> dict[int, str] | None:
    """A web page's sections do not repeat a table's header, as those of other documents do."""
    for number in range(page.number - 1, max(page.number - 1 - MAX_PAGES_BACK, 0), -1):
        earlier = load(number)
        last = next(reversed(_pipe_tables(earlier)), None)
        if not last or last.rows[-1].line.end < len(earlier.text) or last.rows[-1].width != table.rows[0].width:
            break
        if last.header:
            return _sheet_values(earlier.text, 0, last.header).cells
        if last.rows[0].line.start:
            break
    return None


def _trim(rows: list[Row]) -> list[Row]:
    """Leaves the lines before the first split row and after the last one to the surrounding text."""
    split = [at for at, row in enumerate(rows) if row.cells]
    return rows[split[0] : split[-1] + 1] if split else []


def _table(text: str, rows: list[Row], header: Row | None = None) -> PageTable:
    used = sorted({column for row in [*rows, *([header] if header else [])] for column in row.cells})
    width = max(used[-1] + 1, rows[-1].width)
    return PageTable(rows, range(width) if width <= MAX_GAP else used, _numeric_columns(text, rows), header)


def _numeric_columns(text: str, rows: list[Row]) -> set[int]:
    """Returns the columns in which most cells are numbers."""
    balance: Counter[int] = Counter()
    for row in rows:
        for column, cell in row.cells.items():
            balance[column] += 1 if number_readings(cell.read(text)) else -1
    return set(+balance)
