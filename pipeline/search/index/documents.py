"""Builds what is searchable about an attachment. The engines index it, and rules match it without an index."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any

import sqlalchemy as sa

from pipeline.model import BODY_PATHS
from pipeline.search.analysis.analyzer import analyze_all
from pipeline.store.catalog.database import where_in
from pipeline.store.catalog.schema import PAGES_PER_BLOB, attachment, page
from pipeline.store.catalog.schema.columns import EPOCH, MICROSECOND
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX
from pipeline.store.catalog.tables.records import RECORDS, page_row_key
from pipeline.text.tracked_changes import current_text, deleted_text

FORMAT = 2  # increase it when the same attachment would give a different document; indexes are then made again
_ENVELOPE_FIELDS = ("filename", "subject", "from", "forwarded", "to", "note")
TEXT_FIELDS = (*_ENVELOPE_FIELDS, "pages")
PAGE_BREAK = " | "  # no query has this term, so a phrase cannot run from one page into the next
GROUP_PAGES = 100  # about this many pages are analyzed at a time

Text = tuple[str, ...]  # the parts of a page or field
Analyzer = Callable[[Sequence[Text]], list[str]]  # `analyze_all`, in this process or another

_PAGES = (
    sa.select(*page.c["key", "text", "title"])
    .where(page.c.key.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(page.c.key)
)


@dataclass(frozen=True)
class Document:
    id: str
    content: str  # equal for copies of one file: the SHA-256, or the id if there are no bytes
    texts: Mapping[str, str]  # each text field's terms, with one space between them and at both ends
    keywords: frozenset[tuple[str, str]]  # (name, value), for `Keyword`
    numbers: Mapping[str, int]  # for `Range`


def load_documents(db: sa.Connection, ids: Sequence[str], analyzer: Analyzer = analyze_all) -> Iterator[Document]:
    """Leaves out the attachments that no longer exist. The text of a blob is analyzed once for all its copies."""
    rows = sorted(where_in(db, RECORDS, attachment.c.id, ids), key=lambda row: row.blob_key or 0)
    for group in _groups(db, rows):
        texts = [text for pages, copies in group for text in (*pages, *chain(*map(_envelope, copies)))]
        terms = iter(analyzer(texts))
        for pages, copies in group:
            page_terms = _joined(islice(terms, len(pages)))
            for row in copies:
                fields = {name: f" {next(terms)} " for name in _ENVELOPE_FIELDS} | {"pages": page_terms}
                numbers = {"key": row.key, "size": row.size, "received_at": (row.received_at - EPOCH) // MICROSECOND}
                yield Document(row.id, row.sha256 or row.id, fields, frozenset(_keywords(row)), numbers)


def blob_terms(db: sa.Connection, blob_key: int) -> str:
    """Returns the terms of all pages. After a split at PAGE_BREAK, page 1 has the index 0."""
    return _joined(analyze_all(_page_texts(db, blob_key)))


def _groups(db: sa.Connection, rows: Sequence[sa.Row[Any]]) -> Iterator[list[tuple[list[Text], list[sa.Row[Any]]]]]:
    """Yields as many blobs as one call of the analyzer gets. Each comes as its pages and its attachments."""
    group, size = [], 0
    for blob_key, copies in groupby(rows, key=lambda row: row.blob_key):
        pages = [] if blob_key is None else _page_texts(db, blob_key)
        group.append((pages, list(copies)))
        size += len(pages) or 1
        if size >= GROUP_PAGES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _page_texts(db: sa.Connection, blob_key: int) -> list[Text]:
    """Deleted text comes after the current text, so that a phrase matches the sentence as it reads now."""
    pages: list[Text] = []
    with db.execute(_PAGES, {"first": page_row_key(blob_key, 1), "last": page_row_key(blob_key + 1, 0)}) as rows:
        for key, text, title in rows:
            pages += [()] * (key % PAGES_PER_BLOB - 1 - len(pages))
            pages.append((current_text(text), deleted_text(text), title if title and title not in text else ""))
    return pages


def _envelope(row: sa.Row[Any]) -> list[Text]:
    note = "" if row.part in BODY_PATHS else row.m_note  # a body's pages have it, without the quoted history
    fields = {
        "filename": row.filename,
        "subject": row.m_subject or "",
        "from": row.m_sender or "",
        "forwarded": row.forwarded_from or "",
        "to": ", ".join((*row.m_to, *row.m_recipient_addresses.split())),
        "note": "\n".join(filter(None, (note, row.folder))),  # not in "filename", which `filename:` matches
    }
    return [(fields[name],) for name in _ENVELOPE_FIELDS]


def _joined(pages: Iterable[str]) -> str:
    return f" {PAGE_BREAK.join(pages)} "


def content_number(content: str) -> int:
    """Hashes `Document.content` to 48 bits, which a float also holds exactly."""
    return int.from_bytes(hashlib.sha256(content.encode()).digest()[:6])


def _keywords(row: sa.Row[Any]) -> Iterator[tuple[str, str]]:
    """Each name that an operator uses also has an SQL condition in `pipeline/search/matching/sql.py`."""
    yield from {
        "id": row.id,
        "content": str(content_number(row.sha256 or row.id)),
        "message": row.message_id,
        "exact_mailbox": row.mailbox,
        "mailbox": row.mailbox.lower(),
        "media_type": row.media_type,
        "media_family": row.media_type.partition("/")[0],
        "status": row.status,
        "auth": row.m_sender_auth,
        "direction": row.m_direction,
    }.items()
    if row.part in BODY_PATHS:
        yield "is", "body"
    if row.decoration:
        yield "is", "decoration"
    if row.mailbox.startswith(UPLOADS_PREFIX):
        yield "is", "upload"
    filename = row.filename.encode().lower().decode()  # changes only ASCII letters, as `lower` in the catalog does
    yield from (("extension", ending) for ending in _endings(filename, "."))
    people = {"from": row.m_sender_address, "forwarded": row.forwarded_address, "to": row.m_recipient_addresses}
    for field, lines in people.items():
        yield from address_keywords(field, lines)


def address_keywords(field: str, lines: str | None) -> Iterator[tuple[str, str]]:
    for address in filter(None, (lines or "").lower().split("\n")):
        yield f"{field}_address", address
        yield from ((f"{field}_address", address.removesuffix(ending)) for ending in _endings(address, "@"))
        yield from ((f"{field}_domain", ending) for ending in _endings(address, "@."))


def _endings(text: str, separators: str) -> Iterator[str]:
    return (text[at + 1 :] for at, character in enumerate(text) if character in separators)
