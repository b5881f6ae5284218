"""A PDF page's text layer: its lines, words and characters, with their positions."""

import re
from ctypes import byref, c_double
from math import pi
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from pipeline.extract.pdf.glyphs.accents import ACCENT, ASCII_ACCENTS, find_letter, join_accents
from pipeline.extract.pdf.glyphs.characters import Box, Character
from pipeline.extract.pdf.glyphs.right_to_left import RIGHT_TO_LEFT, is_mostly_right_to_left, reorder_lines
from pipeline.extract.pdf.pdfium_calls import (
    character_angle,
    character_box,
    character_origin,
    count_rectangles,
    has_unicode_map_error,
    is_generated,
)

HYPHEN_BREAK = "\ufffe"  # PDFium's replacement for a hyphen at the end of a line and the line break after it
_LINE = re.compile(r"[^\s\ufffe](?:[^\r\n\ufffe]*\S|)")
_WORD = re.compile(r"\S+")
_NUMBER = re.compile(r"[0-9][0-9.,]*[0-9]")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class TextSpan(NamedTuple):
    """Characters on one baseline, as a slice of the layer's text."""

    start: int
    end: int
    left: float
    right: float
    base: float  # the y coordinate of the baseline
    height: float

    def with_offsets(self, start: int, end: int) -> "TextSpan":
        """Equals `_replace(start=start, end=end)`, which is too slow to call for every cell of a table."""
        return tuple.__new__(TextSpan, (start, end, *self[2:]))


