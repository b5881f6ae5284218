"""Compares the text of two files word by word. Every interface renders the same `Comparison`."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

from pipeline.library.compare.alignment import Edit, find_edits
from pipeline.library.compare.headers_footers import PageLines, remove_headers_footers
from pipeline.library.compare.words import DELETED_TEXT, Words, display_words, is_same_word, normalize, without_hyphens
from pipeline.library.versions.order import SideOrder
from pipeline.model import Attachment, Json, Page

_CONTEXT_WORDS = 8  # words on each side of a change
_MIN_SHARED = 0.3  # files that share less than this fraction of words have little in common
_MIN_WORDS = 40  # the fewest words, in both files together, for the verdict LITTLE_IN_COMMON
_LONGEST_PHRASE = 200  # an edit with more characters is never treated as a mere difference in hyphenation
_BRACKET_LOOKALIKES = str.maketrans("⟦⟧", "〚〛")


class Verdict(StrEnum):
    SAME_BYTES = "same_bytes"
    SAME_TEXT = "same_text"
    CHANGED = "changed"
    LITTLE_IN_COMMON = "little_in_common"


_ORDER_NOTES = {
    SideOrder.REVERSED: "The first file seems to be the later one, so the changes are shown backwards.",
    SideOrder.UNSURE: "It is not sure which file is the later one, so the changes may be shown backwards.",
}


@dataclass(frozen=True)
class Excerpt:
    """One side of a change. `before + text + after` is the file's text. `text` is empty if this side has none."""

    page: int
    last_page: int
    before: str
    text: str
    after: str

    @property
    def pages(self) -> str:
        return f"page {self.page}" if self.page == self.last_page else f"pages {self.page}-{self.last_page}"

    @property
    def marked(self) -> str:
        """Returns the excerpt with ⟦⟧ around the change. The file's own ⟦⟧ are replaced with look-alikes."""
        before, text, after = (part.translate(_BRACKET_LOOKALIKES) for part in (self.before, self.text, self.after))
        return f"{before}⟦{text}⟧{after}"


@dataclass(frozen=True)
class Change:
    old: Excerpt
    new: Excerpt

    @property
    def where(self) -> str:
        return f"old {self.old.pages}, new {self.new.pages}"


@dataclass(frozen=True)
class Comparison:
    old: Attachment
    new: Attachment
    verdict: Verdict
    changes: tuple[Change, ...] = ()
    shared: float = 1  # the fraction of both files' words that is unchanged
    old_running: tuple[str, ...] = ()  # headers and footers that are missing or different in the new file
    new_running: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()  # warnings, which never quote text from the files
    order: SideOrder = SideOrder.UNSURE

    @property
    def order_note(self) -> str | None:
        return _ORDER_NOTES.get(self.order) if self.changes or self.old_running or self.new_running else None

    @property
    def summary(self) -> str:
        count = f"{len(self.changes):,} change{'' if len(self.changes) == 1 else 's'}"
        if self.verdict is Verdict.SAME_BYTES:
            return "The files are identical, byte for byte."
        if self.verdict is Verdict.SAME_TEXT and self.cautions:
            return "No change in the text that could be compared."
        if self.verdict is Verdict.SAME_TEXT:
            return "The text is the same. Only layout differs, or what is not text, such as pictures."
        if self.verdict is Verdict.LITTLE_IN_COMMON:
            return f"The files have little in common ({self.shared:.0%}) and may not be versions of one text. {count}."
        return f"{count}." if self.changes else "Only a header or footer differs."

    def record(self) -> Json:
        return {
            "old": self.old.record(),
            "new": self.new.record(),
            "verdict": self.verdict.value,
            "summary": self.summary,
            "order": self.order.value,
            "shared": self.shared,
            "cautions": list(self.cautions),
            "running": {"old": list(self.old_running), "new": list(self.new_running)},
            "changes": [asdict(change) for change in self.changes],
        }


