"""Groups a PDF page's lines into blocks, and detects which blocks are prose or postal addresses."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from pipeline.extract.pdf.text_layer import HYPHEN_BREAK, TextSpan

_POSTCODE = re.compile(
    r"^(?:[A-Z]{1,2}[- ])?\d{4,5} (?:[A-Z]{2} +)?[^\W\d_]{3}\D*$|\b[A-Z]{2},? \d{5}(?:-\d{4})?$"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]\d?$"
)

_MAY_BE_POSTCODE = re.compile(r"\d(?:\d{3}|[A-Z]? \d[A-Z])")  # several times faster


@dataclass(eq=False)
class TextBlock:
    """Lines that were drawn one below the other."""

    text: str  # the text of the whole page
    lines: list[TextSpan]
    group: list["TextBlock"] = field(default_factory=list)  # this block and those with which it shares rows

    @cached_property
    def prose_lines(self) -> list[TextSpan]:
        """The lines whose sentence continues on the next line. Empty if there are too few for this to be prose."""
        if len(self.lines) < 3:
            return []
        text = self.text
        full = 0.8 * sorted(line.right - line.left for line in self.lines)[len(self.lines) * 2 // 3]
        found = [
            line
            for line, below in pairwise(self.lines)
            if line.right - line.left > max(full, 7 * line.height)
            and below.base - line.base < 2.2 * line.height
            and (
                (text[below.start].islower() and text.count(" ", line.start, line.end) > 1)
                or _is_caseless_prose(text[line.start : line.end])
            )
        ]
        return found if len(found) >= max(2, len(self.lines) / 5) else []

    @cached_property
    def prose_edges(self) -> tuple[float, float]:
        middle = len(self.prose_lines) // 2
        return sorted(line.left for line in self.prose_lines)[middle], sorted(line.right for line in self.prose_lines)[
            middle
        ]

    @cached_property
    def address_lines(self) -> list[TextSpan]:
        """The lines of the block's postal address. Empty unless the block has exactly one."""
        if len(self.lines) < 3:
            return []
        ends = [n for n, line in enumerate(self.lines) if _ends_with_postcode(self.text[line.start : line.end][-60:])]
        return self.lines[: ends[0] + 2] if len(ends) == 1 and 2 <= ends[0] <= 6 else []

    @cached_property
    def is_wrapped_sentence(self) -> bool:
        """Whether the block is two lines of one sentence, which could be either prose or a table cell."""
        first, last = self.lines[0], self.lines[-1]
        return len(self.lines) == 2 and self.text[last.start].islower() and self.text.count(" ", *first[:2]) > 3

    def is_beside(self, other: "TextBlock") -> bool:
        """Whether the two prose blocks are in separate columns and overlap vertically."""
        return (
            (self.prose_edges[1] <= other.prose_edges[0] or other.prose_edges[1] <= self.prose_edges[0])
            and self.lines[0].base <= other.lines[-1].base + 1
            and other.lines[0].base <= self.lines[-1].base + 1
        )


def find_blocks(text: str, lines: list[TextSpan]) -> list[TextBlock]:
    blocks = [TextBlock(text, [lines[0]])]
    for above, line in pairwise(lines):
        height = line.height
        # Some programs draw lines from the bottom up. All lines of one block are drawn in the same direction.
        drop, last = line.base - above.base, blocks[-1].lines
        if drop < 0 and drop > -1.6 * height and (len(last) == 1 or last[0].base > above.base):
            drop = -drop
        elif last[0].base > above.base:
            drop = 0
        if (
            height / 2 < drop < 3.5 * height
            and line.left < above.right + height
            and above.left < line.right + height
            # Short cells may be centred or right-aligned. A long line with another left edge starts a new block.
            and (abs(line.left - above.left) < 4 * height or max(line.end - line.start, above.end - above.start) < 30)
        ):
            blocks[-1].lines.append(line)
        else:
            blocks.append(TextBlock(text, [line]))
    for block in blocks:
        block.group = [block]
        if block.lines[0].base > block.lines[-1].base:
            block.lines.reverse()
    return blocks


def merge_groups(one: TextBlock, other: TextBlock) -> None:
    if one.group is not other.group:
        small, large = sorted((one.group, other.group), key=len)
        large += small
        for block in small:
            block.group = large


def _ends_with_postcode(line: str) -> bool:
    return bool(_MAY_BE_POSTCODE.search(line) and _POSTCODE.search(line))


def _is_caseless_prose(line: str) -> bool:
    """Text in capitals or in a caseless script is prose if it ends in a hyphen, or is long and not mostly digits."""
    if line.endswith(HYPHEN_BREAK):
        return True
    return line == line.upper() and len(line) > (35 if line.isascii() else 15) and not is_numeric_text(line)


def is_numeric_text(text: str) -> bool:
    letters = sum(map(str.isalpha, text))
    return any(map(str.isdigit, text)) and (letters <= 6 or letters < len(text) / 2)
