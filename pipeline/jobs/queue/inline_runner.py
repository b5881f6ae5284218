"""Runs extraction and embedding jobs in a command's own process, so that the command needs no running worker."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import sqlalchemy as sa

from pipeline.jobs.queue.leases import release_expired_leases
from pipeline.jobs.queue.worker import Worker
from pipeline.model import Status
from pipeline.store.catalog.database import where_in
from pipeline.store.catalog.schema import attachment, blob, job
from pipeline.store.catalog.tables.job_table import Kind, Lane, State, Work, job_id

MAX_EXTRACTS_PER_CLAIM = 32
WORKS_PER_BATCH = 200  # each job id in a batch is an SQL parameter of every claim

PENDING_BLOBS = sa.select(blob.c.id).join(attachment).where(attachment.c.status == Status.PENDING).distinct()


class InlineRunner:
    def __init__(self, worker: Worker, only: Sequence[str] | None = None) -> None:
        """If `only` is given, it runs only the jobs with these ids."""
        self._only = only
        self.stopped = threading.Event()
        self._worker = worker
        self._claim_size = 1

    def run(self, task: Callable[[], None], *others: Callable[[], None]) -> None:
        """Runs the task in each of its threads, and each of `others` in one more. A failure or Ctrl-C stops all."""
        tasks = [task] * self._worker.context.settings.concurrency + list(others)
        pool = ThreadPoolExecutor(len(tasks))
        try:
            for future in wait(list(map(pool.submit, tasks)), return_when=FIRST_EXCEPTION).done:
                future.result()
        finally:
            self.stopped.set()
            pool.shutdown(wait=False)

    def read_what_is_due(self) -> None:
        """Runs the due extraction jobs, but not OCR, which would delay the caller's next batch."""
        while self._read_text():
            pass

    def read_while(self, unfinished: Callable[[], int]) -> None:
        """Runs extraction and OCR jobs until `unfinished` returns 0. It waits for jobs that other processes hold."""
        self._run_while(unfinished, lambda: self._read_text() or self._run_next(Lane.OCR, Lane.BACKFILL_OCR))

    def embed_while(self, unfinished: Callable[[], int]) -> None:
        self._run_while(unfinished, lambda: self._run_next(Lane.EMBED))

    def _run_while(self, unfinished: Callable[[], int], run_one: Callable[[], bool]) -> None:
        while not self.stopped.is_set() and unfinished():
            if not run_one():
                with self._worker.context.catalog.write() as db:
                    release_expired_leases(db)
                time.sleep(0.1)

    def _read_text(self) -> bool:
        return self._run_next(Lane.TEXT) or self._extract_together() or self._run_next(Lane.BACKFILL_TEXT)

    def _extract_together(self) -> bool:
        """The batch size grows only while extraction is fast, so that slow files are spread over the threads."""
        if self.stopped.is_set():
            return False
        if ran := self._worker.extract_together(Lane.BACKFILL_TEXT, self._claim_size, self._only):
            self._claim_size = min(2 * ran, MAX_EXTRACTS_PER_CLAIM)
        return ran > 0

    def _run_next(self, *lanes: Lane) -> bool:
        return not self.stopped.is_set() and self._worker.run_next(lanes, self._only)


def finish_works(worker: Worker, works: Sequence[Work], report: Callable[[int], None] = lambda _: None) -> None:
    """Runs only these queued jobs and the extractions that they cause. `report` gets the number of jobs left.

    Without an OCR engine it does not wait for OCR, since there may be no worker that has one.
    """
    for start in range(0, len(works), WORKS_PER_BATCH):
        end = start + WORKS_PER_BATCH
        _finish_batch(worker, works[start:end], max(len(works) - end, 0), report)
    if reopened := [work.subject for work in works if work.kind == Kind.REOPEN]:
        with worker.context.catalog.read() as db:
            unpacked = where_in(db, PENDING_BLOBS, attachment.c.message_id, reopened)
        finish_works(worker, [Work(Kind.EXTRACT, row.id) for row in unpacked], report)


def _finish_batch(worker: Worker, works: Sequence[Work], in_later_batches: int, report: Callable[[int], None]) -> None:
    ids = [job_id(work.kind, work.subject) for work in works]
    if worker.context.ocr_engine:
        ids += [job_id(Kind.OCR, work.subject) for work in works if work.kind == Kind.EXTRACT]

    def unfinished() -> int:
        with worker.context.catalog.read() as db:
            left = db.scalar(sa.select(sa.func.count()).where(job.c.id.in_(ids), job.c.state != State.FAILED)) or 0
        report(left + in_later_batches)
        return left

    runner = InlineRunner(worker, ids)
    runner.run(lambda: runner.read_while(unfinished))
