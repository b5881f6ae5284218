"""The condition of the `copyof:` operator."""

import sqlalchemy as sa

from pipeline.model import Caller
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.tables.records import visible_to


def is_copy_of(id: str, caller: Caller) -> sa.ColumnElement[bool]:
    """Selects the other attachments with the same bytes. A file that the caller cannot see has no copies."""
    original, copy = attachment.alias(), attachment.alias()
    copies = (
        sa.select(copy.c.id)
        .join(original, original.c.blob_key == copy.c.blob_key)
        .where(original.c.id == id, copy.c.id != id, visible_to(caller, original.c.mailbox))
    )
    return attachment.c.id.in_(copies)
