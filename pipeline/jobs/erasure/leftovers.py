"""Recovers or deletes the objects that a killed import or ingest left in the store.

They are found by their pins: the rows that an ingest adds before it stores bytes, and deletes once it is recorded.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from pipeline.errors import NotFound, NotSupported
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.scheduling import WITHOUT_WIPE, add_garbage, mark_erased, schedule_erase
from pipeline.jobs.ingestion.messages import UnpackedMessage, already_seen, record_messages
from pipeline.model import Origin, now
from pipeline.store.catalog.database import advisory_lock, where_in
from pipeline.store.catalog.schema import message, pin, seen, tombstone
from pipeline.store.catalog.tables.job_table import Lane
from pipeline.store.catalog.tables.mailboxes import ensure_mailbox
from pipeline.store.catalog.tables.pins import ABANDONED_AFTER, drop_unless_renewed
from pipeline.store.objects.recovery import DamagedObject, Manifest, Recovery

log = logging.getLogger(__name__)

_IS_SEEN = sa.exists().where(seen.c.message_id == pin.c.message_id)


def recover_leftovers(context: JobContext) -> None:
    """Records each interrupted message that has a manifest, and lists bytes that are in no manifest as garbage."""
    if abandoned := _abandoned_pins(context):
        with _recovering(context, abandoned):
            pass


@contextmanager
def preview_recovery(context: JobContext) -> Iterator[sa.Connection]:
    """Yields the catalog as `recover_leftovers` would leave it. Nothing is committed, so no event is raised."""
    abandoned = _abandoned_pins(context)
    with _recovering(context, abandoned) if abandoned else context.catalog.read() as db:
        yield db
        db.rollback()


def count_unrecorded(context: JobContext) -> int:
    """Counts the messages that are being stored, or whose storing was interrupted."""
    with context.catalog.read() as db:
        return db.scalar(sa.select(sa.func.count(pin.c.message_id.distinct())).where(~_IS_SEEN)) or 0


def _abandoned_pins(context: JobContext) -> list[sa.Row[Any]]:
    """A process has a spool folder from before it adds pins until it has stored the manifest.

    So if the spool is empty after the pins were read, no process is still storing their messages. This is true only
    if the catalog is in the home folder, because all processes then share one spool.
    """
    with context.catalog.read() as db:
        pins = db.execute(sa.select(pin, _IS_SEEN.label("is_seen"))).all()
    context.spool.clear_abandoned()
    none_in_progress = context.settings.database_url is None and context.spool.is_empty()
    # A seen message's pins may still be in use: a job that adds parts writes their rows after leaving the spool.
    return [each for each in pins if each.at < now() - ABANDONED_AFTER or (none_in_progress and not each.is_seen)]


@contextmanager
def _recovering(context: JobContext, pins: Sequence[sa.Row[Any]]) -> Iterator[sa.Connection]:
    """Yields the transaction that holds the changes, before it commits."""
    recovery, ids = Recovery(context.store.bucket), {each.message_id for each in pins}
    with context.catalog.read() as db:
        erased = dict(where_in(db, sa.select(*tombstone.c["attachment_id", "message_id"]), tombstone.c.message_id, ids))
        unseen = ids - already_seen(db, ids)
    # The interrupted ingest may have put erased files back in a manifest. Marking them again gets it rewritten.
    stale = set(erased.values())
    manifests = {id: _read_manifest(recovery, id) for id in ids - stale if recovery.has_manifest(id)}
    orphans = _absent_from({each.sha256 for each in pins}, manifests.values())
    if orphans:
        others = _unrecorded_manifests(context, recovery) - ids
        orphans = _absent_from(orphans, (_read_manifest(recovery, id) for id in others))
    arrivals = [
        UnpackedMessage(found.message, found.attachments, found.ingested_at)
        for id, found in manifests.items()
        if found and id in unseen and found.message.origin != Origin.UPLOAD  # `expire_uploads` erases failed uploads
    ]
    with context.catalog.write() as db:
        advisory_lock(db, "erase")
        for name in sorted({each.message.mailbox for each in arrivals}):
            ensure_mailbox(db, name)  # it may have been removed while the message was unrecorded
        record_messages(db, arrivals, Lane.BACKFILL_TEXT)
        drop_unless_renewed(db, pins)
        mark_erased(db, erased)
        add_garbage(db, {(sha256, sha256) for sha256 in orphans})  # these blobs have no row, and so no id
        if erased or orphans:
            schedule_erase(db, 0, WITHOUT_WIPE)
        yield db


def _read_manifest(recovery: Recovery, id: str) -> Manifest | None:
    try:
        return recovery.manifest(id)
    except (DamagedObject, NotFound, NotSupported) as error:
        log.warning("%s The files of an interrupted import stay in the store, since it may name them.", error)
        return None


def _absent_from(hashes: set[str], manifests: Iterable[Manifest | None]) -> set[str]:
    """Returns no hash if a manifest is unreadable (None), because that manifest may list any of them."""
    for found in manifests:
        hashes = hashes - {part.sha256 for part in found.attachments} if found else set()
        if not hashes:
            break
    return hashes


def _unrecorded_manifests(context: JobContext, recovery: Recovery) -> set[str]:
    """Returns the ids of messages with a manifest but no row. After a catalog is lost, that is every message."""
    ids = set(recovery.message_ids())
    with context.catalog.read() as db:
        return ids - {row.id for row in where_in(db, sa.select(message.c.id), message.c.id, ids)}
