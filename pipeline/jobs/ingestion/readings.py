"""Saves a blob's reading, which is the result of extracting its text: its pages and its status."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from pipeline.extract import reader_version
from pipeline.invoice_fields import InvoiceFields
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.scheduling import SubjectErased, add_garbage, schedule_erase
from pipeline.jobs.ingestion.settle import settle
from pipeline.jobs.queue.claimed_job import Job, LeaseLost, finish_together, writing_together
from pipeline.model import Json, Page, Reading, Status
from pipeline.store.catalog.database import where_in
from pipeline.store.catalog.schema import attachment, blob, message, page
from pipeline.store.catalog.schema.passwords import file_password
from pipeline.store.catalog.tables.index_log import log_blob_changes
from pipeline.store.catalog.tables.job_table import Kind, Lane, Work, enqueue
from pipeline.store.catalog.tables.records import page_rows, pages_of, to_page

_BLOB_BY_ID = sa.select(blob).where(blob.c.id == sa.bindparam("id"))
_BLOBS_BY_KEY = sa.select(blob).where(blob.c.key.in_(sa.bindparam("keys", expanding=True))).order_by(blob.c.key)
_UPDATE_BLOB = blob.update().where(blob.c.key == sa.bindparam("which"))


@dataclass(frozen=True)
class ExtractResult:
    job: Job
    row: sa.Row[Any]
    reading: Reading
    version: str


def load_blob(context: JobContext, job: Job) -> sa.Row[Any]:
    with context.catalog.read() as db:
        row = db.execute(_BLOB_BY_ID, {"id": job.subject}).first()
    if row is None:
        raise SubjectErased
    return row


def load_blobs(context: JobContext, jobs: Sequence[Job]) -> dict[str, sa.Row[Any]]:
    """Returns the blobs by id, without those that have been erased."""
    if not jobs:
        return {}
    with context.catalog.read() as db:
        return {row.id: row for row in where_in(db, sa.select(blob), blob.c.id, (job.subject for job in jobs))}


def stored_pages(context: JobContext, row: sa.Row[Any]) -> tuple[Page, ...]:
    if not row.pages:
        return ()
    with context.catalog.read() as db:
        return tuple(map(to_page, db.execute(sa.select(page).where(pages_of(row.key)).order_by(page.c.key))))


def stored_reading(context: JobContext, row: sa.Row[Any]) -> Reading:
    """Returns the blob's current text. Of an invoice's fields it keeps only those from XML, which the pages lack."""
    from_xml = InvoiceFields.from_record(row.invoice) if row.invoice and row.invoice["source"] == "xml" else None
    return Reading(Status.READY, row.reason, stored_pages(context, row), row.truncated, invoice=from_xml)


def with_earlier_ocr(context: JobContext, row: sa.Row[Any], reading: Reading) -> Reading:
    """Keeps the text of an earlier OCR on pages that need OCR, until the new OCR replaces it."""
    if not (wanted := set(reading.wants_ocr)):
        return reading
    earlier = {each.number: each for each in stored_pages(context, row) if each.ocr and each.number in wanted}
    return replace(reading, pages=tuple(earlier.get(each.number, each) for each in reading.pages))


def version_with_ocr(media_type: str, engine: str | None) -> str:
    return f"{reader_version(media_type)}+{engine or 'no-ocr'}"


def save_readings(context: JobContext, results: Sequence[ExtractResult]) -> None:
    """Replaces the blobs' earlier readings and finishes the jobs. A blob stays pending while pages need OCR."""
    results = sorted(results, key=lambda each: each.row.key)  # pages are inserted fastest in key order
    readings = [with_earlier_ocr(context, each.row, each.reading) for each in results]
    pairs = list(zip(results, readings, strict=True))
    pages = [row for each, reading in pairs for row in page_rows(each.row.key, reading.pages)]
    outcomes = {each.row.key: blob_columns(reading, each.version) for each, reading in pairs}
    jobs = [each.job for each in results]
    with writing_together(jobs):
        pass  # checks the leases first, because a write to the store cannot be rolled back
    context.store.put_readings((each.row.id, reading, each.version) for each, reading in pairs)
    with erasing_orphans(context, [each.row for each in results]), writing_together(jobs) as db:
        settle(db, *_update_blobs(db, outcomes))
        for each in results:
            if each.row.pages:
                db.execute(page.delete().where(pages_of(each.row.key)))
            if each.reading.wants_ocr:
                lane = Lane.OCR if each.job.lane == Lane.TEXT else Lane.BACKFILL_OCR
                enqueue(db, lane, [ocr_work(each.row, each.reading)])
            if each.reading.status == Status.LOCKED and each.row.reader_version is None:
                _queue_newer_passwords(db, each.row)
        finish_together(db, jobs)
        if pages:
            db.execute(page.insert(), pages)


