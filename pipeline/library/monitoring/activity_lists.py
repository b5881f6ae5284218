"""Lists the jobs, deliveries and rule actions that the console's health page counts, a page at a time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

import sqlalchemy as sa

from pipeline.library.monitoring.activity import shown_jobs
from pipeline.library.search.listing import load_existing
from pipeline.model import Attachment, Caller
from pipeline.store.catalog.schema import attachment, blob, job
from pipeline.store.catalog.schema.rules import delivery, rule_action
from pipeline.store.catalog.tables.deliveries import UNDELIVERED_STATES, get_rule
from pipeline.store.catalog.tables.job_table import Kind, State
from pipeline.store.catalog.tables.records import visible_to

ITEMS_PER_PAGE = 50

JobState = Literal["waiting", "running", "failed", "pending"]  # pending is waiting or running
RuleWorkState = Literal["delivered", "waiting", "failed"]
T = TypeVar("T")


@dataclass(frozen=True)
class ListPage(Generic[T]):
    items: list[T]
    total: int
    number: int  # the first page is 1

    @property
    def is_last(self) -> bool:
        return self.number * ITEMS_PER_PAGE >= self.total


@dataclass(frozen=True)
class JobChoice:
    state: JobState
    kind: Kind | None = None
    mailbox: str | None = None
    error: str | None = None  # selects one `JobErrorGroup`, in which `mailbox=None` means the jobs without a mailbox


@dataclass(frozen=True)
class ListedJob:
    id: str
    kind: str
    mailbox: str | None
    state: str
    due: datetime
    attempts: int
    error: str | None
    provider_id: str | None  # for an `ingest` job, the message's id at its provider
    file: Attachment | None  # a file that the job works on


@dataclass(frozen=True)
class ListedRuleWork:
    """A delivery or an action."""

    id: str
    file: Attachment | None  # None if it was erased; for an action on a message, its first file
    error: str | None
    attempts: int = 0
    tried_at: datetime | None = None


def list_jobs(db: sa.Connection, caller: Caller, choice: JobChoice, number: int) -> ListPage[ListedJob]:
    in_state = job.c.state != State.FAILED if choice.state == "pending" else job.c.state == choice.state
    chosen = sa.select(job).where(shown_jobs(db, caller), in_state).order_by(job.c.due, job.c.id)
    if choice.kind:
        chosen = chosen.where(job.c.kind == choice.kind)
    if choice.mailbox or choice.error:
        chosen = chosen.where(job.c.mailbox == choice.mailbox)
    if choice.error:
        chosen = chosen.where(job.c.error == choice.error)
    rows, total = _page(db, chosen, number)
    jobs = [
        ListedJob(
            **{name: getattr(row, name) for name in ("id", "kind", "mailbox", "state", "due", "attempts", "error")},
            provider_id=row.payload.get("id") if row.kind == Kind.INGEST else None,
            file=_file_of(db, caller, row.id.partition(":")[2]),
        )
        for row in rows
    ]
    return ListPage(jobs, total, number)


def list_deliveries(
    db: sa.Connection, caller: Caller, rule_name: str, state: RuleWorkState, number: int
) -> ListPage[ListedRuleWork]:
    get_rule(db, rule_name)
    in_state = delivery.c.state.in_(UNDELIVERED_STATES if state == "waiting" else [state])
    chosen = sa.select(delivery).where(delivery.c.rule == rule_name, in_state)
    rows, total = _page(db, chosen.order_by(delivery.c.position.desc(), delivery.c.event_id), number)
    deliveries = [
        ListedRuleWork(row.event_id, _file_of(db, caller, row.attachment_id), row.error, row.attempts, row.tried_at)
        for row in rows
    ]
    return ListPage(deliveries, total, number)


def list_rule_actions(
    db: sa.Connection, caller: Caller, rule_name: str, state: RuleWorkState, number: int
) -> ListPage[ListedRuleWork]:
    get_rule(db, rule_name)
    chosen = sa.select(rule_action).where(rule_action.c.rule == rule_name, rule_action.c.state == state)
    rows, total = _page(db, chosen.order_by(rule_action.c.subject), number)
    actions = [ListedRuleWork(row.subject, _file_of(db, caller, row.subject), row.error) for row in rows]
    return ListPage(actions, total, number)


def _page(db: sa.Connection, chosen: sa.Select[*tuple[Any, ...]], number: int) -> tuple[list[sa.Row[Any]], int]:
    total = db.execute(sa.select(sa.func.count()).select_from(chosen.order_by(None).subquery())).scalar_one()
    return list(db.execute(chosen.limit(ITEMS_PER_PAGE).offset((number - 1) * ITEMS_PER_PAGE))), total


def _file_of(db: sa.Connection, caller: Caller, subject: str) -> Attachment | None:
    """`subject` may be the id of an attachment, a message or a blob. Returns the first file that belongs to it."""
    blob_key = sa.select(blob.c.key).where(blob.c.id == subject).scalar_subquery()
    belongs = (attachment.c.id == subject) | (attachment.c.message_id == subject) | (attachment.c.blob_key == blob_key)
    first = sa.select(attachment.c.id).where(belongs, visible_to(caller)).order_by(attachment.c.key).limit(1)
    return next(iter(load_existing(db, db.scalars(first).all())), None)
