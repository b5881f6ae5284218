"""Counts recently received attachments and unfinished work, for the console's health page."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from pipeline.library.monitoring.queue_health import OVERDUE
from pipeline.model import Caller, Status, now
from pipeline.store.catalog.database import database_now
from pipeline.store.catalog.schema import attachment, job
from pipeline.store.catalog.schema.columns import EPOCH, MICROSECOND
from pipeline.store.catalog.tables.job_table import Kind, State
from pipeline.store.catalog.tables.records import visible_to

# NO_TEXT is left out, because it is the normal status of a photograph.
UNREADABLE_STATUSES = (Status.LOCKED, Status.CORRUPT, Status.TOO_LARGE, Status.NEEDS_OCR, Status.FAILED)
RECURRING_KINDS = (Kind.SYNC, Kind.DELIVER, Kind.RETENTION, Kind.EXPIRE)
MAX_ERROR_GROUPS = 20


@dataclass(frozen=True)
class ArrivalPeriod:
    start: datetime
    end: datetime
    arrived: int
    unreadable: int  # how many of the arrived attachments could not be read


@dataclass(frozen=True)
class QueueCounts:
    kind: str
    waiting: int
    running: int
    failed: int
    oldest: datetime | None  # the earliest due time of the waiting jobs


@dataclass(frozen=True)
class JobErrorGroup:
    kind: str
    mailbox: str | None
    error: str
    state: str
    jobs: int


@dataclass
class MailboxBacklog:
    pending_files: int = 0
    failed_files: int = 0
    pending_messages: int = 0
    failed_jobs: Counter[str] = field(default_factory=Counter)  # by kind; a failed message is a failed `ingest` job


@dataclass(frozen=True)
class Backlog:
    queues: list[QueueCounts]
    troubles: list[JobErrorGroup]
    mailboxes: defaultdict[str, MailboxBacklog]

    def has_failures(self, mailbox: str) -> bool:
        return bool(self.mailboxes[mailbox].failed_files or self.mailboxes[mailbox].failed_jobs)


def arrivals(db: sa.Connection, caller: Caller, step: timedelta, count: int) -> list[ArrivalPeriod]:
    """Counts by the time of receipt, so that a backfill causes no spike. The last period is the current one."""
    first = EPOCH + ((now() - EPOCH) // step - count + 1) * step
    since = sa.type_coerce(attachment.c.received_at, sa.BigInteger) - (first - EPOCH) // MICROSECOND
    counts = (
        sa.select(
            (since // (step // MICROSECOND)).label("period"),
            sa.func.count(),
            sa.func.count().filter(attachment.c.status.in_(UNREADABLE_STATUSES)),
        )
        .where(attachment.c.received_at >= first, ~attachment.c.decoration, visible_to(caller))
        .group_by("period")
    )
    found = {period: (arrived, unreadable) for period, arrived, unreadable in db.execute(counts)}
    return [ArrivalPeriod(first + at * step, first + (at + 1) * step, *found.get(at, (0, 0))) for at in range(count)]


def shown_jobs(db: sa.Connection, caller: Caller) -> sa.ColumnElement[bool]:
    """Leaves out recurring jobs that are on time. Only an admin of all mailboxes sees the jobs that have no mailbox."""
    visible = sa.true() if caller.is_global_admin else job.c.mailbox.is_not(None) & visible_to(caller, job.c.mailbox)
    overdue = (job.c.state == State.WAITING) & (job.c.due < database_now(db) - OVERDUE)
    return visible & (job.c.kind.not_in(RECURRING_KINDS) | job.c.error.is_not(None) | overdue)


def backlog(db: sa.Connection, caller: Caller) -> Backlog:
    shown = shown_jobs(db, caller)
    states = (State.WAITING, State.RUNNING, State.FAILED)
    waiting, running, failed = (sa.func.count().filter(job.c.state == state) for state in states)
    oldest = sa.func.min(job.c.due).filter(job.c.state == State.WAITING)
    queues = sa.select(job.c.kind, waiting, running, failed, oldest).where(shown)
    group = (job.c.kind, job.c.mailbox, job.c.error, job.c.state)
    errors = sa.select(*group, sa.func.count()).where(shown, job.c.error.is_not(None)).group_by(*group)
    errors = errors.order_by(job.c.state, sa.func.count().desc(), job.c.error).limit(MAX_ERROR_GROUPS)
    return Backlog(
        [QueueCounts(*row) for row in db.execute(queues.group_by(job.c.kind).order_by(job.c.kind))],
        [JobErrorGroup(*row) for row in db.execute(errors)],
        _backlog_by_mailbox(db, caller, shown),
    )


def _backlog_by_mailbox(
    db: sa.Connection, caller: Caller, shown: sa.ColumnElement[bool]
) -> defaultdict[str, MailboxBacklog]:
    mailboxes: defaultdict[str, MailboxBacklog] = defaultdict(MailboxBacklog)
    statuses = (Status.PENDING, Status.FAILED)
    pending_files, failed_files = (sa.func.count().filter(attachment.c.status == each) for each in statuses)
    files = sa.select(attachment.c.mailbox, pending_files, failed_files)
    files = files.where(visible_to(caller), attachment.c.status.in_(statuses)).group_by(attachment.c.mailbox)
    for name, pending, failed in db.execute(files):
        mailboxes[name] = MailboxBacklog(pending, failed)
    group = (job.c.mailbox, job.c.kind, job.c.state)
    jobs = sa.select(*group, sa.func.count()).where(shown, job.c.mailbox.is_not(None)).group_by(*group)
    for name, kind, state, count in db.execute(jobs.order_by(job.c.kind)):
        if state == State.FAILED:
            mailboxes[name].failed_jobs[kind] = count
        elif kind == Kind.INGEST:
            mailboxes[name].pending_messages += count
    return mailboxes
