"""The `erase` job: deletes the attachments that have a tombstone (an erasure marker). Steps may repeat or overlap.

It stores the tombstones, deletes the rows, deletes the blobs and then updates the manifests. In this order, every
object that is still in the store is listed in a manifest, so `rebuild` can finish an interrupted erasure.
"""

import time
from collections.abc import Callable, Iterator

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.blob_collector import collect_blobs
from pipeline.jobs.erasure.cascade import find_cascade
from pipeline.jobs.erasure.catalog_rows import delete_erased_rows, lock_messages
from pipeline.jobs.erasure.leftovers import recover_leftovers
from pipeline.jobs.erasure.scheduling import (
    TRUNCATE_LOG,
    VACUUM,
    WITHOUT_WIPE,
    ErasureStage,
    mark_erased,
    schedule_erase,
    schedule_vacuum,
)
from pipeline.jobs.ingestion.stored_parts import StoredMessage, load_stored_message
from pipeline.jobs.queue.claimed_job import Job
from pipeline.jobs.queue.leases import release_expired_leases
from pipeline.jobs.restore.tag_copies import save_tags
from pipeline.model import MB
from pipeline.search.index.search_index import LOCKED
from pipeline.store.catalog.database import advisory_lock
from pipeline.store.catalog.gaps import delete_gaps
from pipeline.store.catalog.schema import garbage, message, tombstone
from pipeline.store.catalog.schema import job as jobs
from pipeline.store.catalog.sqlite_cleanup import bytes_to_vacuum, truncate_wal, vacuum
from pipeline.store.catalog.tables.job_table import Kind, State
from pipeline.store.catalog.tables.pins import drop_expired_deletions

BATCH = 100  # messages
BUSY_RETRY_SECONDS = 5
PINNED_RETRY_SECONDS = 600  # the wait for blobs that an ingest is still using
REPORT_AFTER_SECONDS = 1  # a shorter wait is not reported
INDEX_WAIT_SECONDS = 60
LARGE_CATALOG_BYTES = 100 * MB  # workers vacuum a larger SQLite file once a day, not after each erasure

_OPEN_READER_NOTICE = (
    "Waiting for another program to stop reading the database, such as a backup, an sqlite3 shell or a command piped "
    "into a pager. The files are no longer listed, but their text stays in the database's files until then."
)


def erase(context: JobContext, job: Job) -> None:
    if job.subject.startswith(VACUUM):
        _vacuum_large_catalog(context, job)
    elif job.subject == TRUNCATE_LOG:
        _finish_or_repeat(job, truncate_wal(context.catalog))
    else:
        recover_leftovers(context)
        _finish_or_repeat(job, _advance_erasures(context) and (job.subject == WITHOUT_WIPE or _wipe(context)))


def _finish_or_repeat(job: Job, complete: bool) -> None:
    with job.writing() as db:
        if not drop_expired_deletions(db) or not complete or _count_garbage(db):
            job.repeat(db, PINNED_RETRY_SECONDS if complete else BUSY_RETRY_SECONDS)
        else:
            job.finish(db)


def retry_later(context: JobContext, job: Job, error: str) -> None:
    with job.writing() as db:
        job.repeat(db, PINNED_RETRY_SECONDS)


def finish_erasure(context: JobContext, job_id: str, report_wait: Callable[[str], None] = lambda _: None) -> int:
    """Does the erase job's work in this process. Returns how many blobs remain because an ingest still needs them.

    `report_wait` is called with a message for each cause of delay.
    """
    try:
        _retry_until_done(
            context, lambda: _advance_erasures(context), lambda: report_wait(_running_jobs_notice(context))
        )
    except Unavailable as error:
        raise Unavailable(
            f"The erasure is not complete. {error} "
            "Once that is put right, a running worker completes it, and so does the same command."
        ) from error
    if (size := bytes_to_vacuum(context.catalog)) > LARGE_CATALOG_BYTES:
        report_wait(f"Rewriting the database ({size // MB:,} MB), so that no erased text stays in its file.")
    vacuum(context.catalog)
    _retry_until_done(context, lambda: truncate_wal(context.catalog), lambda: report_wait(_OPEN_READER_NOTICE))
    _purge_index(context, report_wait)
    with context.catalog.write() as db:
        if not (waiting := _count_garbage(db)) and drop_expired_deletions(db):
            db.execute(jobs.delete().where(jobs.c.id == job_id))
    return waiting


def unlist_now(context: JobContext, marked: dict[str, str]) -> None:
    """Returns once no caller can find these files. The erase job that was queued with them does the rest."""
    _retry_until_done(context, lambda: _unlist(context, marked))


def _retry_until_done(
    context: JobContext, attempt: Callable[[], bool], report: Callable[[], None] | None = None
) -> None:
    """Repeats `attempt` until it returns True. Calls `report` once if that takes longer than REPORT_AFTER_SECONDS."""
    silent_until = time.monotonic() + REPORT_AFTER_SECONDS
    while not attempt():
        if report and time.monotonic() > silent_until:
            report()
            report = None
        with context.catalog.write() as db:  # there may be no worker running that would release them
            release_expired_leases(db)
        time.sleep(0.2)