def compare(old: Attachment, old_pages: Sequence[Page], new: Attachment, new_pages: Sequence[Page]) -> Comparison:
    if old.sha256 and old.sha256 == new.sha256:
        return Comparison(old, new, Verdict.SAME_BYTES)
    bodies = PageLines([normalize(page) for page in old_pages]), PageLines([normalize(page) for page in new_pages])
    old_running, new_running = remove_headers_footers(*bodies)
    across_formats = bool(bodies[0].printed) != bool(bodies[1].printed)
    was, now = (Words(body, across_formats) for body in bodies)
    vocabulary = {*was.all, *now.all}
    found = list(_word_edits(was.all, now.all, vocabulary))
    moved = set(_moved_amounts(was, now, found))
    changes = tuple(
        Change(_excerpt(was, *edit[:2], vocabulary, edit in moved), _excerpt(now, *edit[2:], vocabulary, edit in moved))
        for edit in sorted([*found, *moved])
    )
    total = len(was.all) + len(now.all)
    shared = 1 - sum(edit.size for edit in found) / max(total, 1)
    if shared < _MIN_SHARED and total >= _MIN_WORDS:
        verdict = Verdict.LITTLE_IN_COMMON
    else:
        verdict = Verdict.CHANGED if changes or old_running or new_running else Verdict.SAME_TEXT
    cautions = (*_cautions("old", old, old_pages), *_cautions("new", new, new_pages))
    return Comparison(old, new, verdict, changes, shared, tuple(old_running), tuple(new_running), cautions)


def _word_edits(old: list[str], new: list[str], vocabulary: set[str]) -> Iterator[Edit]:
    """Words are aligned without their hyphens, and then checked with them: "re-sign" is not "resign"."""
    stems: dict[str, int] = {}
    codes = {word: stems.setdefault(without_hyphens(word), len(stems)) for word in sorted(vocabulary)}
    i = j = 0
    end = Edit(len(old), len(old), len(new), len(new))
    for edit in [*find_edits([codes[w] for w in old], [codes[w] for w in new]), end]:
        if (left := old[i : edit.old_start]) != (right := new[j : edit.new_start]):
            for n, (x, y) in enumerate(zip(left, right, strict=True)):
                if x != y and not is_same_word(x, y):
                    yield Edit(i + n, i + n + 1, j + n, j + n + 1)
        i, j = edit.old_end, edit.new_end
        was, now = " ".join(old[edit.old_start : i]), " ".join(new[edit.new_start : j])
        if len(was) > _LONGEST_PHRASE or not is_same_word(was, now):
            yield edit


def _moved_amounts(old: Words, new: Words, edits: list[Edit]) -> Iterator[Edit]:
    """Yields the unchanged amounts that stand in another column of a PDF's table."""
    ends = [edit.old_end for edit in edits]
    for i, was in old.cells.items():
        following = bisect_right(ends, i)
        if following < len(edits) and edits[following].old_start <= i:
            continue
        j = i + (edits[following - 1].new_end - ends[following - 1] if following else 0)
        # If only one of the two differs, another cell of the row was filled, emptied or moved.
        if (now := new.cells.get(j)) and now.tabs != was.tabs and now.column != was.column:
            length = 1 if any(map(str.isdigit, old.all[i])) else 2  # a currency may stand before the digits
            yield Edit(i, i + length, j, j + length)


def _excerpt(words: Words, start: int, end: int, vocabulary: set[str], moved: bool) -> Excerpt:
    first = max(start - _CONTEXT_WORDS, 0)
    shown = display_words(words.all[first : end + _CONTEXT_WORDS], vocabulary)
    before, text, after = map(
        "".join, (shown[: start - first], shown[start - first : end - first], shown[end - first :])
    )
    if moved:
        text = "| " * words.cells[start].tabs + text
    return Excerpt(*words.pages(start, end), before, text.rstrip(), " " * text.endswith(" ") + after)


def _cautions(side: str, attachment: Attachment, pages: Sequence[Page]) -> Iterator[str]:
    if attachment.truncated:
        yield f"The {side} file's text is incomplete: what lies past the cut was not compared."
    if attachment.pages_pending:
        yield f"The {side} file has pages that are not read yet ({attachment.pages_pending:,}). Compare again later."
    elif attachment.reason and not attachment.truncated:
        yield f"The {side} file was read with a warning: read it to see what its text may lack."
    if scanned := sum(page.ocr for page in pages):
        yield f"The {side} file has pages read by OCR ({scanned:,}): a misreading can make or hide a change."
    if any(DELETED_TEXT.search(page.text) for page in pages):
        yield f"The {side} file has struck-out text, which was left out."
