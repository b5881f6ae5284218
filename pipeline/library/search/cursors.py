"""Pagination cursors for listings and searches. Mail that arrives after the first page is left out of later ones."""

import hashlib
import re

import sqlalchemy as sa

from pipeline.errors import InvalidArgument
from pipeline.model import Attachment, Caller
from pipeline.search.matching.sql import Condition
from pipeline.search.query.tree import AllOf, Node, Range
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema.columns import EPOCH, MICROSECOND
from pipeline.store.catalog.tables.records import visible_to


def listing_cursor(last: Attachment, query: str) -> str:
    return _encode("l", (last.message.received_at - EPOCH) // MICROSECOND, last.id, query)


def older_than(cursor: str | None, query: str) -> Condition:
    """Returns the condition for the attachments that come after a listing cursor, in newest-first order."""
    if not cursor:
        return sa.true()
    received, id = _decode("l", "-?[0-9]{1,18}", cursor, query)
    return sa.tuple_(attachment.c.received_at, attachment.c.id) < sa.tuple_(sa.literal(received, sa.BigInteger), id)


def search_cursor(db: sa.Connection, known: Condition, count: int, query: str) -> str:
    """Marks the newest attachment by its id, because its row key would reveal how much mail other callers get."""
    newest = sa.select(attachment.c.id).where(known).order_by(attachment.c.key.desc()).limit(1)
    return _encode("s", count, db.execute(newest).scalar_one(), query)


def previous_search_cursor(cursor: str | None, limit: int, query: str) -> str | None:
    """Returns None if the page before this cursor's page is the first one, or if there is none."""
    if not cursor:
        return None
    count, id = _decode("s", "[0-9]{1,9}", cursor, query)
    return _encode("s", count - limit, id, query) if count > limit else None


def parse_search_cursor(db: sa.Connection, caller: Caller, cursor: str | None, query: str) -> tuple[int, Node]:
    """Returns how many hits to skip, and a node for the attachments that existed at the first page."""
    if not cursor:
        return 0, AllOf(())
    count, id = _decode("s", "[0-9]{1,9}", cursor, query)
    newest = db.scalar(sa.select(attachment.c.key).where(attachment.c.id == id, visible_to(caller)))
    if newest is None:
        raise InvalidArgument("Files were erased since this cursor was given. Search again without it.")
    return count, Range("key", below=newest + 1)


def _encode(kind: str, number: int, id: str, query: str) -> str:
    return f"{number}-{id.removeprefix('att_')}-{_fingerprint(kind, query)}"


def _decode(kind: str, number: str, cursor: str, query: str) -> tuple[int, str]:
    if not (given := re.fullmatch(rf"({number})-([a-z2-7]{{20}})-{_fingerprint(kind, query)}", cursor)):
        raise InvalidArgument("This cursor does not belong to this query. Repeat the query exactly, or leave it out.")
    return int(given[1]), f"att_{given[2]}"


def _fingerprint(kind: str, query: str) -> str:
    return hashlib.sha256(f"{kind} {query}".encode(errors="surrogatepass")).hexdigest()[:8]
