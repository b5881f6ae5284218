"""Reads a sheet's rows back from its stored pages, whose format `pipeline/extract/spreadsheet/grid.py` defines."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

from pipeline.errors import InvalidArgument, NotSupported
from pipeline.extract.spreadsheet.grid import HEADER_SEARCH_ROWS, SheetRow, column_name, find_header
from pipeline.model import Page
from pipeline.text.folding import fold
from pipeline.text.table_cells import Span, split_cells

_TITLE = re.compile(r"(?:(.*), )?(?:[Rr]ows? \d+(?:-\d+)?( \(header from row \d+\))?|[Nn]otes)", re.DOTALL)
_FAR_COLUMN = re.compile(r"\[column ([A-Z]+)\] ")
CONTINUES, HIDDEN_ROW, _HIDDEN_SHEET = "[continues]", " [hidden row]", "[Hidden sheet]\n"
NOTE = re.compile(r"\[(?:[A-Z][^\[\]]*)(?:: .*|\.)\]|\[[A-Z][^|]*\]")


@dataclass(frozen=True)
class SheetPages:
    name: str
    first: int
    last: int


def list_sheets(pages: Iterable[tuple[int, str | None]]) -> list[SheetPages]:
    """`pages` has the number and title of each page of the kind `sheet`."""
    sheets: list[SheetPages] = []
    for number, title in pages:
        name = (found[1] or "") if (found := _TITLE.fullmatch(title or "")) else ""
        first = sheets.pop().first if sheets and sheets[-1].name == name else number
        sheets.append(SheetPages(name, first, number))
    if not sheets:
        raise NotSupported("This file is no spreadsheet or CSV file. Call read_attachment for its text.")
    return sheets


def choose_sheet(sheets: list[SheetPages], name: str) -> SheetPages:
    named = [each for each in sheets if _key(name) in (_key(each.name), _key(each.name.removesuffix(" (hidden)")))]
    if len(chosen := named if name else sheets) != 1:
        raise InvalidArgument("Give the name of one sheet. A query with only the id lists them.")
    return chosen[0]


class Table:
    """The rows under a sheet's header. Each iteration reads the pages again, so that they need not fit in memory."""

    def __init__(self, pages: Callable[[], Generator[Page]]) -> None:
        self._pages = pages
        with closing(self._all_rows()) as rows:
            top = list(islice(rows, HEADER_SEARCH_ROWS))
        self._header = find_header(top)
        above = self._header.number - 1 if self._header else 0
        names = self._header.cells if self._header else {}
        used = sorted({column for row in top[above:] for column in row.cells})
        self.columns = {column: names.get(column, column_name(column)) for column in used}

    def __iter__(self) -> Iterator[SheetRow]:
        """A header that the sheet repeats, as a printed report does, is no row."""
        if not (header := self._header):
            return self._all_rows()
        return (row for row in self._all_rows() if row.number > header.number and row.cells != header.cells)

    def column(self, name: str) -> int:
        """Finds a column by its heading or, failing that, by its letter."""
        found = [column for column, heading in self.columns.items() if _key(heading) == _key(name)]
        found = found or [column for column in self.columns if column_name(column) == name.strip().upper()]
        if len(found) != 1:
            problem = "Several columns have" if found else "No column has"
            raise InvalidArgument(
                f"{problem} the heading {name[:40]!r}. A letter names one too. A query with only the id lists them."
            )
        return found[0]

    def _all_rows(self) -> Generator[SheetRow]:
        """Rows are numbered without the empty ones."""
        number, unfinished = 0, ""
        with closing(self._pages()) as pages:
            for line in chain.from_iterable(map(_own_lines, pages)):
                line, unfinished = unfinished + line, ""
                if line.endswith(CONTINUES):
                    unfinished = line.removesuffix(CONTINUES)
                elif not NOTE.fullmatch(line):
                    number += 1
                    yield SheetRow(number, _cells(line.removesuffix(HIDDEN_ROW)), line.endswith(HIDDEN_ROW))


def _own_lines(page: Page) -> list[str]:
    """Leaves out the copy of the header that starts a sheet's later pages."""
    lines = page.text.removeprefix(_HIDDEN_SHEET).split("\n")
    return lines[1:] if repeats_header(page) else lines


def repeats_header(page: Page) -> bool:
    return bool((title := _TITLE.fullmatch(page.title or "")) and title[2])


def _cells(line: str) -> dict[int, str]:
    if '"' not in line and "[column " not in line:  # the usual row takes a much faster way
        return {column: text for column, text in enumerate(line.split(" | ")) if text}
    return {column: cell.read(line) for column, cell in cell_spans(line, Span(0, len(line))).items()}


def cell_spans(text: str, line: Span) -> dict[int, Span]:
    """Returns where the cells of a sheet's row are in the text, by column and without the empty ones."""
    cells, column = {}, 0
    for start, cell in split_cells(text, line):
        if far := _FAR_COLUMN.match(text, start, cell.end):
            column = sum(26**at * (ord(letter) - ord("@")) for at, letter in enumerate(reversed(far[1]))) - 1
            cell = cell._replace(start=max(cell.start, far.end()))
        if cell.start < cell.end:
            cells[column] = cell
        column += 1
    return cells


def _key(name: str) -> str:
    return " ".join(fold(name).split())
