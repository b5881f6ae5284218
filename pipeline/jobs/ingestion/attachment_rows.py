"""Writes the attachment and blob rows of stored parts, and queues the jobs that give them their final status."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from pipeline.extract.readers import charset_for, reader_type
from pipeline.jobs.erasure.scheduling import add_garbage
from pipeline.jobs.ingestion.settle import settle
from pipeline.model import Json, Message, Status
from pipeline.store.catalog.database import upsert, where_in
from pipeline.store.catalog.invoices.rows import delete_invoices
from pipeline.store.catalog.schema import attachment, blob
from pipeline.store.catalog.tables.events import raise_events
from pipeline.store.catalog.tables.index_log import log_changes
from pipeline.store.catalog.tables.job_table import Kind, Lane, Work, enqueue
from pipeline.store.catalog.tables.pins import Pin, release_pins
from pipeline.store.objects.content import attachment_id, blob_id
from pipeline.unpack.parts import Part

_NOT_EXTRACTED = {"pages": None, "pages_pending": 0, "truncated": False, "digest": None}
# A change of only these columns gives no new revision and no event.
DESCRIPTIVE_COLUMNS = (
    "filename",
    "original_filename",
    "folder",
    "forwarded_from",
    "forwarded_address",
    "unpack_version",
)
PART_COLUMNS = (*DESCRIPTIVE_COLUMNS, "media_type", "size", "sha256", "inline", "decoration", "url")


def record_parts(
    db: sa.Connection, parts: Sequence[tuple[Message, Part]], lane: Lane, revisions: Mapping[str, int]
) -> None:
    """`revisions` maps the id of each attachment that exists already to its revision. Its row is updated."""
    blobs = _lock_blobs(db, [part for _, part in parts])
    rows = [_attachment_row(*pair, row.key if row else None) for pair, row in zip(parts, blobs, strict=True)]
    _list_replaced_blobs(db, [row for row in rows if row["id"] in revisions])
    delete_invoices(db, [row["id"] for row in rows if row["id"] in revisions])
    new = []
    for row in rows:
        if row["id"] in revisions:
            row["revision"] += revisions[row["id"]]
            db.execute(attachment.update().where(attachment.c.id == row["id"]), row)
        else:
            new.append(row)
    if new:
        db.execute(attachment.insert().returning(attachment.c.key), new)  # with RETURNING, it is one statement
    log_changes(db, [row["id"] for row in rows])
    release_pins(db, pins_for(parts))
    raise_events(db, [row for row in rows if row["status"] != Status.PENDING])

    links = [row["id"] for row, (_, part) in zip(rows, parts, strict=True) if is_unfetched_link(part)]
    enqueue(db, Lane.LINKED if lane == Lane.TEXT else Lane.BACKFILL_LINKED, [Work(Kind.LINKED, id) for id in links])

    awaited = {
        row.id: row for (_, part), row in zip(parts, blobs, strict=True) if row and part.status == Status.PENDING
    }
    enqueue(db, lane, [Work(Kind.EXTRACT, id) for id, row in awaited.items() if row.reader_version is None])
    settle(db, *(row for row in awaited.values() if row.reader_version is not None))


def is_unfetched_link(part: Part) -> bool:
    return part.status == Status.PENDING and part.sha256 is None and part.url is not None


def pins_for(parts: Iterable[tuple[Message, Part]]) -> set[Pin]:
    return {(message.id, part.sha256) for message, part in parts if part.sha256 and part.file}


def blobs_of(parts: Iterable[Part]) -> set[tuple[str, str]]:
    """Returns (id, SHA-256) for each blob."""
    return {(row["id"], row["sha256"]) for row in map(_blob_row, parts) if row}


def update_descriptions(db: sa.Connection, message_id: str, parts: Iterable[Part]) -> None:
    """Writes the DESCRIPTIVE_COLUMNS of parts that are recorded already."""
    by_id = {attachment_id(message_id, part.path): part for part in parts}
    for id, part in by_id.items():
        values = {name: getattr(part, name) for name in DESCRIPTIVE_COLUMNS}
        db.execute(attachment.update().where(attachment.c.id == id), values)
    log_changes(db, list(by_id))


def _list_replaced_blobs(db: sa.Connection, rows: Sequence[Json]) -> None:
    """Lists the blobs that these rows stop referring to as garbage, which the next erasure collects."""
    new_keys = {row["id"]: row["blob_key"] for row in rows}
    current = sa.select(attachment.c.id.label("attachment"), *blob.c["key", "id", "sha256"]).join_from(attachment, blob)
    old = where_in(db, current, attachment.c.id, new_keys)
    add_garbage(db, {(row.id, row.sha256) for row in old if row.key != new_keys[row.attachment]})


def _blob_row(part: Part) -> Json | None:
    if part.sha256 is None:
        return None
    charset = charset_for(part.media_type, part.charset)
    media_type = reader_type(part.media_type, part.path)
    id = blob_id(part.sha256, media_type, charset, part.unlocked)
    identity = {"id": id, "media_type": media_type, "charset": charset, "unlocked": part.unlocked}
    return {"sha256": part.sha256, "size": part.size, "status": Status.PENDING, **identity, **_NOT_EXTRACTED}


def _lock_blobs(db: sa.Connection, parts: Sequence[Part]) -> list[sa.Row[Any] | None]:
    """Creates and locks each part's blob row. Rows are locked in id order, so that two ingests cannot deadlock."""
    rows = [_blob_row(part) for part in parts]
    distinct = dict(sorted({row["id"]: row for row in rows if row}.items()))
    if distinct:
        db.execute(upsert(db, blob).on_conflict_do_nothing(), list(distinct.values()))
    locking = sa.select(blob).order_by(blob.c.id).with_for_update()
    locked = {row.id: row for row in where_in(db, locking, blob.c.id, distinct)}
    return [locked[row["id"]] if row else None for row in rows]


def _attachment_row(message: Message, part: Part, blob_row_key: int | None) -> Json:
    return {
        "id": attachment_id(message.id, part.path),
        "message_id": message.id,
        "part": part.path,
        "parent_id": part.parent and attachment_id(message.id, part.parent),
        "blob_key": blob_row_key,
        "mailbox": message.mailbox,
        "received_at": message.received_at,
        "origin": message.origin,
        "revision": 1,
        "status": part.status,
        "reason": part.reason,
        "gap": part.reason if part.status == Status.PENDING else None,
        **_NOT_EXTRACTED,
        **{name: getattr(part, name) for name in PART_COLUMNS},
    }
