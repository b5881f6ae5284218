"""The lines of a document, the labels that are looked for in them, and the values that are found."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import islice
from pathlib import Path

from pipeline.invoice_fields import Evidence, InvoiceWarning
from pipeline.model import Page
from pipeline.text.folding import fold
from pipeline.text.tracked_changes import current_text

LONGEST_LINE = 500  # characters; the rest of a longer line is prose, and is not searched
_CELL_BORDER = re.compile(r"\t| \|(?= |$)| {3,}")


@dataclass(frozen=True)
class Line:
    page: int
    index: int  # its position in the document's lines
    text: str
    written: str  # as on the page, with any tracked deletion
    ocr: bool = False

    @cached_property
    def folded(self) -> str:
        """The text in lower case and without accents. It has the same length, so offsets apply to both."""
        return fold_characters(self.text)

    @cached_property
    def cells(self) -> list[tuple[int, int]]:
        """The start and end of each cell, including empty ones. A PDF often has only a space between two cells."""
        borders = [0, *(at for each in _CELL_BORDER.finditer(self.text) for at in each.span()), len(self.text)]
        return list(zip(borders[::2], borders[1::2], strict=True))

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.page, self.written)


@dataclass
class Findings:
    """The values by field name, each with the line that states it."""

    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)
    warnings: list[InvoiceWarning] = field(default_factory=list)

    def add(self, name: str, value: str, line: Line) -> None:
        self.values[name], self.lines[name] = value, line


def fold_characters(text: str) -> str:
    """Folds each character to exactly one, so that offsets do not change."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


@lru_cache(4096)
def _fold_character(character: str) -> str:
    return fold(character)[:1] or " "


def to_lines(pages: Sequence[Page], most: int | None = None) -> list[Line]:
    written = ((page, line[:LONGEST_LINE]) for page in pages for line in page.text.splitlines() if line.strip())
    return [
        Line(page.number, index, current_text(line), line, page.ocr)
        for index, (page, line) in enumerate(islice(written, most))
    ]


@cache
def labels(group: str) -> dict[str, dict[str, list[str]]]:
    """Returns `labels/GROUP.toml`, which maps each language to its lists of labels."""
    return tomllib.loads((Path(__file__).with_name("labels") / f"{group}.toml").read_text("utf-8"))


@cache
def label_pattern(group: str, *names: str) -> re.Pattern[str]:
    """Matches the labels with these names, in any language, in `Line.folded`."""
    return any_label(label for language in labels(group).values() for name in names for label in language.get(name, ()))


def any_label(written: Iterable[str]) -> re.Pattern[str]:
    """The longest label wins. Spaces, dots and hyphens between its words are optional and interchangeable."""
    folded = sorted(set(map(fold_characters, written)), key=lambda label: (-len(label), label))
    # `re` tries alternatives one by one, so grouping them by their first character makes a search several times faster.
    endings: dict[str, list[str]] = {}
    for label in (label.strip(" .") for label in folded):
        ending = r"[ .'’-]{0,3}".join(map(re.escape, re.split(r"[ .'’-]+", label[1:])))
        endings.setdefault(label[:1], []).append(ending)
    choices = (f"{re.escape(first)}(?:{'|'.join(group)})" for first, group in endings.items())
    return re.compile(rf"(?<![a-z])(?:{'|'.join(choices) or '(?!)'})(?![a-z])")
