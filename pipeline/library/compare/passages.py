"""Finds one side of a change in its page's stored text, so that it can be marked there.

An excerpt is not a literal quotation: it has no struck-out text, line-end hyphens or ligatures, and may span pages.
"""

import re
from bisect import bisect_right
from os.path import commonprefix
from typing import NamedTuple

from pipeline.library.compare.comparison import Excerpt
from pipeline.library.compare.words import DELETED_TEXT, LAYOUT_SYMBOLS, normalize_characters

_CONTEXT_CHARACTERS = 80
_ANCHOR_CHARACTERS = 12
_HYPHENS = "\\-\u2010\u2011\xad"
# These are not compared: struck-out text, the brackets of inserted text, and hyphens after a letter or digit.
_SKIPPED = re.compile(rf"{DELETED_TEXT.pattern}|\[\+|\+\]|(?<=\w)[{_HYPHENS}]", re.DOTALL)
_RUN = re.compile(rf"[^\s{''.join(LAYOUT_SYMBOLS)}]+")


class Quotation(NamedTuple):
    text: str
    line: str  # `text` with its surroundings. The first occurrence of `text` in it is the one that is meant.


class PageText:
    def __init__(self, text: str) -> None:
        self._text = text
        self._runs = list(_RUN.finditer(_SKIPPED.sub(lambda skipped: " " * len(skipped[0]), text)))
        self._starts = [0]
        pieces = [normalize_characters(run[0]) for run in self._runs]
        for piece in pieces:
            self._starts.append(self._starts[-1] + len(piece))
        self.compact = "".join(pieces)

    def quote(self, excerpt: Excerpt) -> Quotation | None:
        """Quotes the part of the change that is on this page. For a side without text, it quotes a word beside it."""
        before, text, after = (PageText(part).compact for part in _with_text(excerpt))

        def matched(at: int) -> int:
            preceding = self.compact[max(at - len(before), 0) : at]
            return _common(preceding[::-1], before[::-1]) + _common(self.compact[at : at + 400], text + after)

        # The page may end within the first characters of the change.
        anchors = (text[:length] for length in range(min(len(text), _ANCHOR_CHARACTERS), 0, -1))
        anchor = next((each for each in anchors if each in self.compact), None)
        if anchor is None:
            return None
        first = max((each.start() for each in re.finditer(f"(?={re.escape(anchor)})", self.compact)), key=matched)
        start, end = self._offset(first), self._offset(first + _common(self.compact[first:], text) - 1, is_end=True)
        quoted = self._text[start:end]
        preceding = self._text[max(start - _CONTEXT_CHARACTERS, 0) : start].rpartition(quoted)[2]
        return Quotation(quoted, preceding + self._text[start : end + _CONTEXT_CHARACTERS])

    def _offset(self, at: int, is_end: bool = False) -> int:
        """Converts a character's place in `compact` to the place of its start or its end in the page's text."""
        index = bisect_right(self._starts, at) - 1
        run = self._runs[index]
        if self._starts[index + 1] - self._starts[index] != len(run[0]):
            return run.end() if is_end else run.start()
        return run.start() + at - self._starts[index] + is_end


def _with_text(excerpt: Excerpt) -> tuple[str, str, str]:
    """An empty side is on the page of the word before it, so that word takes its place, or else the first word."""
    if excerpt.text:
        return excerpt.before, excerpt.text, excerpt.after
    if word := re.search(rf"{_RUN.pattern}(?=\W*$)", excerpt.before):
        return excerpt.before[: word.start()], word[0], excerpt.before[word.end() :] + excerpt.after
    first, _, rest = excerpt.after.partition(" ")
    return excerpt.before, first, rest


def _common(first: str, second: str) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071 (these are texts, not paths)
