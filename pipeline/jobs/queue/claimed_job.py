"""A job that a worker has claimed. Its writes are rejected once the worker has lost its lease on the job."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pipeline.model import Json
from pipeline.store.catalog.database import Catalog, sql_now, upsert
from pipeline.store.catalog.schema import blob, job, mailbox
from pipeline.store.catalog.tables.job_table import Kind, Lane, State, job_id

UNLEASED = {"state": State.WAITING, "lease": None, "lease_until": None, "worker": None}
_HAS_JOB_ID = job.c.id == sa.bindparam("job_id")
_DELETE = job.delete().where(_HAS_JOB_ID)
_LOCK_IF_LEASED = sa.select(job.c.woken).where(_HAS_JOB_ID, job.c.lease == sa.bindparam("held_lease")).with_for_update()
_LOCK_BLOBS = (
    sa.select(blob.c.key)
    .where(blob.c.id.in_(sa.bindparam("ids", expanding=True)))
    .order_by(blob.c.id)
    .with_for_update(key_share=True)
)
_DELETE_UNLESS_WOKEN = (
    job.delete().where(job.c.id.in_(sa.bindparam("ids", expanding=True)), ~job.c.woken).returning(job.c.id)
)
_LOCK_JOBS = (
    sa.select(job.c.lease).where(job.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(job.c.id).with_for_update()
)


class LeaseLost(Exception):
    """This worker no longer has the job's lease, so it must write nothing more."""


@dataclass(frozen=True)
class Job:
    """A claimed job."""

    id: str
    kind: Kind
    lane: Lane
    mailbox: str | None
    payload: Json
    attempts: int  # including the current attempt
    delays: int  # how often an outage has postponed the job since its last success; sets the backoff
    woken: bool  # whether the job was requested again, as by a notification, since its previous claim
    error: str | None  # why the last attempt failed
    lease: str
    catalog: Catalog

    @classmethod
    def from_row(cls, row: sa.Row[Any], catalog: Catalog) -> "Job":
        copied = {name: getattr(row, name) for name in ("mailbox", "payload", "attempts", "delays", "error", "lease")}
        return cls(row.id, Kind(row.kind), Lane(row.lane), woken=row.woken_before_claim, catalog=catalog, **copied)

    @property
    def subject(self) -> str:
        return self.id.partition(":")[2]

    def check(self) -> None:
        """Raises `LeaseLost` if the lease is lost. Call it before a write that cannot be rolled back."""
        with self.writing():
            pass

    @contextmanager
    def writing(self, *, job_row_only: bool = False) -> Iterator[sa.Connection]:
        """Opens a write transaction, or raises `LeaseLost` if this worker no longer has the lease.

        With `job_row_only`, it does not wait for the lock on the job's mailbox or blob, and may write no other row.
        """
        with self.catalog.write() as db:
            if not job_row_only:
                self._lock_subject(db)
            self._lock_row(db)
            yield db

    def save(self, db: sa.Connection, payload: Json) -> None:
        """Saves progress, so that a later run resumes from it."""
        db.execute(job.update().where(job.c.id == self.id).values(payload=payload))

    def hold_blobs(self, db: sa.Connection, blob_ids: Collection[str]) -> list["Job"]:
        """Adds a running job of this kind and lease for each blob. Skips blobs that have one already or are gone."""
        ids = db.scalars(_LOCK_BLOBS.with_only_columns(blob.c.id), {"ids": list(blob_ids)}).all()
        own = db.execute(sa.select(job).where(_HAS_JOB_ID), {"job_id": self.id}).one()._asdict()
        rows = [own | {"id": job_id(self.kind, id), "attempts": 1, "delays": 0, "error": None} for id in ids]
        added = db.execute(upsert(db, job).on_conflict_do_nothing().returning(job), rows) if rows else ()
        return [Job.from_row(row, self.catalog) for row in added]

    def finish(self, db: sa.Connection) -> None:
        if self._lock_row(db).woken:
            self.repeat(db, 0)
        else:
            db.execute(_DELETE, {"job_id": self.id})

    def repeat(self, db: sa.Connection, seconds: float, payload: Json | None = None) -> None:
        """Schedules the next run after a success. It is due at once if the job was requested during this run."""
        changes: Json = {} if payload is None else {"payload": payload}
        if self.lane == Lane.MAIL_RETRY:
            changes["lane"] = Lane.MAIL
        self._release(db, 0 if self._lock_row(db).woken else seconds, attempts=0, delays=0, error=None, **changes)

    def park(self, db: sa.Connection, seconds: float, error: str) -> None:
        """Postpones the job after an outage. This counts in `delays`, not in `attempts`, so it never fails the job."""
        lane = Lane.MAIL_RETRY if self.lane == Lane.MAIL else job.c.lane
        self._release(db, seconds, attempts=self.attempts - 1, delays=self.delays + 1, error=error, lane=lane)

    def put_back(self, db: sa.Connection) -> None:
        """Releases a job whose mailbox is paused. The job keeps its due time, and the attempt is not counted."""
        db.execute(job.update().where(job.c.id == self.id), UNLEASED | {"attempts": self.attempts - 1})

    def retry(self, db: sa.Connection, seconds: float, error: str) -> None:
        self._release(db, seconds, error=error)

    def fail(self, db: sa.Connection, error: str) -> None:
        self._release(db, 0, state=State.FAILED, error=error)

    def _release(self, db: sa.Connection, seconds: float, **changes: object) -> None:
        db.execute(job.update().where(job.c.id == self.id).values(UNLEASED | {"due": sql_now(seconds)} | changes))

    def _lock_subject(self, db: sa.Connection) -> None:
        """Other transactions lock a mailbox or blob before its jobs. The opposite order here would deadlock."""
        if self.kind in (Kind.EXTRACT, Kind.OCR):
            db.execute(_LOCK_BLOBS, {"ids": [self.subject]})
        elif self.mailbox:
            # FOR KEY SHARE if the job only refers to the mailbox row, and FOR NO KEY UPDATE if it updates the row.
            shared = self.kind != Kind.SYNC and self.lane != Lane.BACKFILL_MAIL
            owner = sa.select(mailbox.c.name).where(mailbox.c.name == self.mailbox)
            db.execute(owner.with_for_update(read=shared, key_share=True))

    def _lock_row(self, db: sa.Connection) -> sa.Row[Any]:
        row = db.execute(_LOCK_IF_LEASED, {"job_id": self.id, "held_lease": self.lease}).first()
        if row is None:
            raise LeaseLost(self.id)
        return row


@contextmanager
def writing_together(jobs: Sequence[Job]) -> Iterator[sa.Connection]:
    """Like `Job.writing`, for jobs on blobs that share a lease. Raises `LeaseLost` if any has lost the lease."""
    with jobs[0].catalog.write() as db:
        db.execute(_LOCK_BLOBS, {"ids": [each.subject for each in jobs]})
        if db.scalars(_LOCK_JOBS, {"ids": [each.id for each in jobs]}).all() != [jobs[0].lease] * len(jobs):
            raise LeaseLost(*(each.id for each in jobs))
        yield db


def finish_together(db: sa.Connection, jobs: Sequence[Job]) -> None:
    """Like `Job.finish` for each job. Call it only inside `writing_together`, which has checked the leases."""
    deleted = set(db.scalars(_DELETE_UNLESS_WOKEN, {"ids": [each.id for each in jobs]}))
    for each in jobs:
        if each.id not in deleted:
            each.repeat(db, 0)
