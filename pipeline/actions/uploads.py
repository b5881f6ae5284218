"""Accepts and deletes uploads. Each upload is stored as one message in its uploader's private mailbox."""

import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

import sqlalchemy as sa

from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import Forbidden, InvalidArgument, NotFound, TooLarge
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.purge import unlist_now
from pipeline.jobs.erasure.scheduling import mark_erased, schedule_batched_erase
from pipeline.jobs.ingestion.messages import message_id
from pipeline.jobs.ingestion.upload_ingestion import ingest_upload, quota_bytes_left, quota_error
from pipeline.jobs.tasks.expire_uploads import schedule_expiry
from pipeline.model import MB, Attachment, Caller, Origin, Scope, now
from pipeline.settings import Settings
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.tables import upload_tickets
from pipeline.store.catalog.tables.mailboxes import uploads_mailbox
from pipeline.store.catalog.tables.records import RECORDS, could_be_id, visible_to
from pipeline.store.objects.links import ServerAddress
from pipeline.unpack.filenames import MAX_ORIGINAL_CHARACTERS

UPLOAD_PATH = "/uploads"
URL_LIFETIME = timedelta(minutes=15)


class IncomingFile(Protocol):
    """An uploaded file whose content has not been read yet."""

    least_size: int  # a lower bound, from the size that the client declared
    filename: str  # known once the chunks have been read

    def chunks(self) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class UploadUrl:
    url: str
    expires_at: datetime
    max_bytes: int
    kept_days: float
    warning: str | None  # why the URL would not work right now


class Uploads:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        guard: Guard,
        context: Callable[[], JobContext],
        wake_workers: Callable[[], None],
        server: Callable[[], ServerAddress],
    ) -> None:
        """`context` is called on first use."""
        self._settings = settings
        self._catalog = catalog
        self._guard = guard
        self._make_context = context
        self._wake_workers = wake_workers
        self._server = server
        self._cached_context: JobContext | None = None
        self._context_lock = threading.Lock()

    def offered(self, caller: Caller) -> bool:
        return caller.has_scope(Scope.UPLOAD) and not self._settings.read_only

    def add(self, caller: Caller, incoming: IncomingFile) -> Attachment:
        """Returns once the file is stored. A worker extracts its text afterwards."""
        mailbox = uploads_mailbox(caller)
        id = message_id(mailbox, secrets.token_hex(16))
        with self._guard.authorize(caller, WriteRequest("upload", id, Scope.UPLOAD)) as permit:
            quota_left = self._quota_left(caller)
            self._check_size(incoming.least_size, quota_left)
            context = self._context()
            with context.spool.folder() as spool:
                with (spool / "upload").open("wb") as file:
                    for chunk in incoming.chunks():
                        self._check_size(file.tell() + len(chunk), quota_left)
                        file.write(chunk)
                (parts := spool / "parts").mkdir()
                added = ingest_upload(
                    context, id, mailbox, spool / "upload", _storable_filename(incoming.filename), parts
                )
            permit.result.update(id=added.id, size=added.size)
        self._wake_workers()
        # A caller that may only upload must learn nothing about the invoices in the mailboxes.
        reader = caller if caller.has_scope(Scope.READ) else Caller(caller.name, frozenset())
        with self._catalog.read() as db:
            return with_invoices(db, reader, [added])[0]

    def create_url(self, caller: Caller, filename: str) -> UploadUrl:
        with self._guard.authorize(caller, WriteRequest("create_upload", "url", Scope.UPLOAD)):
            if not filename.strip():
                raise InvalidArgument("Give the file's name with its extension, such as invoice.pdf.")
            if not (quota_left := self._quota_left(caller)):
                raise quota_error(self._settings, quota_left)
            expires_at = now() + URL_LIFETIME
            with self._catalog.write() as db:
                ticket = upload_tickets.issue(db, caller, _storable_filename(filename), expires_at)
                schedule_expiry(db)
        server = self._server()
        url = f"{server.url}{UPLOAD_PATH}?ticket={ticket}"
        largest = min(quota_left, self._settings.max_upload_mb * MB)
        return UploadUrl(url, expires_at, largest, self._settings.upload_days, server.warning())

    def redeem(self, ticket: str) -> tuple[Caller, str]:
        """Invalidates the ticket of an upload URL. Returns the caller and the file name to pass to `add`."""
        with self._catalog.write() as db:
            return upload_tickets.redeem(db, ticket)

    def remove(self, caller: Caller, id: str) -> None:
        """Returns once the upload is no longer listed and its quota is freed. A job deletes its bytes later."""
        with self._guard.authorize(caller, WriteRequest("delete_upload", id, Scope.UPLOAD)):
            with self._catalog.write() as db:
                files = _message_id_by_file_id(db, caller, id)
                mark_erased(db, files)
                schedule_batched_erase(db)
            unlist_now(self._context(), files)
        self._wake_workers()

    def _context(self) -> JobContext:
        with self._context_lock:
            self._cached_context = self._cached_context or self._make_context()
            return self._cached_context

    def _quota_left(self, caller: Caller) -> int:
        with self._catalog.read() as db:
            return quota_bytes_left(db, self._settings, uploads_mailbox(caller))

    def _check_size(self, size: int, quota_left: int) -> None:
        if size > (limit := self._settings.max_upload_mb) * MB:
            raise TooLarge(f"An upload may have up to {limit:,} MB (POSTROOM_MAX_UPLOAD_MB), and this one has more.")
        if size > quota_left:
            raise quota_error(self._settings, quota_left)


def _storable_filename(filename: str) -> str:
    """SQLite and PostgreSQL reject lone surrogates, and PostgreSQL also rejects NUL."""
    return filename[:MAX_ORIGINAL_CHARACTERS].encode(errors="replace").decode().replace("\0", "")


def _message_id_by_file_id(db: sa.Connection, caller: Caller, id: str) -> dict[str, str]:
    known = visible_to(caller) if caller.has_scope(Scope.READ) else attachment.c.mailbox == uploads_mailbox(caller)
    row = db.execute(RECORDS.where(attachment.c.id == id, known)).first() if could_be_id(id) else None
    if row is None:
        raise NotFound("You have no upload with that id. It may have been deleted, or have expired.")
    if row.m_origin != Origin.UPLOAD:
        raise Forbidden(f"{id} is not an upload. Mail is erased by the operator, with `postroom erase`.")
    if row.parent_id:
        raise InvalidArgument(f"{id} lies inside {row.parent_id}. Delete the uploaded file, and all it holds goes too.")
    files = sa.select(*attachment.c["id", "message_id"]).where(attachment.c.message_id == row.message_id)
    return dict(db.execute(files).all())
