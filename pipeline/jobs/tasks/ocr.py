"""The `ocr` job: runs OCR on a blob's scanned pages. Each page is saved and searchable as soon as it is done."""

import time
from typing import Any

import sqlalchemy as sa

from pipeline.extract import with_invoice
from pipeline.extract.ocr import read_page
from pipeline.extract.ocr.unread_pages import after_ocr
from pipeline.jobs.context import JobContext
from pipeline.jobs.ingestion.locked_files import open_blob
from pipeline.jobs.ingestion.readings import ExtractResult, load_blob, save_readings, stored_reading, update_blob
from pipeline.jobs.ingestion.settle import settle
from pipeline.jobs.queue.claimed_job import Job
from pipeline.model import Json
from pipeline.sandbox import SandboxFailure
from pipeline.store.catalog.schema import garbage, page
from pipeline.store.catalog.tables.records import page_row_key
from pipeline.unpack.charsets import sanitize

# After this long, the job saves its progress and moves to the back of the queue.
# A shorter time would cost more, since each run has to fetch and unlock the file.
MAX_RUN_SECONDS = 10
ERASURE_PAUSE_SECONDS = 10  # the blob collector can delete an erased blob only between two runs


def ocr(context: JobContext, job: Job) -> None:
    row, progress = load_blob(context, job), job.payload
    deadline = time.monotonic() + MAX_RUN_SECONDS
    with context.spool.folder() as spool:
        file, _ = open_blob(context, row, spool)
        while progress["pages"] and time.monotonic() < deadline:
            number, *rest = progress["pages"]
            progress = progress | {"pages": rest}
            try:
                text = sanitize(read_page(file, row.media_type, number, context.ocr_sandbox))
            except SandboxFailure as failure:
                text = None
                progress |= {"failed": [*progress["failed"], number], "cause": f"Reading one {failure}."}
            _save_page(job, row, number, text, progress)
    if progress["pages"]:
        with job.writing() as db:
            erasing = db.scalar(sa.select(sa.exists().where(garbage.c.blob_id == row.id)))
            job.repeat(db, ERASURE_PAUSE_SECONDS if erasing else 0)
    else:
        _save_reading(context, job, row, progress["failed"], progress.get("cause"))


def save_partial_ocr(context: JobContext, job: Job, error: str) -> None:
    _save_reading(context, job, load_blob(context, job), job.payload["failed"] + job.payload["pages"], error)


def _save_page(job: Job, row: sa.Row[Any], number: int, text: str | None, progress: Json) -> None:
    row_key = page_row_key(row.key, number)
    with job.writing() as db:
        # The last page counts as pending until the whole reading is stored.
        settle(db, update_blob(db, row, pages_pending=max(len(progress["pages"]), 1)))
        if text is not None:
            text = _merge_text_layer(text, progress["typed"].get(str(number), ""))
            db.execute(page.update().where(page.c.key == row_key).values(text=text, ocr=True))
        job.save(db, progress)


def _merge_text_layer(ocr_text: str, text_layer: str) -> str:
    """Appends the lines of the page's text layer that OCR missed, such as a stamp, a comment or a form value."""
    flat = " ".join(ocr_text.split())
    missed = [line for line in text_layer.splitlines() if " ".join(line.split()) not in flat]
    return "\n".join([ocr_text, *missed]).strip()


def _save_reading(context: JobContext, job: Job, row: sa.Row[Any], failed: list[int], cause: str | None) -> None:
    reading = with_invoice(after_ocr(stored_reading(context, row), failed, cause), row.media_type, context.sandbox)
    save_readings(context, [ExtractResult(job, row, reading, row.reader_version)])
