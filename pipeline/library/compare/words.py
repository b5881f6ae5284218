"""Splits a file's text into words, with tracked changes accepted, independently of line and page breaks."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import regex

from pipeline.library.compare.headers_footers import PageLines, sheet_name
from pipeline.model import Page

LINE_HYPHEN = "\x01"  # a hyphen at the end of a line, which may or may not belong to the word
_CELL_MARK = "\x02"  # stands for a tab before an amount while the text is split into words
DELETED_TEXT = re.compile(r"\[-(?:(?!\[-).)+?-\]", re.DOTALL)
_INSERTED_TEXT = re.compile(r"\[\+((?:(?!\[\+).)+?)\+\]", re.DOTALL)
# These are replaced one by one, because NFKC normalization would make 10² equal to 102.
_REPLACEMENTS = {
    "ﬀ": "ff",
    "ﬁ": "fi",
    "ﬂ": "fl",
    "ﬃ": "ffi",
    "ﬄ": "ffl",
    "\u2010": "-",
    "\u2011": "-",
    "\0": " ",
    LINE_HYPHEN: " ",
    _CELL_MARK: " ",
}
_REPLACEMENTS |= {"\xad\n": "-\n"} | dict.fromkeys("\xad\u200b\u2060\ufeff", "")
_TO_REPLACE = re.compile("|".join(_REPLACEMENTS))
_UNSPACED_SCRIPTS = (  # scripts that put no spaces between words
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u3001-\u303fー・，！？：；（）"
)
_IS_UNSPACED = regex.compile(f"[{_UNSPACED_SCRIPTS}]")
_WORD = regex.compile(rf"[{_UNSPACED_SCRIPTS}]\p{{M}}*|[^\s{_UNSPACED_SCRIPTS}]+")
_LINE_END_HYPHEN = re.compile(r"-\n(?:(?<=[^\W\d]-\n)(?=\w)|(?<=\d-\n)(?=[\da-z]))")
_HYPHEN_IN_WORD = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
_SYLLABLE_BREAK = re.compile(rf"(?<=[^\W\d]){LINE_HYPHEN}(?=[^\W\d])")
_TABS_BEFORE_AMOUNT = re.compile(r"(?<!\t)\t++(?=(?:[$€£¥]\s?|[A-Z]{3} )?[-+−(]?[$€£¥]?[0-9])")
LAYOUT_SYMBOLS = frozenset("|•◦▪●\uf0b7")  # cell borders and bullets, which differ between file formats


def normalize(page: Page) -> Page:
    text = _INSERTED_TEXT.sub(r"\1", DELETED_TEXT.sub("", page.text))
    return replace(page, text=normalize_characters(text))


def normalize_characters(text: str) -> str:
    return unicodedata.normalize("NFC", _TO_REPLACE.sub(lambda match: _REPLACEMENTS[match[0]], text))


class Cell(NamedTuple):
    """Where an amount stands in a row of a PDF's table. The text has one tab for each column that it moves on."""

    tabs: int  # directly before the amount
    column: int  # the tabs before this amount and before the earlier amounts of its row


class Words:
    def __init__(self, body: PageLines, across_formats: bool) -> None:
        self.all: list[str] = []
        self.cells: dict[int, Cell] = {}  # by the index of an amount's first word
        self._starts: list[int] = []
        self._numbers = [page.number for page in body.pages]
        previous_page_has_words = False
        for index, page in enumerate(body.pages):
            lines = body.lines[index]
            cells: list[Cell] = []
            if page.kind == "page" and "\t" in page.text:
                lines, cells = _mark_cells(page.text, lines)
            text = _LINE_END_HYPHEN.sub(LINE_HYPHEN, "\n".join([sheet_name(body.pages, index), *lines]))
            words = _WORD.findall(text) if not text.isascii() and _IS_UNSPACED.search(text) else text.split()
            if across_formats:
                words = [word for word in words if word not in LAYOUT_SYMBOLS]
            marked = [n - len(words) for n, word in enumerate(words) if word[0] == _CELL_MARK] if cells else []
            for n in marked:
                words[n] = words[n][1:]
            if previous_page_has_words and words and _LINE_END_HYPHEN.search(f"{self.all[-1][-2:]}\n{words[0][0]}"):
                self.all[-1] = self.all[-1][:-1] + LINE_HYPHEN + words.pop(0)
            self._starts.append(len(self.all))
            self.all += words
            self.cells.update(zip([len(self.all) + n for n in marked], cells, strict=True))
            previous_page_has_words = bool(words)

    def pages(self, start: int, end: int) -> tuple[int, int]:
        """Returns the first and last page of a range of words. An empty range is on the page of the word before it."""
        first, last = (bisect_right(self._starts, max(at, 0)) - 1 for at in (min(start, end - 1), end - 1))
        return (self._numbers[first], self._numbers[last]) if self._numbers else (1, 1)


def _mark_cells(text: str, lines: list[str]) -> tuple[list[str], list[Cell]]:
    """Puts a mark before each amount in `lines` that follows a tab in the page's `text`, and returns their cells."""
    originals = defaultdict(list)
    for original in reversed(text.splitlines()):
        originals[" ".join(original.split())].append(original)
    marked, cells = [], []
    for line in lines:
        original, column = originals[line].pop(), 0
        for tabs in _TABS_BEFORE_AMOUNT.findall(original):
            cells.append(Cell(len(tabs), column := column + len(tabs)))
        marked.append(" ".join(_TABS_BEFORE_AMOUNT.sub(f" {_CELL_MARK}", original).split()))
    return marked, cells


def without_hyphens(word: str) -> str:
    """Removes the hyphens between letters, so that a word is the same wherever a line break split it."""
    return _HYPHEN_IN_WORD.sub("", word.replace(LINE_HYPHEN, "-")) if "-" in word or LINE_HYPHEN in word else word


def is_same_word(old: str, new: str) -> bool:
    """Returns whether the two are equal if each hyphen at a line end may be either kept or dropped."""
    i = j = 0
    while old[i:] != new[j:]:
        x, y = old[i : i + 1], new[j : j + 1]
        if x == y:
            i, j = i + 1, j + 1
        elif x == LINE_HYPHEN and (y == "-" or _SYLLABLE_BREAK.match(old, i)):
            i, j = i + 1, j + (y == "-") + new.startswith("- ", j)
        elif y == LINE_HYPHEN and (x == "-" or _SYLLABLE_BREAK.match(new, j)):
            i, j = i + (x == "-") + old.startswith("- ", i), j + 1
        else:
            return False
    return True


def display_words(words: list[str], vocabulary: set[str]) -> list[str]:
    """Returns each word as it is displayed, with a trailing space if its script puts spaces between words."""
    shown = [_resolve_line_hyphens(word, vocabulary) if LINE_HYPHEN in word else word for word in words]
    spaced = [word.isascii() or not _IS_UNSPACED.match(word) for word in shown]
    gaps = [" " if this and following else "" for this, following in pairwise([*spaced, False])]
    return [word + gap for word, gap in zip(shown, gaps, strict=True)]


def _resolve_line_hyphens(word: str, vocabulary: set[str]) -> str:
    whole = _SYLLABLE_BREAK.sub("", word)
    return (whole if whole in vocabulary else word).replace(LINE_HYPHEN, "-")
