"""The text form of a table's row: its cells between lone pipes. A cell that holds a lone pipe is quoted as in CSV."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SEPARATOR = re.compile(r"(?<!\S)\|(?!\S)")
# Text that an earlier release stored has pairs of quotes that are not doubled.
_QUOTED = re.compile(r' *(?:\[column [A-Z]+\] )?"(?! )((?:[^"]|"[^"|]*")*?)"(?= +\|(?!\S)|$)')


class Span(NamedTuple):
    """A part of a text."""

    start: int
    end: int
    quoted: bool = False  # True for the inside of a quoted cell

    def read(self, text: str, start: int | None = None, end: int | None = None) -> str:
        part = text[self.start if start is None else start : self.end if end is None else end]
        return part.replace('""', '"') if self.quoted else part


def quote_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "|" in text and _SEPARATOR.search(text) else text


def split_cells(text: str, line: Span) -> Iterator[tuple[int, Span]]:
    """Yields each cell of a line, also the empty ones, after the offset at which it begins with any column label."""
    at = line.start
    while True:
        quoted = _QUOTED.match(text, at, line.end)
        if quoted and not _SEPARATOR.search(quoted[1]):
            quoted = None
        separator = _SEPARATOR.search(text, quoted.end() if quoted else at, line.end)
        cell = strip_span(text, at, separator.start() if separator else line.end)
        yield cell.start, Span(*quoted.span(1), quoted=True) if quoted else cell
        if not separator:
            return
        at = separator.end()


def strip_span(text: str, start: int, end: int) -> Span:
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return Span(start, start + len(part.strip()))
