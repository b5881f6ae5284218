"""Runs jobs, and retries, delays or gives up on those that fail."""

import logging
import os
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pipeline import progress
from pipeline.errors import NeedsAuth, PostroomError, Throttled, Unavailable
from pipeline.jobs.context import JobContext
from pipeline.jobs.embedding.embed import embed, give_up_embedding
from pipeline.jobs.erasure.purge import erase, retry_later
from pipeline.jobs.erasure.scheduling import SubjectErased
from pipeline.jobs.ingestion.readings import ExtractResult, load_blobs, save_readings
from pipeline.jobs.locating.locate import locate
from pipeline.jobs.providers.quota import OverQuota
from pipeline.jobs.queue.claimed_job import Job, LeaseLost
from pipeline.jobs.queue.leases import Leases, oldest_claimable
from pipeline.jobs.tasks import deliver, retention
from pipeline.jobs.tasks.backfill import backfill
from pipeline.jobs.tasks.expire_uploads import expire_uploads
from pipeline.jobs.tasks.extract import extract, extract_blob, settle_as_failed
from pipeline.jobs.tasks.fetch_linked import fetch_linked, give_up_on_link
from pipeline.jobs.tasks.ingest import ingest
from pipeline.jobs.tasks.ocr import ocr, save_partial_ocr
from pipeline.jobs.tasks.reopen import reopen
from pipeline.jobs.tasks.sync import record_sync_failure, sync
from pipeline.store.catalog import schema
from pipeline.store.catalog.database import Query
from pipeline.store.catalog.tables.job_table import Kind, Lane

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
MAX_BACKOFF_SECONDS = 300
MAX_BATCH_SECONDS = 1  # after this long, a batch of extractions is committed and starts no further file


def _leave_as_failed(context: JobContext, job: Job, error: str) -> None:
    with job.writing() as db:
        job.fail(db, error)


@dataclass(frozen=True)
class Step:
    """The handlers of one job kind. `run` must finish or repeat the job in the transaction of its last write."""

    run: Callable[[JobContext, Job], None]
    give_up: Callable[[JobContext, Job, str], None] = _leave_as_failed


STEPS = {
    Kind.SYNC: Step(sync, record_sync_failure),
    Kind.BACKFILL: Step(backfill),
    Kind.INGEST: Step(ingest),
    Kind.LOCATE: Step(locate, retry_later),
    Kind.EXTRACT: Step(extract, settle_as_failed),
    Kind.OCR: Step(ocr, save_partial_ocr),
    Kind.REOPEN: Step(reopen),
    Kind.LINKED: Step(fetch_linked, give_up_on_link),
    Kind.ERASE: Step(erase, retry_later),
    Kind.RETENTION: Step(retention.enforce_retention, retry_later),
    Kind.EXPIRE: Step(expire_uploads, retry_later),
    Kind.DELIVER: Step(deliver.deliver, retry_later),
    Kind.EMBED: Step(embed, give_up_embedding),
}


