"""Links to a passage of a page, and marks that passage and a query's words in the page's text."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from markupsafe import Markup

from pipeline.search.query.ranking_terms import RankingTerm
from pipeline.search.snippets.highlights import highlighted
from pipeline.text.table_cells import Span

MAX_QUOTED = 80  # the characters of each end of a passage that a link holds
_LINE = re.compile(r"\S(?:.*\S)?")  # a line without the spaces around it
_SIGNIFICANT = re.compile(r'[^\s|"…]')  # a passage is found whatever its spaces, cell separators and ellipses are


def mark_url(id: str, page: int, text: str, line: str = "") -> str:
    """`line` is a longer text around `text`, which tells the places apart if the page has `text` twice."""
    text = " ".join(text.split())
    if len(text) > 2 * MAX_QUOTED:
        query = {"mark": text[:MAX_QUOTED], "to": text[-MAX_QUOTED:], "length": str(len(_squeeze(text)))}
    else:
        query = {"mark": text}
    before, found, after = " ".join(line.split()).partition(text) if text else ("", "", "")
    if found and (before or after):
        query["line"] = before[-MAX_QUOTED:] + query["mark"] + ("" if "to" in query else after[:MAX_QUOTED])
    return f"/attachments/{id}/pages/{page}?{urlencode(query)}#marked"


@dataclass(frozen=True)
class Citation:
    """The query parameters that `mark_url` writes."""

    mark: str = ""
    to: str = ""
    length: int = 0
    line: str = ""

    def find(self, text: str) -> Span | None:
        offsets = [each.start() for each in _SIGNIFICANT.finditer(text)]
        squeezed, mark, to, line = map(_squeeze, (text, self.mark, self.to, self.line))
        starts = list(_occurrences(squeezed, mark))
        if not starts:
            return None

        def rank(at: int) -> tuple[bool, ...]:
            start, end = offsets[at], offsets[at + len(mark) - 1] + 1
            in_line = any(squeezed.startswith(line, at - lead) for lead in leads if lead <= at)
            whole_words = not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()
            whole_line = start in line_starts and end in line_ends
            return in_line, squeezed.endswith(to, at, at + self.length), whole_line, whole_words

        lines = list(_LINE.finditer(text))
        line_starts, line_ends = {each.start() for each in lines}, {each.end() for each in lines}
        leads = list(_occurrences(line, mark))[:10]
        start = max(starts, key=rank)
        end = start + len(mark)
        if to and (last := squeezed.find(to, max(start, start + self.length - len(to)))) >= 0:
            end = last + len(to)
        return Span(offsets[start], offsets[end - 1] + 1)


def _squeeze(text: str) -> str:
    return "".join(_SIGNIFICANT.findall(text))


def _occurrences(text: str, part: str) -> Iterator[int]:
    at = -1
    while part and (at := text.find(part, at + 1)) >= 0:
        yield at


class MarkedText:
    """Renders parts of one page's text. Matches are found in the whole text, so a phrase may span cells."""

    def __init__(self, text: str, wanted: Sequence[RankingTerm], citation: Citation | None = None) -> None:
        """The page that a link opens has a `citation`, even an empty one. Its best mark gets the id `marked`."""
        self._text = text
        self._cited = citation.find(text) if citation else None
        self._marks = [self._cited] if self._cited else list(_matches(text, wanted))
        self._ends = [mark.end for mark in self._marks]
        self._target = self._best_mark() if citation else None

    def html(self, span: Span) -> Markup:
        pieces, at = [], span.start
        for mark in self._marks[bisect_right(self._ends, span.start) :]:
            start, end = max(mark.start, span.start), min(mark.end, span.end)
            if start >= end:
                break
            attributes = Markup(' class="cited"' if self._cited else "")
            if mark == self._target:
                attributes, self._target = attributes + Markup(' id="marked"'), None
            pieces += [
                span.read(self._text, at, start),
                Markup("<mark%s>%s</mark>") % (attributes, span.read(self._text, start, end)),
            ]
            at = end
        return Markup().join([*pieces, span.read(self._text, at)])

    def _best_mark(self) -> Span | None:
        """Returns the first mark of the line that has the most different marked words."""
        by_line: dict[int, list[Span]] = defaultdict(list)
        for mark in self._marks:
            by_line[self._text.rfind("\n", 0, mark.start)].append(mark)
        lines = by_line.values()
        best = max(lines, key=lambda marks: len({mark.read(self._text).casefold() for mark in marks}), default=None)
        return best[0] if best else None


def _matches(text: str, wanted: Sequence[RankingTerm]) -> Iterator[Span]:
    at = 0
    for piece, matches in highlighted(text, wanted):
        if matches:
            yield Span(at, at + len(piece))
        at += len(piece)