def _queue_newer_passwords(db: sa.Connection, row: sa.Row[Any]) -> None:
    """A password that was added while the file waited for its first extraction has not been tried on it."""
    has_newer = sa.exists().where(file_password.c.created_at >= message.c.ingested_at)
    messages = sa.select(message.c.id).join(attachment).where(attachment.c.blob_key == row.key, has_newer)
    enqueue(db, Lane.BACKFILL_TEXT, [Work(Kind.REOPEN, id) for id in db.scalars(messages)])


def blob_columns(reading: Reading, version: str) -> Json:
    return {
        "status": Status.PENDING if reading.wants_ocr else reading.status,
        "reason": reading.reason,
        "pages": len(reading.pages) or None,
        "pages_pending": len(reading.wants_ocr),
        "truncated": reading.truncated,
        "reader_version": version,
        "digest": _digest(reading),
        "invoice": reading.invoice.record() if reading.invoice else None,
        "invoice_version": reading.invoice_version,
    }


def ocr_work(row: sa.Row[Any], reading: Reading) -> Work:
    wanted = set(reading.wants_ocr)
    typed = {each.number: each.text for each in reading.pages if each.number in wanted and each.text}
    return Work(Kind.OCR, row.id, {"pages": reading.wants_ocr, "failed": [], "typed": typed})


@contextmanager
def erasing_orphans(context: JobContext, rows: Sequence[sa.Row[Any]]) -> Iterator[None]:
    """If a lease was lost, the blob may have been deleted before its objects were stored. They are then erased."""
    try:
        yield
    except LeaseLost:
        ids = [row.id for row in rows]
        with context.catalog.write() as db:
            used = set(db.scalars(sa.select(blob.c.id).join(attachment).where(blob.c.id.in_(ids))))
            if unused := [(row.id, row.sha256) for row in rows if row.id not in used]:
                add_garbage(db, unused)
                schedule_erase(db)
        raise


def update_blob(db: sa.Connection, row: sa.Row[Any], **changes: object) -> sa.Row[Any]:
    (updated,) = _update_blobs(db, {row.key: changes})
    return updated


def _update_blobs(db: sa.Connection, changes: Mapping[int, Json]) -> Sequence[sa.Row[Any]]:
    """Every transaction that changes a blob's pages calls this, so it also logs the changes for the search index."""
    db.execute(_UPDATE_BLOB, [columns | {"which": key} for key, columns in changes.items()])
    log_blob_changes(db, list(changes))
    return db.execute(_BLOBS_BY_KEY, {"keys": list(changes)}).all()


def _digest(reading: Reading) -> str:
    digest = hashlib.sha256(f"{reading.status}\0{reading.reason}\0{reading.truncated}".encode())
    for each in reading.pages:
        digest.update(f"\0{each.kind}\0{each.title}\0{each.text}".encode())
    if reading.invoice:
        digest.update(json.dumps(reading.invoice.record(), sort_keys=True).encode())
    return digest.hexdigest()[:32]
