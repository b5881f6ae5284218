"""Prepares the notes on what a list may lack, so that `notes.html` can link their counts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pipeline.errors import InvalidArgument, Unavailable
from pipeline.library import Library
from pipeline.library.search.coverage import SYNC_ADVICE, UNREAD_NOTE
from pipeline.model import Caller
from postroom.web.console.template_filters import url


class CountLink(NamedTuple):
    files: int
    href: str  # opens the list of exactly these files


class Notes(NamedTuple):
    sentences: list[str]
    mail_is_missing: bool
    unread: dict[str, CountLink]  # by the label of each kind of file whose text was not searched


def linked_notes(library: Library, viewer: Caller, notes: tuple[str, ...], unread: Iterable[tuple[str, str]]) -> Notes:
    sentences = [note for note in notes if not note.startswith((UNREAD_NOTE, SYNC_ADVICE))]
    return Notes(sentences, SYNC_ADVICE in notes, dict(count_links(library, viewer, unread)))


def count_links(
    library: Library, viewer: Caller, queries: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, CountLink]]:
    """Counts each named query with the code that lists it. One that has no files, or cannot be listed, is left out."""
    with suppress(InvalidArgument, Unavailable):
        for name, query in queries:
            if count := library.count(viewer, query):
                yield name, CountLink(count, url("/", q=query))