class TextLayer:
    """Coordinates are rotated so that most of the text runs from left to right, however the page is rotated."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self._x, self._y, self._rect = c_double(), c_double(), raw.FS_RECTF()
        self._x_pointer, self._y_pointer, self._rect_pointer = byref(self._x), byref(self._y), byref(self._rect)
        self._load(page)
        middles = (self.count * n // 14 for n in range(1, 14, 2))
        turns = [round(character_angle(self._raw, n) * 2 / pi) % 4 for n in middles if not is_generated(self._raw, n)]
        self._quarter_turns: int = max(turns, key=turns.count, default=0)
        # PDFium orders the pieces of a line as they are displayed, so the text has to be displayed upright.
        if self.count and page.get_rotation() != (upright := -self._quarter_turns % 4 * 90):
            self._page.close()
            page.set_rotation(upright)
            self._load(page)
        # PDFium counts UTF-16 units, so characters above U+FFFF are split into surrogates to keep offsets equal.
        self.text: str = self._page.get_text_range(errors="replace")
        if len(self.text) != self.count:
            self.text = _ASTRAL.sub(_surrogates, self.text)
        self._aligned = len(self.text) == self.count  # whether text offsets equal PDFium's character indexes
        self.dropped = self.count - len(self.text)  # PDFium leaves some unmapped glyphs out of the text altogether
        self.right_to_left = False  # whether most of the page is in a right-to-left script
        self._positions: list[int] = []  # PDFium's index for each offset, once the text has been corrected
        self._correct_text()

    def _correct_text(self) -> None:
        if self.text.isascii() and not any(accent in self.text for accent in ASCII_ACCENTS):
            return
        letters = {}
        for match in ACCENT.finditer(self.text):
            accent = Character(match[0], self._character_index(match.start()))
            if (letter := find_letter(self._raw, accent)) is not None:
                letters[accent.position] = letter
        has_right_to_left = not self.text.isascii() and RIGHT_TO_LEFT.search(self.text)
        if not letters and not has_right_to_left:
            return
        offsets = range(len(self.text))
        characters = list(map(Character, self.text, offsets if self._aligned else map(self._character_index, offsets)))
        if letters:
            characters = join_accents(self._raw, characters, letters, self.box)
        if has_right_to_left:
            self.right_to_left = is_mostly_right_to_left(self.text)
            characters = reorder_lines(self._raw, characters, self.box, self.right_to_left)
        self.text = "".join([character.text for character in characters])
        self._positions, self._aligned = [character.position for character in characters], False

    def _load(self, page: pypdfium2.PdfPage) -> None:
        self._page = page.get_textpage()  # closed with its page
        self._raw = self._page.raw
        self.count: int = self._page.count_chars()

    def lines(self) -> list[TextSpan]:
        """Returns the lines in the order in which they are drawn."""
        found = []
        for match in _LINE.finditer(self.text):
            line, drop = self._span(*match.span())
            if drop < line.height * 0.7:
                found.append(line)
            else:
                found += self._split_by_baseline(line)
        return found

    def words(self, line: TextSpan) -> list[TextSpan]:
        return [self._span(*match.span())[0] for match in _WORD.finditer(self.text, line.start, line.end)]

    def characters(self, line: TextSpan) -> list[TextSpan]:
        return [self._span(n, n + 1)[0] for n in range(line.start, line.end) if not self.text[n].isspace()]

    def span(self, start: int, end: int) -> TextSpan:
        return self._span(start, end)[0]

    def right_edge(self, offset: int) -> float:
        rect = self._rect
        character_box(self._raw, self._character_index(offset), self._rect_pointer)
        return self.box(rect.left, rect.top, rect.right, rect.bottom)[2] if self._quarter_turns else rect.right

    def superscript_offsets(self) -> list[int]:
        """Returns the offsets at which superscript digits start directly after other digits."""
        found = []
        for match in _NUMBER.finditer(self.text):
            start, end = match.span()
            # A number drawn in one piece has no superscript. PDFium counts one rectangle for each piece.
            if count_rectangles(self._raw, start if self._aligned else self._character_index(start), end - start) < 2:
                continue
            first = self._span(start, start + 1)[0]
            if self._is_raised(end - 1, first):
                found.append(next(n for n in range(start + 1, end) if self._is_raised(n, first)))
        return found

    def _is_raised(self, offset: int, beside: TextSpan) -> bool:
        character = self._span(offset, offset + 1)[0]
        return character.height < beside.height * 0.9 and beside.base - character.base > beside.height * 0.1

    def lacks_unicode_mapping(self, offset: int) -> bool:
        return bool(has_unicode_map_error(self._raw, self._character_index(offset)) == 1)

    def box(self, left: float, top: float, right: float, bottom: float) -> Box:
        """Converts a rectangle from the page's coordinates to the layer's."""
        if self._quarter_turns == 0:
            return left, -top, right, -bottom
        if self._quarter_turns == 1:
            return -top, -right, -bottom, -left
        if self._quarter_turns == 2:
            return -right, bottom, -left, top
        return bottom, left, top, right

    def _split_by_baseline(self, line: TextSpan) -> list[TextSpan]:
        """PDFium sometimes runs two lines together, which would put a value in the wrong row."""
        parts: list[TextSpan] = []
        for word in self.words(line):
            if parts and abs(word.base - (last := parts[-1]).base) < max(word.height, last.height) * 0.6:
                parts[-1] = last._replace(
                    end=word.end, left=min(last.left, word.left), right=max(last.right, word.right)
                )
            else:
                parts.append(word)
        if abs(character_angle(self._raw, self._character_index(line.start)) * 2 / pi - self._quarter_turns) % 4 > 0.01:
            return [line._replace(height=0)]  # angled text, such as a watermark; height 0 keeps it out of rows
        return parts

    def _span(self, start: int, end: int) -> tuple[TextSpan, float]:
        """Returns the span, and the vertical distance between the baselines of its first and last characters."""
        first, last = (
            (start, end - 1) if self._aligned else (self._character_index(start), self._character_index(end - 1))
        )
        x, y, rect = self._x, self._y, self._rect
        character_origin(self._raw, first, self._x_pointer, self._y_pointer)
        character_box(self._raw, last, self._rect_pointer)
        if self._quarter_turns:
            origin, base, _, _ = self.box(x.value, y.value, x.value, y.value)
            left, top, right, bottom = self.box(rect.left, rect.top, rect.right, rect.bottom)
        else:
            origin, base, left, top, right, bottom = x.value, -y.value, rect.left, -rect.top, rect.right, -rect.bottom
        height = bottom - top
        # This runs for every line of every PDF: min(), max() and TextSpan() would double its cost.
        if origin < left:
            left = origin
        elif origin >= right:
            right = origin
        return tuple.__new__(TextSpan, (start, end, left, right, base, height)), abs(bottom - height * 0.2 - base)

    def _character_index(self, offset: int) -> int:
        if self._positions:
            return self._positions[offset]
        return offset if self._aligned else int(raw.FPDFText_GetCharIndexFromTextIndex(self._raw, offset))


def to_plain_text(text: str) -> str:
    """Rejoins surrogate pairs and restores line-end hyphens, which are kept because they may belong to a number."""
    return text.replace(HYPHEN_BREAK, "-").encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _surrogates(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
