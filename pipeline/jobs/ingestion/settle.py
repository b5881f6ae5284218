"""Settles attachments: copies the extraction outcome of their blob (stored file) to them, and raises their events."""

from typing import Any

import sqlalchemy as sa

from pipeline.invoice_fields import InvoiceFields
from pipeline.model import Json, Origin, Status
from pipeline.store.catalog import schema
from pipeline.store.catalog.database import where_in
from pipeline.store.catalog.invoices.rows import delete_invoices, insert_invoices
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.tables.events import raise_events

_IS_PENDING = attachment.c.status == Status.PENDING
_UPDATE_PROGRESS = attachment.update().where(attachment.c.blob_key == sa.bindparam("blob"), _IS_PENDING)
_UNSETTLED = (
    sa.select(*attachment.c["id", "blob_key", "mailbox", "origin", "revision", "status", "gap"])
    .join_from(attachment, schema.blob)
    .where(_IS_PENDING | (attachment.c.digest != schema.blob.c.digest))
    .order_by(attachment.c.key)
)
_UPDATE = attachment.update().where(attachment.c.id == sa.bindparam("which"))


def settle(db: sa.Connection, *blobs: sa.Row[Any]) -> None:
    """The caller must hold the blob rows' locks, so that an ingest and an extraction cannot miss each other's rows."""
    for blob in blobs:
        if blob.status == Status.PENDING:
            db.execute(_UPDATE_PROGRESS, {"blob": blob.key, "pages": blob.pages, "pages_pending": blob.pages_pending})
    final = {blob.key: blob for blob in blobs if blob.status != Status.PENDING}
    copies: dict[int, list[sa.Row[Any]]] = {key: [] for key in final}
    for row in where_in(db, _UNSETTLED, attachment.c.blob_key, final):
        copies[row.blob_key].append(row)
    if changes := [(row, _changes(row, final[key])) for key, rows in copies.items() for row in rows]:
        raise_events(db, [row._asdict() | change for row, change in changes])
        db.execute(_UPDATE, [change | {"which": row.id} for row, change in changes])
        delete_invoices(db, [row.id for row, _ in changes if row.status != Status.PENDING])
    for key, blob in final.items():
        if copies[key] and blob.invoice and blob.status == Status.READY:
            insert_invoices(db, [row.id for row in copies[key]], InvoiceFields.from_record(blob.invoice))


def _changes(row: sa.Row[Any], blob: sa.Row[Any]) -> Json:
    revised = row.status != Status.PENDING
    return {
        "status": blob.status,
        "reason": " ".join(filter(None, (blob.reason, row.gap))) or None,
        "pages": blob.pages,
        "pages_pending": 0,
        "truncated": blob.truncated or row.gap is not None,
        "digest": blob.digest,
        "revision": row.revision + revised,
        "origin": Origin.REPROCESS if revised else row.origin,
    }
