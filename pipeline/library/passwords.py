"""Lists the files that a stored password has opened, and those that are still locked."""

from dataclasses import dataclass
from itertools import islice

import sqlalchemy as sa

from pipeline.errors import NotFound
from pipeline.model import Attachment, Status
from pipeline.store.catalog.database import stream_rows
from pipeline.store.catalog.schema import attachment, blob, event, job, message
from pipeline.store.catalog.schema.passwords import file_password
from pipeline.store.catalog.tables.job_table import Kind, State, job_id
from pipeline.store.catalog.tables.records import RECORDS, to_attachment
from pipeline.store.secrets.file_passwords import applies_to


@dataclass(frozen=True)
class PasswordOutcome:
    """The files from a password's senders, newest first."""

    opened: list[Attachment]  # since the password was added; the catalog does not record which password opened a file
    waiting: list[Attachment]  # a job has yet to try or to read them
    locked: list[Attachment]


def password_outcome(db: sa.Connection, name: str, limit: int) -> PasswordOutcome:
    """Each list has at most `limit` files."""
    named = sa.select(*file_password.c["senders", "created_at"]).where(file_password.c.name == name)
    password = db.execute(named).first() if name.isprintable() else None
    if password is None:
        raise NotFound("There is no password with this name.")

    def files(*conditions: sa.ColumnElement[bool]) -> list[Attachment]:
        query = RECORDS.outerjoin_from(attachment, blob).where(*conditions)
        with stream_rows(db, query.order_by(message.c.received_at.desc(), attachment.c.key)) as rows:
            from_senders = (row for row in rows if applies_to(password.senders, row.m_sender_address))
            return [to_attachment(row) for row in islice(from_senders, limit)]

    locked, pending = attachment.c.status == Status.LOCKED, attachment.c.status == Status.PENDING
    job_ids = (job_id(Kind.REOPEN, "") + attachment.c.message_id, job_id(Kind.EXTRACT, "") + blob.c.id)
    queued = sa.exists().where(job.c.id.in_(job_ids), job.c.state != State.FAILED)
    read_since = sa.exists().where(event.c.attachment_id == attachment.c.id, event.c.at >= password.created_at)
    return PasswordOutcome(
        opened=files(blob.c.unlocked, ~locked, ~pending, read_since),
        waiting=files((locked & queued) | (pending & blob.c.unlocked)),
        locked=files(locked, ~queued),
    )
