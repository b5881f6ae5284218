"""Finds the files that could be versions of an attachment, by their name and their thread. It reads no text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.library.results import RelatedFile
from pipeline.library.versions.names import VERSION_WORDS, is_distinctive, read_name
from pipeline.model import Attachment, Caller, SenderAuth
from pipeline.search.analysis.analyzer import patterns
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.strict import visible_node
from pipeline.search.query.tree import AllOf, AnyOf, Keyword, Node, Not, Range, Words
from pipeline.search.threads import linked_threads
from pipeline.store.catalog.schema import attachment, message
from pipeline.store.catalog.schema.columns import EPOCH, MICROSECOND
from pipeline.store.catalog.tables.records import visible_to

MAX_CANDIDATES = 200  # the newest files that are considered, both by name and by thread
MAX_NAMES_COMPARED = 2_000  # without the index
_VALUES_PER_STATEMENT = 10_000

RELATED_FILES = sa.select(
    *attachment.c["id", "filename", "mailbox", "received_at", "sha256", "media_type", "message_id"],
    *message.c["sender_address", "sender_auth", "thread_id"],
).join_from(attachment, message)
VALUES: sa.BindParameter[Any] = sa.bindparam("values", expanding=True)

_PROSE_EXTENSIONS = (".pdf", ".docx", ".doc", ".odt", ".rtf")  # a draft and its signed version often differ in format


class Row(NamedTuple):
    """A row of `_visible_files`. Its fields are read for every hit, and those of a `sa.Row` are much slower to read."""

    id: str
    filename: str
    mailbox: str
    received_at: datetime
    sha256: str | None
    media_type: str
    message_id: str
    sender_address: str | None
    sender_auth: SenderAuth
    thread_id: str
    size: int


class Candidate(NamedTuple):
    row: Row
    same_name: bool
    in_thread: bool


def to_related_file(row: Row | sa.Row[Any]) -> RelatedFile:
    return RelatedFile(row.id, row.filename, row.mailbox, row.received_at, row.sender_address, row.sender_auth)


def find_candidates(
    db: sa.Connection,
    index: SearchIndex | None,
    caller: Caller,
    files: Sequence[Attachment],
    since: Mapping[str, datetime],
) -> dict[str, list[Candidate]]:
    """Maps each file's id to its candidates, newest first. Each content is there once, with its earliest attachment.

    With `since`, which has the time when each file first arrived, files that cannot be later ones are left out.
    """
    threads = _files_by_thread(db, caller, files)
    named = defaultdict(list)
    ids = _ids_by_name(index, caller, files, since) if index else _ids_by_name_in_catalog(db, caller, files, since)
    for row in map(Row._make, rows_for(db, _files_by_id(caller), ids)):
        named[read_name(row.filename).key].append(row)
    return {
        found.id: _choose(
            found, since.get(found.id), threads[found.message.thread_id], named[read_name(found.filename).key]
        )
        for found in files
    }


def _choose(found: Attachment, since: datetime | None, thread: Sequence[Row], named: Sequence[Row]) -> list[Candidate]:
    name, in_thread = read_name(found.filename), {row.id for row in thread}
    # A file that is named like another attachment of the same message is a version of that one, not of `found`.
    siblings = {read_name(row.filename).key for row in thread if row.message_id == found.message.id}
    is_prose = found.filename.lower().endswith(_PROSE_EXTENSIONS)
    chosen: dict[str, Candidate] = {}
    for row in _newest_first([*thread, *(row for row in named if row.id not in in_thread)]):
        other = read_name(row.filename)
        same_name = other.key == name.key
        same_type = row.media_type == found.media_type or (
            is_prose and row.filename.lower().endswith(_PROSE_EXTENSIONS)
        )
        if (
            row.sha256 is None
            or row.sha256 == found.sha256
            or not same_type
            or (not same_name and other.key in siblings)
        ):
            continue
        if since and row.received_at <= since:
            marks_may_tell = name.is_marked or (other.is_marked and row.received_at == since)
            if not (same_name and marks_may_tell):
                continue
        if row.id in in_thread or is_distinctive(name.key) or _common_name_tells(found, row):
            copy = chosen.pop(row.sha256, None)
            chosen[row.sha256] = (
                copy
                if copy and copy.same_name and not same_name
                else Candidate(row, same_name, row.id in in_thread or bool(copy and copy.in_thread))
            )
    return list(chosen.values())


def _common_name_tells(found: Attachment, row: Row) -> bool:
    """Outside the thread, a name such as "contract" needs a version mark, or a number and the same sender."""
    name, other, sender = read_name(found.filename), read_name(row.filename), found.message.envelope.sender_address
    if sender and row.sender_address == sender:
        return bool(name.key) and (name.is_numbered or name.is_marked or other.is_marked)
    return bool(name.key) and (other.declares_version or other.stage > 0)


# Building these statements takes ten times as long as running them.
@lru_cache(maxsize=64)
def _files_by_id(caller: Caller) -> sa.Select[Any]:
    return _visible_files(caller).where(attachment.c.id.in_(VALUES))


@lru_cache(maxsize=64)
def _files_in_threads(caller: Caller) -> sa.Select[Any]:
    place = sa.func.row_number().over(
        partition_by=message.c.thread_id, order_by=(attachment.c.received_at.desc(), attachment.c.id)
    )
    files = _visible_files(caller).add_columns(place.label("place")).where(message.c.thread_id.in_(VALUES)).subquery()
    return sa.select(*files.c[Row._fields]).where(files.c.place <= MAX_CANDIDATES)


def _visible_files(caller: Caller) -> sa.Select[Any]:
    visible = visible_to(caller, attachment.c.mailbox + "")  # "" stops the planner from choosing the mailbox index
    return RELATED_FILES.add_columns(attachment.c.size).where(~attachment.c.decoration, visible)


def rows_for(db: sa.Connection, statement: sa.Select[Any], values: Iterable[str]) -> list[sa.Row[Any]]:
    listed = sorted(values)
    chunks = (listed[at : at + _VALUES_PER_STATEMENT] for at in range(0, len(listed), _VALUES_PER_STATEMENT))
    return [row for chunk in chunks for row in db.execute(statement, {"values": chunk}).all()]


def _newest_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=attrgetter("received_at", "id"), reverse=True)


def _files_by_thread(db: sa.Connection, caller: Caller, files: Sequence[Attachment]) -> dict[str, list[Row]]:
    linked = linked_threads(db, caller, [found.message for found in files])
    threads = list({id(ids): ids for ids in linked.values()}.values())  # files of one thread share one set
    by_thread_id = defaultdict(list)
    for row in map(Row._make, rows_for(db, _files_in_threads(caller), set().union(*threads))):
        by_thread_id[row.thread_id].append(row)
    found: dict[str, list[Row]] = {}
    for ids in threads:
        newest = _newest_first(row for each in ids for row in by_thread_id.get(each, ()))[:MAX_CANDIDATES]
        found |= dict.fromkeys(ids & linked.keys(), newest)
    return found


def _ids_by_name(
    index: SearchIndex, caller: Caller, files: Sequence[Attachment], since: Mapping[str, datetime]
) -> set[str]:
    """Asks the index as it is now. If it lags or cannot be used, fewer versions are found."""
    nodes = tuple(dict.fromkeys(filter(None, (_name_node(found, since.get(found.id)) for found in files))))
    scope = (visible_node(caller), Not(Keyword("is", ("decoration",))))

    def newest(node: Node) -> list[str]:
        return [match.id for match in index.engine.top(AllOf((*scope, node)), (), MAX_CANDIDATES)]

    with suppress(Unavailable):
        ids = newest(AnyOf(nodes)) if nodes else []
        if len(ids) < MAX_CANDIDATES or len(nodes) == 1:
            return set(ids)
        return {id for node in nodes for id in newest(node)}  # one frequent name must not displace the others
    return set()


def _ids_by_name_in_catalog(
    db: sa.Connection, caller: Caller, files: Sequence[Attachment], since: Mapping[str, datetime]
) -> set[str]:
    """Needs no index, but reads the names of all later files."""
    stems = {read_name(found.filename).key for found in files} - {""}
    # SQLite's lower() knows only ASCII.
    pieces = {max(re.findall("[a-z0-9]*", stem), key=len) for stem in stems}
    similar = sa.or_(sa.false(), *(sa.func.lower(attachment.c.filename).contains(piece) for piece in sorted(pieces)))
    later = sa.select(*attachment.c["id", "filename"]).where(
        attachment.c.received_at > min(since.values()), similar, visible_to(caller, attachment.c.mailbox + "")
    )
    rows = db.execute(later.order_by(attachment.c.received_at.desc()).limit(MAX_NAMES_COMPARED))
    return {id for id, filename in rows if read_name(filename).key in stems}


def _name_node(found: Attachment, since: datetime | None) -> Node | None:
    name, sender = read_name(found.filename), found.message.envelope.sender_address
    if not (words := patterns(name.key)):
        return None
    parts: list[Node] = [Words(words, ("filename",))]
    if not is_distinctive(name.key):
        hints: list[Node] = [Words(VERSION_WORDS, ("filename",))]
        if sender and (name.is_numbered or name.is_marked):
            hints.append(Keyword("from_address", (sender.lower(),)))
        parts.append(AnyOf(tuple(hints)))
    if since and not name.is_marked:  # v2 may have arrived before v1
        parts.append(Range("received_at", at_least=(since - EPOCH) // MICROSECOND + 1))
    return AllOf(tuple(parts))
