"""Turns sheets into pages: one line for each row, in sections of limited size that each repeat the header row."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from pipeline.extract.sections import MAX_SECTION_CHARACTERS
from pipeline.model import Limits, Page, Reading, Status
from pipeline.text.table_cells import quote_cell

MAX_LINE = 4 * MAX_SECTION_CHARACTERS  # a longer row continues in the next section
MAX_GAP = 100  # after more empty cells than this, the next cell is labelled with its column instead
HEADER_SEARCH_ROWS = 40
SHARE_OF_TIME = 0.75  # reading stops after this share of the time limit, to return the pages read so far
TABS_AND_NEWLINES = re.compile(r"[\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")
AMOUNT = re.compile(r"\W*(?:[A-Z]{3} )?\d[\d.,' \xa0]*(?:[A-Z]{3})?\W*")
PAGE_NUMBER_FOOTER = re.compile(r"Footer: \w* ?\(page\)")  # LibreOffice gives one to every sheet, even an empty one
YEAR_OR_DAY = re.compile(r"(?:19|20)\d\d|\d\d?\.\d\d?\.\d{2,4}")


@dataclass(frozen=True)
class SheetRow:
    number: int  # from 1
    cells: dict[int, str]  # by column, from 0; blank cells are omitted
    hidden: bool = False

    @classmethod
    def from_cells(cls, number: int, cells: Iterable[str]) -> "SheetRow":
        return cls(number, {column: text for column, text in enumerate(cells) if text.strip()})


@dataclass(frozen=True)
class Sheet:
    name: str | None
    rows: Iterable[SheetRow]
    notes: Iterable[str] = ()  # text outside the cells, such as comments; iterated only after the last row
    hidden: bool = False


def read_sheets(sheets: Iterable[Sheet], limits: Limits) -> Reading:
    deadline = time.monotonic() + limits.seconds * SHARE_OF_TIME
    pages: list[Page] = []
    for title, text in chain.from_iterable(map(_sections, sheets)):
        if pages and (len(pages) >= limits.pages or time.monotonic() > deadline):
            reason = f"Only the first {len(pages):,} sections were read, up to: {pages[-1].title}."
            return Reading(Status.READY, f"{reason} Download the file for the rest.", tuple(pages), truncated=True)
        pages.append(Page(len(pages) + 1, text, "sheet", title))
    if not pages:
        return Reading(Status.NO_TEXT, "No cell holds any text. Download the file to see whether it shows pictures.")
    return Reading(Status.READY, pages=tuple(pages))


def column_name(column: int) -> str:
    return (column_name(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _sections(sheet: Sheet) -> Iterator[tuple[str, str]]:
    rows = (row for row in sheet.rows if row.cells)
    top = list(islice(rows, HEADER_SEARCH_ROWS))
    header = find_header(top)
    repeated = _row_text(header)[:MAX_LINE] if header else ""
    room = max(MAX_SECTION_CHARACTERS - len(repeated), MAX_SECTION_CHARACTERS // 2)
    notes = (note for note in sheet.notes if top or not PAGE_NUMBER_FOOTER.fullmatch(note))
    lines = chain(
        ((row.number, _row_text(row)) for row in chain(top, rows)),
        ((0, f"[{TABS_AND_NEWLINES.sub(' ', note.strip())}]") for note in notes),
    )
    for at, batch in enumerate(_batches(lines, room)):
        numbers = [number for number, _ in batch if number]
        text = [line for _, line in batch]
        span = "notes"
        if numbers:
            span = f"rows {numbers[0]}-{numbers[-1]}" if numbers[0] != numbers[-1] else f"row {numbers[0]}"
            if header and header.number < numbers[0]:
                text.insert(0, repeated)
                span += f" (header from row {header.number})"
        if sheet.name and not at:  # for the callers that use a page's text without its title
            text.insert(0, f"[Sheet: {TABS_AND_NEWLINES.sub(' ', sheet.name)}]")
        if sheet.hidden:
            text.insert(0, "[Hidden sheet]")
        name = f"{sheet.name} (hidden)" if sheet.hidden else sheet.name
        yield f"{name}, {span}" if name else span.capitalize(), "\n".join(text)


def _batches(lines: Iterable[tuple[int, str]], room: int) -> Iterator[list[tuple[int, str]]]:
    batch: list[tuple[int, str]] = []
    size = 0
    for number, line in lines:
        for piece in _split_long_line(line):
            if batch and size + len(piece) >= room:
                yield batch
                batch, size = [], 0
            batch.append((number, piece))
            size += len(piece) + 1
    if batch:
        yield batch


def _split_long_line(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > MAX_LINE:
        end = line.rfind(" ", start + MAX_LINE // 2, start + MAX_LINE) + 1 or start + MAX_LINE
        yield line[start:end] + "[continues]"
        start = end
    yield line[start:]


def _row_text(row: SheetRow) -> str:
    shown: list[str] = []
    expected = 0
    for column, cell in sorted(row.cells.items()):
        text = quote_cell(TABS_AND_NEWLINES.sub(" ", cell.strip()))
        if column - expected > MAX_GAP:
            text = f"[column {column_name(column)}] {text}"
        else:
            shown += [""] * (column - expected)
        shown.append(text)
        expected = column + 1
    return " | ".join(shown) + (" [hidden row]" if row.hidden else "")


def find_header(top: Sequence[SheetRow]) -> SheetRow | None:
    """Returns the first nearly full row with no amount. Headers are repeated, so an amount could be counted twice."""
    widest = max((len(row.cells) for row in top), default=0)
    for row in top:
        cells = [cell.strip() for cell in row.cells.values()]
        corner = 0 not in row.cells and len(cells) > 1  # the column of row labels often has no heading
        if 3 * (len(cells) + corner) > 2 * widest and not any(map(_is_amount, cells)):
            is_form_field = cells[0].endswith(":") and not cells[-1].endswith(":")
            if not is_form_field:
                return row
    return None


def _is_amount(cell: str) -> bool:
    return len(cell) < 40 and bool(AMOUNT.fullmatch(cell)) and not YEAR_OR_DAY.fullmatch(cell)