def _running_jobs_notice(context: JobContext) -> str:
    kinds = (Kind.EXTRACT, Kind.OCR, Kind.EMBED, Kind.LINKED, Kind.REOPEN)
    running = sa.select(jobs.c.id).where(jobs.c.state == State.RUNNING, jobs.c.kind.in_(kinds)).order_by(jobs.c.id)
    with context.catalog.read() as db:
        ids = ", ".join(db.scalars(running))
    return (
        f"Waiting for a job that is working on one of these files. Running now: {ids or 'none'}. "
        f"The job of a killed process is given up within {context.settings.lease_seconds:g} seconds."
    )


def _count_garbage(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count(garbage.c.sha256.distinct()))) or 0


def _advance_erasures(context: JobContext) -> bool:
    """Takes every unfinished erasure as far as it can go. Returns False if a running job blocks one."""
    unlisted = [_unlist(context, batch) for batch in _batches(context, ErasureStage.MARKED)]
    if not collect_blobs(context):
        return False
    for batch in _batches(context, ErasureStage.UNLISTED):
        save_tags(context.catalog, context.store.bucket, set(batch.values()))
        _sync_manifests(context, set(batch.values()))
        with context.catalog.write() as db:
            done = tombstone.update().where(tombstone.c.attachment_id == sa.bindparam("id"))
            done = done.where(tombstone.c.stage == ErasureStage.UNLISTED).values(stage=ErasureStage.DONE)
            db.execute(done, [{"id": id} for id in sorted(batch)])
    return all(unlisted)


def _batches(context: JobContext, stage: ErasureStage) -> Iterator[dict[str, str]]:
    """Yields the tombstones at this stage, as mappings from attachment id to message id."""
    at_stage = sa.select(*tombstone.c["attachment_id", "message_id"]).where(tombstone.c.stage == stage)
    messages = at_stage.with_only_columns(tombstone.c.message_id).distinct().order_by(tombstone.c.message_id)
    last = ""
    while True:
        with context.catalog.read() as db:
            if not (ids := db.scalars(messages.where(tombstone.c.message_id > last).limit(BATCH)).all()):
                return
            batch: dict[str, str] = dict(db.execute(at_stage.where(tombstone.c.message_id.in_(ids))).all())
        yield batch
        last = ids[-1]


def _unlist(context: JobContext, batch: dict[str, str]) -> bool:
    """Deletes the files' catalog rows. Returns False if a running job is rewriting one of their messages."""
    context.store.put_tombstones(batch)
    with context.catalog.write(long=True) as db:
        advisory_lock(db, "erase")
        busy = lock_messages(db, set(batch.values()))
        free = {id: message_id for id, message_id in batch.items() if message_id not in busy}
        delete_erased_rows(db, find_cascade(db, set(free.values()), free))
        delete_gaps(db, set(free.values()))
        mark_erased(db, free, ErasureStage.UNLISTED)
    return len(free) == len(batch)


def _sync_manifests(context: JobContext, ids: set[str]) -> None:
    """Rewrites or deletes the manifests, and repeats if the catalog changed meanwhile. See `sync_manifest`."""
    written: dict[str, StoredMessage] | None = None
    while True:
        with context.catalog.read() as db:
            remaining = db.scalars(sa.select(message.c.id).where(message.c.id.in_(ids))).all()
            stored = {id: load_stored_message(db, id) for id in remaining}
        if stored == written:
            return
        context.store.put_manifests((each.message, each.parts.values(), each.ingested_at) for each in stored.values())
        context.store.delete_manifests(ids - stored.keys())
        written = stored


def _purge_index(context: JobContext, report_wait: Callable[[str], None]) -> None:
    deadline = time.monotonic() + INDEX_WAIT_SECONDS

    def attempt() -> bool:
        if not (purged := context.index.purge(seconds=1)) and time.monotonic() > deadline:
            raise Unavailable(LOCKED)
        return purged

    try:
        _retry_until_done(context, attempt, lambda: report_wait("Waiting for a process that writes to the index."))
    except Unavailable as error:
        raise Unavailable(
            f"The files are erased, but their words are still in the search index. {error} "
            "A running worker then removes them, and so does `postroom reindex`."
        ) from error


def _wipe(context: JobContext) -> bool:
    """Removes erased text from the database's files and the index. Returns False if another process blocks that."""
    return all([_wipe_database(context), context.index.purge(seconds=BUSY_RETRY_SECONDS)])


def _wipe_database(context: JobContext) -> bool:
    if not truncate_wal(context.catalog):  # before VACUUM, or each retry would grow the WAL
        return False
    if bytes_to_vacuum(context.catalog) > LARGE_CATALOG_BYTES:
        with context.catalog.write() as db:
            schedule_vacuum(db)
        return True
    vacuum(context.catalog)
    return truncate_wal(context.catalog)


def _vacuum_large_catalog(context: JobContext, job: Job) -> None:
    """VACUUM blocks lease renewal, so the job is deleted even if its lease expired. Otherwise it would never end."""
    vacuum(context.catalog)
    with context.catalog.write() as db:
        db.execute(jobs.delete().where(jobs.c.id == job.id))
        schedule_erase(db, 0, TRUNCATE_LOG)
