"""Retries failed jobs and failed attachments."""

from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import Forbidden, NotFound
from pipeline.jobs.erasure.catalog_rows import wait_for_erasures
from pipeline.jobs.queue.inline_runner import finish_works
from pipeline.jobs.queue.worker import Worker
from pipeline.jobs.tasks.reopen import NOT_FULLY_UNPACKED
from pipeline.library.lookup import find_attachment_row
from pipeline.model import OPERATOR, Caller, Scope, Status
from pipeline.store.catalog.database import Catalog, database_now
from pipeline.store.catalog.schema import attachment, blob, job, mailbox, message
from pipeline.store.catalog.tables.audit import record_audit
from pipeline.store.catalog.tables.job_table import Kind, Lane, State, Work, enqueue, job_id
from pipeline.store.catalog.tables.records import could_be_id

_FILE_FAILED = attachment.c.status == Status.FAILED


@dataclass(frozen=True)
class _Choice:
    """The jobs and the attachments to try again, if they have failed."""

    jobs: sa.ColumnElement[bool]
    files: sa.ColumnElement[bool]


@dataclass(frozen=True)
class RetryResult:
    jobs: int  # failed jobs that were queued again for the workers
    files: int  # failed attachments that were extracted again
    still_failed: int


@dataclass(frozen=True)
class Requeued:
    jobs: int
    files: int


class Retries:
    """Queues failed work for the running workers, on behalf of an admin of all mailboxes."""

    def __init__(self, catalog: Catalog, guard: Guard, wake_workers: Callable[[], None]) -> None:
        self._catalog = catalog
        self._guard = guard
        self._wake_workers = wake_workers

    def retry_mailbox(self, caller: Caller, name: str | None) -> Requeued:
        """Queues the failed jobs and files of one mailbox, or of all if `name` is None."""
        return self._retry(caller, name or "*", lambda db: _of_mailbox(name and _find_mailbox(db, name)))

    def retry_job(self, caller: Caller, id: str) -> Requeued:
        return self._retry(caller, id, lambda _: _Choice(job.c.id == id if could_be_id(id) else sa.false(), sa.false()))

    def retry_file(self, caller: Caller, id: str) -> Requeued:
        def choose(db: sa.Connection) -> _Choice:
            reopening = job_id(Kind.REOPEN, find_attachment_row(db, caller, id).message_id)
            return _Choice(job.c.id == reopening, attachment.c.id == id)

        return self._retry(caller, id, choose)

    def _retry(self, caller: Caller, subject: str, choose: Callable[[sa.Connection], _Choice]) -> Requeued:
        with self._guard.authorize(caller, WriteRequest("retry", subject, Scope.ADMIN)) as permit:
            if not caller.is_global_admin:
                raise Forbidden("Only the operator, or an admin of all mailboxes, can try failed work again.")
            with self._catalog.write(long=True) as db:
                requeued, _ = _requeue(db, choose(db))
            permit.result.update(vars(requeued))
        self._wake_workers()
        return requeued


def retry(worker: Worker, name: str | None) -> RetryResult:
    """Retries one mailbox, or all if `name` is None. Files are extracted in this process, so no worker is needed."""
    catalog = worker.context.catalog
    with catalog.write(long=True) as db:
        name = None if name is None else _find_mailbox(db, name)
        choice = _of_mailbox(name)
        requeued, works = _requeue(db, choice)
        record_audit(db, OPERATOR, "retry", name or "*", **vars(requeued))
    finish_works(worker, works)
    with catalog.read() as db:
        return RetryResult(requeued.jobs, requeued.files, _count_failed_files(db, choice))


def _find_mailbox(db: sa.Connection, typed: str) -> str:
    names = {name.lower(): name for name in db.scalars(sa.select(mailbox.c.name))}
    if typed.strip().lower() not in names:
        raise NotFound(f"There is no mailbox {typed!r}. `postroom status` lists them.")
    return str(names[typed.strip().lower()])


def _of_mailbox(name: str | None) -> _Choice:
    if not name:
        return _Choice(sa.true(), sa.true())
    reopenings = sa.select(job_id(Kind.REOPEN, "") + message.c.id).where(message.c.mailbox == name)
    return _Choice((job.c.mailbox == name) | job.c.id.in_(reopenings), attachment.c.mailbox == name)


def _requeue(db: sa.Connection, choice: _Choice) -> tuple[Requeued, list[Work]]:
    """Also returns the jobs that it queued for the failed files."""
    works = _jobs_for_failed_files(db, _FILE_FAILED & choice.files)
    wait_for_erasures(db, works)
    failed = job.update().where(job.c.state == State.FAILED, choice.jobs)
    jobs = db.execute(failed.values(state=State.WAITING, due=database_now(db), attempts=0, delays=0, error=None))
    enqueue(db, Lane.BACKFILL_TEXT, works)
    return Requeued(jobs.rowcount, _count_failed_files(db, choice)), works


def _count_failed_files(db: sa.Connection, choice: _Choice) -> int:
    return db.scalar(sa.select(sa.func.count()).where(_FILE_FAILED, choice.files)) or 0


def _jobs_for_failed_files(db: sa.Connection, failed: sa.ColumnElement[bool]) -> list[Work]:
    """A file that failed in its reader is extracted again. If unpacking failed, its message is unpacked again."""
    failed_in_reader = sa.select(blob.c.id).join(attachment).where(failed, attachment.c.digest.is_not(None))
    not_unpacked = sa.select(attachment.c.message_id).where(failed, NOT_FULLY_UNPACKED)
    return [
        *(Work(Kind.EXTRACT, id, {"again": True}) for id in db.scalars(failed_in_reader.distinct())),
        *(Work(Kind.REOPEN, id) for id in db.scalars(not_unpacked.distinct())),
    ]
