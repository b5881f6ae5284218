"""Represents a document as paragraphs and table rows, and groups these lines into titled sections."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pipeline.extract.sections import MAX_SECTION_CHARACTERS, split_text
from pipeline.model import Limits, Page, Reading, Status
from pipeline.text.table_cells import quote_cell

MAX_TITLE = 200
# Superscript digits and signs are kept as such, so that 10² does not become 102.
SUPERSCRIPT = str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
# Ticks and boxes in the font Wingdings, which Word stores in the private use area.
WINGDINGS = {0xF0A8: "☐", 0xF0FB: "✗", 0xF0FC: "✓", 0xF0FD: "☒", 0xF0FE: "☑"}
# This noncharacter becomes a space between two terms, so that 3 1/2 is not read as 31/2. Elsewhere it is removed.
TERM_GAP = "\ufdd1"
NEEDED_GAP = re.compile(rf"(?<=[\w)⁺⁻]){TERM_GAP}+(?=[\w(√∑∏∫])")
ONLY_PICTURES = "The body of the file holds only pictures, which are not read. Download it to see them."


@dataclass(frozen=True)
class Line:
    """A paragraph or a table row."""

    text: str
    title: str | None = None  # the section title that applies from this line on
    heading: bool = False  # True if the title is the line's own text, not a label such as "Notes"
    row: bool = False
    header: str = ""  # the table header to repeat if a section starts with this row


Cell = list[Line]


def paragraph_lines(text: str, heading: bool = False) -> list[Line]:
    # A non-breaking hyphen becomes a plain one, so that search finds it. A soft hyphen is invisible, and is removed.
    if TERM_GAP in text:
        text = NEEDED_GAP.sub(" ", text).replace(TERM_GAP, "")
    text = text.replace("\u2011", "-").replace("\xad", "").strip()
    return [Line(text, " ".join(text.split())[:MAX_TITLE] if heading else None, heading)] if text else []


def with_label(label: str, lines: list[Line], title: str | None = None) -> list[Line]:
    """Puts a label, such as a footnote's or a list item's number, before the lines. Headings in them become text."""
    if not lines:
        return []
    first, *rest = (replace(line, title=None, heading=False) for line in lines)
    if first.row:
        return [Line(label, title), first, *rest]
    return [Line(f"{label} {first.text}", title), *rest]


def note_label(kind: str, number: int) -> str:
    """The brackets keep the number from being taken for a digit of an amount just before it."""
    return f"[{kind} {number}]"


def comment_label(author: str | None) -> str:
    return f"[comment by {author}]" if author else "[comment]"


def ruby_label(reading: str) -> str:
    """Ruby is a reading aid above a word. It goes at the paragraph's end, so that it does not split a phrase."""
    return f" [ruby: {reading}]"


def distinct(kind: str, parts: list[list[Line]]) -> list[Line]:
    """Returns the lines of each distinct header or footer once."""
    return [line for part in dict.fromkeys(map(tuple, parts)) for line in with_label(f"[{kind}]", list(part))]


def table_lines(rows: Sequence[Sequence[Cell]], header_rows: int = 0) -> list[Line]:
    if all(len(row) == 1 for row in rows):  # a one-column table is only a frame around text
        return [line for row in rows for line in row[0]]
    cells = [[_cell_text(cell) for cell in row] for row in rows]
    texts = [" | ".join(row).strip() if any(row) else "" for row in cells]
    # Few authors mark the header row, so a first row with no empty cell and no digit is treated as the header.
    if not header_rows and all(cells[0]) and not any(map(str.isdigit, texts[0])):
        header_rows = 1
    header = "\n".join(filter(None, texts[:header_rows]))
    if len(header) > MAX_SECTION_CHARACTERS // 4:
        header = ""
    return [Line(text, row=True, header=header * (index >= header_rows)) for index, text in enumerate(texts) if text]


def _cell_text(cell: Cell) -> str:
    text = " ".join(line.text + (";" if line.row and index < len(cell) else "") for index, line in enumerate(cell, 1))
    return quote_cell(" ".join(text.split()))


def join_lines(lines: Sequence[Line]) -> str:
    return "".join(_separator(lines[index - 1], line) * bool(index) + line.text for index, line in enumerate(lines))


def _separator(before: Line, line: Line) -> str:
    return "\n" if before.row and line.row else "\n\n"


def read_lines(lines: list[Line], limits: Limits, only_pictures: bool = False, warning: str | None = None) -> Reading:
    """`only_pictures` means that the body has only pictures. `lines` may still hold the text of a letterhead."""
    if not lines:
        empty = "The document holds no text. Ask the sender whether it is the right file."
        return Reading(Status.NO_TEXT, ONLY_PICTURES if only_pictures else empty)
    found = _group_into_sections([Line(f"[{warning}]"), *lines] if warning else lines)
    pages = tuple(Page(n, text, "section", title) for n, (title, text) in enumerate(islice(found, limits.pages), 1))
    truncated = next(found, None) is not None
    reasons = [
        warning,
        ONLY_PICTURES if only_pictures else None,
        f"Only the first {len(pages):,} sections were read. Download the file for the rest." if truncated else None,
    ]
    return Reading(Status.READY, " ".join(filter(None, reasons)) or None, pages, truncated)


def with_reason(reading: Reading, reason: str | None) -> Reading:
    return replace(reading, reason=" ".join(filter(None, [reading.reason, reason])) or None)


def _group_into_sections(lines: list[Line]) -> Iterator[tuple[str | None, str]]:
    """Yields (title, text). The title is the heading that applies at the section's start, or else its first heading."""
    text, title, current_title, before = "", None, None, Line("")
    for line in _split_long_lines(lines):
        gap = _separator(before, line)
        full = len(text) + len(gap) + len(line.text) > MAX_SECTION_CHARACTERS
        if text and (full or (line.title and not before.title and len(text) > MAX_SECTION_CHARACTERS // 2)):
            yield title, text
            text, title, gap = line.header, None, "\n"
        current_title = line.title or current_title
        if not title and (line.heading or text == line.header):
            title = current_title
        text, before = text + gap * bool(text) + line.text, line
    yield title, text


def _split_long_lines(lines: list[Line]) -> Iterator[Line]:
    for line in lines:
        if len(line.header) + len(line.text) < MAX_SECTION_CHARACTERS:
            yield line
        else:  # the pieces are small enough for the first to fit in one section with its heading
            yield from (replace(line, text=piece) for piece in split_text(line.text, MAX_SECTION_CHARACTERS * 2 // 3))
