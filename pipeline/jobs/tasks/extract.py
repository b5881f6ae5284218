"""The `extract` job: extracts a blob's text once for all attachments that share it. `reprocess` queues it again."""

import logging
from typing import Any

import sqlalchemy as sa

from pipeline.extract import read, reader_version, with_invoice
from pipeline.extract.ocr.unread_pages import without_ocr
from pipeline.jobs.context import JobContext
from pipeline.jobs.ingestion.locked_files import open_blob
from pipeline.jobs.ingestion.readings import (
    ExtractResult,
    load_blob,
    save_readings,
    stored_reading,
    version_with_ocr,
    with_earlier_ocr,
)
from pipeline.jobs.queue.claimed_job import Job
from pipeline.model import Reading, Status
from pipeline.store.objects.content import blob_object_key
from pipeline.store.objects.folder import FolderBucket

log = logging.getLogger(__name__)


def extract(context: JobContext, job: Job) -> None:
    if result := extract_blob(context, job):
        save_readings(context, [result])


def extract_blob(context: JobContext, job: Job, loaded: sa.Row[Any] | None = None) -> ExtractResult | None:
    """Finishes the job and returns None if there is no new reading (extraction result) to save."""
    row = loaded or load_blob(context, job)
    if row.pages_pending or (row.reader_version is not None and not job.payload.get("again")):
        _finish_unchanged(job)
        return None
    if job.payload.get("keep_text") and row.status == Status.READY:
        reading = with_invoice(stored_reading(context, row), row.media_type, context.sandbox)
        return ExtractResult(job, row, reading, row.reader_version)
    return _build_result(context, job, row, _read_blob(context, row))


def _read_blob(context: JobContext, row: sa.Row[Any]) -> Reading:
    """Only a download or a decrypted copy needs a spool folder, which costs as much as saving a short reading."""
    if isinstance(bucket := context.store.bucket, FolderBucket) and not row.unlocked:
        return read(bucket.path(blob_object_key(row.sha256)), row.media_type, row.charset, context.sandbox)
    with context.spool.folder() as spool:
        file, passwords = open_blob(context, row, spool)
        return read(file, row.media_type, row.charset, context.sandbox, passwords)


def settle_as_failed(context: JobContext, job: Job, error: str) -> None:
    reason = f"Reading it failed several times. {error} To try again, run `postroom reprocess`."
    if result := _build_result(context, job, load_blob(context, job), Reading(Status.FAILED, reason)):
        save_readings(context, [result])


def _build_result(context: JobContext, job: Job, row: sa.Row[Any], reading: Reading) -> ExtractResult | None:
    lost_password = row.unlocked and reading.status == Status.LOCKED
    has_failed = lost_password or reading.status in (Status.FAILED, Status.TOO_LARGE)
    if row.pages_pending or (row.status == Status.READY and has_failed):
        log.warning("%s keeps the text that it had: %s", job.id, reading.reason)
        _finish_unchanged(job)
        return None
    version = reader_version(row.media_type)
    if reading.wants_ocr:
        version = version_with_ocr(row.media_type, context.ocr_engine)
        if context.ocr_engine is None:
            reading = without_ocr(with_earlier_ocr(context, row, reading))
    return ExtractResult(job, row, with_invoice(reading, row.media_type, context.sandbox), version)


def _finish_unchanged(job: Job) -> None:
    with job.writing() as db:
        job.finish(db)