def pool_sizes(concurrency: int) -> dict[Lane, int]:
    """Returns the number of threads for each lane. Live mail gets spare ones, so that stuck jobs do not block it."""
    return {
        Lane.MAIL: concurrency + 14,
        Lane.TEXT: concurrency + 1,
        Lane.WEBHOOKS: 1,
        Lane.MAIL_RETRY: 4,
        Lane.LINKED: 2,
        Lane.BACKFILL_MAIL: concurrency,
        Lane.BACKFILL_TEXT: concurrency,
        Lane.BACKFILL_LINKED: 1,
        Lane.OCR: 1,
        Lane.BACKFILL_OCR: max(concurrency // 2, 1),
        Lane.EMBED: 1,
    }


class Worker:
    def __init__(self, context: JobContext, lanes: Collection[Lane] = tuple(Lane)) -> None:
        """A worker without an OCR engine leaves the OCR lanes to others, and likewise for search by meaning."""
        self.context = context
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.lanes = [lane for lane in lanes if context.ocr_engine or lane not in (Lane.OCR, Lane.BACKFILL_OCR)]
        self.lanes = [lane for lane in self.lanes if context.embedding_backlog or lane != Lane.EMBED]
        settings = context.settings
        self._leases = Leases(context.catalog, self.name, settings.lease_seconds, progress.stall_limit(settings))
        context.spool.clear_abandoned()

    def run(self, which: str | Query) -> bool:
        """Runs the job with this id, or the one that the query selects. Returns False if it could not be claimed.

        If a job without a mailbox hits an outage, it is delayed and this raises `Unavailable`.
        """
        with self._leases.claim(which) as jobs:
            for job in jobs:
                with self._attempt(job):
                    self._run(job)
        return bool(jobs)

    def run_next(self, lanes: Iterable[Lane], only: Sequence[str] | None = None) -> bool:
        """Runs the oldest due job of the first lane that has one. `only` limits the choice to these ids."""
        return any(self.run(oldest_claimable(lane, only)) for lane in lanes if lane in self.lanes)

    def extract_together(self, lane: Lane, most: int, only: Sequence[str] | None = None) -> int:
        """Runs several extract jobs with one claim, one store flush and one commit. Returns how many it ran.

        It leaves out jobs that were tried before, so that a file that kills its worker costs other jobs one attempt.
        """
        untried = oldest_claimable(lane, only).where(schema.job.c.kind == Kind.EXTRACT, schema.job.c.attempts == 0)
        results, ran = [], 0
        with self._leases.claim(untried.limit(most)) as jobs:
            ends = time.monotonic() + MAX_BATCH_SECONDS
            try:
                blobs = load_blobs(self.context, jobs)
                for job in jobs:
                    ran += 1
                    with self._attempt(job):
                        if result := extract_blob(self.context, job, blobs.get(job.subject)):
                            results.append(result)
                    if time.monotonic() > ends:
                        break
                self._save_results(results)
            finally:
                if jobs:
                    self._leases.release(jobs[0].lease)
        return ran

    def idle_seconds(self) -> dict[Lane, float]:
        """Returns the time since the latest claim in each lane."""
        return {lane: time.monotonic() - self._leases.last_claims[lane] for lane in self.lanes}

    def close(self) -> None:
        # Leases are released first, so that stopping a sandbox is not recorded as a failure of the file in it.
        self._leases.close()
        self.context.sandbox.close()
        self.context.ocr_sandbox.close()
        self.context.connections.close()

    def _run(self, job: Job) -> None:
        step = STEPS[job.kind]
        if job.attempts > MAX_ATTEMPTS:
            log.error("%s failed %d times: %s", job.id, MAX_ATTEMPTS, job.error)
            step.give_up(self.context, job, job.error or "")
        else:
            step.run(self.context, job)

    def _save_results(self, results: list[ExtractResult]) -> None:
        if len(results) > 1:
            with suppress(Exception):  # on failure each is saved alone, so that the right job gets the error
                save_readings(self.context, results)
                return
        for each in results:
            with self._attempt(each.job):
                save_readings(self.context, [each])

    @contextmanager
    def _attempt(self, job: Job) -> Iterator[None]:
        try:
            with self._recording_failure(job):
                yield
        except LeaseLost:
            log.info("%s was handed to another worker", job.id)

    @contextmanager
    def _recording_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except LeaseLost:
            raise
        except SubjectErased:
            with job.writing() as db:
                job.finish(db)
        except (Throttled, NeedsAuth) as error:
            log.log(logging.DEBUG if isinstance(error, OverQuota) else logging.WARNING, "%s: %s", job.mailbox, error)
            with job.writing() as db:
                job.put_back(db)
        except Unavailable as error:
            if self._leases.closed.is_set():
                raise LeaseLost(job.id) from None
            log.warning("%s has to wait: %s", job.id, error)
            with job.writing(job_row_only=True) as db:  # the outage may be a timeout on the mailbox's or blob's lock
                job.park(db, self._backoff(job, job.delays), str(error))
            if job.mailbox is None:
                raise
        except Exception as error:
            expected = isinstance(error, PostroomError)
            log.warning("%s failed: %s", job.id, error, exc_info=not expected)
            cause = str(error) if expected else "Postroom met an unexpected error; its log has the details."
            with job.writing() as db:
                job.retry(db, self._backoff(job, job.attempts - 1), cause)

    def _backoff(self, job: Job, failures: int) -> float:
        longest = self.context.settings.poll_seconds if job.kind == Kind.SYNC else MAX_BACKOFF_SECONDS
        return min(2.0 ** min(failures, 20), longest, MAX_BACKOFF_SECONDS)
