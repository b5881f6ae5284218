"""Computes the state, current problem and counts of each mailbox."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from pipeline.library.monitoring.queue_health import OVERDUE, QueueHealth, QueueState, queue_health
from pipeline.library.monitoring.slow_providers import slow_mailboxes
from pipeline.library.results import MailboxStatus
from pipeline.model import OPERATOR, Caller, MailboxState, Status, now
from pipeline.store.catalog.database import database_now, sql_now
from pipeline.store.catalog.schema import attachment, blob, job, mailbox
from pipeline.store.catalog.tables.job_table import Kind, Lane, State
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX
from pipeline.store.catalog.tables.records import visible_to
from pipeline.store.catalog.tables.subscriptions import to_subscription

SLOW_PROVIDER = (
    "Its provider is slow, or a message is very large: a fetch has been running for over two minutes. "
    "If it does not end, check the service and the network."
)
SYNC_WAITS = "Its sync is overdue, because the workers are busy. Add workers if this lasts."

MailboxRow = sa.Row[Any]


@dataclass(frozen=True)
class _Work:
    """The unfinished work of one mailbox, and what delays it."""

    jobs: list[sa.Row[Any]]
    read_error: str | None
    stopped_queue: QueueHealth | None  # a queue that is stalled or has no worker, and has an overdue job of the mailbox
    slow_provider: bool
    has_fetch_worker: bool


def mailbox_statuses(db: sa.Connection, caller: Caller) -> list[MailboxStatus]:
    statuses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_status = (attachment.c.mailbox, attachment.c.status)
    for name, status, count in db.execute(
        sa.select(*by_status, sa.func.count()).where(visible_to(caller)).group_by(*by_status)
    ):
        statuses[name][status] = count

    rows = db.execute(sa.select(mailbox).where(visible_to(caller, mailbox.c.name)).order_by(mailbox.c.name))
    shown = [row for row in rows if statuses[row.name] or not row.name.startswith(UPLOADS_PREFIX)]
    work = _work_by_mailbox(db, caller, shown)
    return [_status(row, statuses[row.name], work[row.name]) for row in shown]


def mailbox_names(db: sa.Connection, caller: Caller) -> list[str]:
    in_use = ~mailbox.c.name.startswith(UPLOADS_PREFIX) | sa.exists().where(attachment.c.mailbox == mailbox.c.name)
    return list(
        db.scalars(sa.select(mailbox.c.name).where(visible_to(caller, mailbox.c.name), in_use).order_by("name"))
    )


def connected_mailboxes(db: sa.Connection) -> list[MailboxRow]:
    return list(db.execute(sa.select(mailbox).where(mailbox.c.credentials.is_not(None)).order_by(mailbox.c.name)))


def mailbox_states(db: sa.Connection) -> dict[str, MailboxState]:
    """This is cheaper than `mailbox_statuses`, because it counts no attachments."""
    rows = list(db.execute(sa.select(mailbox)))
    work = _work_by_mailbox(db, OPERATOR, rows)
    return {row.name: _state(row, work[row.name])[0] for row in rows}


def jobs_by_mailbox(db: sa.Connection, caller: Caller) -> defaultdict[str, list[Any]]:
    jobs: defaultdict[str, list[Any]] = defaultdict(list)
    for row in db.execute(_job_summary(caller)):
        jobs[row.mailbox].append(row)
    return jobs


@lru_cache(maxsize=64)
def _job_summary(caller: Caller) -> sa.Select[*tuple[Any, ...]]:
    """Every search runs this statement, so it is built once."""
    by_kind = (job.c.mailbox, job.c.kind, job.c.lane, job.c.state)
    summary = sa.select(
        *by_kind,
        sa.func.count().label("jobs"),
        sa.func.max(job.c.error).label("error"),
        (sa.func.min(job.c.due) < sql_now(-OVERDUE.total_seconds())).label("overdue"),
    )
    of_mailboxes = job.c.mailbox.is_not(None) & (job.c.kind != Kind.LOCATE) & visible_to(caller, job.c.mailbox)
    return summary.where(of_mailboxes).group_by(*by_kind)


def _work_by_mailbox(db: sa.Connection, caller: Caller, rows: list[MailboxRow]) -> dict[str, _Work]:
    jobs, queues, slow = jobs_by_mailbox(db, caller), queue_health(db), slow_mailboxes(db)
    # An extraction job belongs to a blob (a stored file), so its problem is shown for every mailbox that has it.
    extractions = (
        sa.select(attachment.c.mailbox, sa.func.max(job.c.error))
        .join_from(job, blob, blob.c.id == sa.func.substr(job.c.id, sa.func.length(job.c.kind) + 2))
        .join(attachment)
        .where(job.c.mailbox.is_(None), visible_to(caller))
        .group_by(attachment.c.mailbox)
    )
    read_errors = dict(db.execute(extractions.where(job.c.error.is_not(None))).all())
    stopped: dict[str, QueueHealth] = {}
    for lane, queue in queues.items():
        if queue.problem:
            overdue = (job.c.lane == lane, job.c.state != State.FAILED, job.c.due < database_now(db) - OVERDUE)
            fetching = db.scalars(sa.select(job.c.mailbox).where(*overdue, job.c.mailbox.is_not(None)).distinct())
            for name in [*fetching, *db.scalars(extractions.where(*overdue))]:
                stopped.setdefault(name, queue)
    has_fetch_worker = queues[Lane.MAIL].workers > 0
    return {
        name: _Work(jobs[name], read_errors.get(name), stopped.get(name), name in slow, has_fetch_worker)
        for name in (row.name for row in rows)
    }


def _status(row: sa.Row[Any], statuses: Counter[str], work: _Work) -> MailboxStatus:
    state, problem = _state(row, work)
    jobs = work.jobs
    unfetched = sum(each.jobs for each in jobs if each.kind == Kind.INGEST and each.state != State.FAILED)
    subscription = to_subscription(row.subscription)
    backfilling = any(each.lane == Lane.BACKFILL_MAIL and each.state != State.FAILED for each in jobs)
    return MailboxStatus(
        mailbox=row.name,
        provider=row.provider,
        connected=row.credentials is not None,
        state=state,
        problem=problem,
        since=row.since,
        bodies=row.bodies and row.credentials is not None,
        last_sync=row.last_sync,
        subscribed_until=subscription.expires_at if subscription else None,
        attachments=statuses.total(),
        pending=statuses[Status.PENDING] + unfetched,
        failed=statuses[Status.FAILED] + sum(each.jobs for each in jobs if each.state == State.FAILED),
        backfill_listed=row.backfill_listed if backfilling else None,
        backfill_reached=row.backfill_reached if backfilling else None,
        queue_state=work.stopped_queue.state if work.stopped_queue else QueueState.OK,
        slow_provider=work.slow_provider,
    )


def _state(row: sa.Row[Any], work: _Work) -> tuple[MailboxState, str | None]:
    """Returns the state and message of the mailbox's most serious problem."""
    state, jobs = MailboxState(row.state), work.jobs
    if state != MailboxState.OK and (state != MailboxState.THROTTLED or row.paused_until > now()):
        return state, row.problem
    if failed := next((each for each in jobs if each.state == State.FAILED), None):
        return MailboxState.ERROR, f"Some mail could not be fetched: {failed.error} To try again, run `postroom retry`."
    if work.stopped_queue:
        return MailboxState.ERROR, work.stopped_queue.problem
    if error := next((each.error for each in jobs if each.error), work.read_error):
        return MailboxState.ERROR, f"{error} Postroom keeps trying."
    if work.slow_provider:
        return MailboxState.ERROR, SLOW_PROVIDER
    if any(each.kind == Kind.SYNC and each.state == State.WAITING and each.overdue for each in jobs):
        return MailboxState.ERROR, SYNC_WAITS
    if row.credentials and (push_problem := row.subscription_problem or row.listener_problem):
        return MailboxState.ERROR, f"Notifications are off, so mail is only polled: {push_problem}"
    if row.credentials and row.last_sync is None:
        advice = "" if work.has_fetch_worker else " Mail arrives while `postroom serve` or `postroom worker` runs."
        return MailboxState.BACKFILLING, f"Not synced yet.{advice}"
    if any(each.lane == Lane.BACKFILL_MAIL for each in jobs):
        if row.provider == "imap" and row.backfill_paused_until and row.backfill_paused_until > now():
            return MailboxState.BACKFILLING, (
                f"The backfill is paused until {row.backfill_paused_until:%Y-%m-%d %H:%M} UTC, to stay under Gmail's "
                "daily limit for IMAP downloads. New mail still arrives."
            )
        return MailboxState.BACKFILLING, None
    return MailboxState.OK, None
