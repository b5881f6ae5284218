"""Adds, lists and removes the passwords of locked files."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipeline.actions.access.administration import administering
from pipeline.actions.guard import Guard
from pipeline.addresses import parse_allowlist
from pipeline.errors import InvalidArgument, NotFound
from pipeline.jobs.erasure.catalog_rows import wait_for_erasures
from pipeline.jobs.queue.inline_runner import finish_works
from pipeline.jobs.queue.worker import Worker
from pipeline.model import Caller, Status, now
from pipeline.store.catalog.database import Catalog, upsert
from pipeline.store.catalog.schema import attachment, blob, message
from pipeline.store.catalog.schema.passwords import file_password
from pipeline.store.catalog.tables.job_table import Kind, Lane, Work, enqueue
from pipeline.store.secrets.file_passwords import applies_to
from pipeline.store.secrets.vault import Vault

MAX_PASSWORD_CHARACTERS = 255  # the most that Office accepts
_NAME = re.compile(r"\w[\w.@ -]{0,63}")
_IS_LOCKED = attachment.c.status == Status.LOCKED


@dataclass(frozen=True)
class PasswordRecord:
    name: str
    senders: list[str]  # empty if it is tried on every file
    created_at: datetime


@dataclass(frozen=True)
class UnlockResult:
    opened: int  # the attachments that were locked, and are not any more
    locked: int  # the attachments from the password's senders that are still locked


class Passwords:
    def __init__(self, catalog: Catalog, vault: Vault, guard: Guard, wake_workers: Callable[[], None]) -> None:
        self._catalog = catalog
        self._vault = vault
        self._guard = guard
        self._wake_workers = wake_workers

    def add(
        self, name: str, typed_senders: Sequence[str], ask: Callable[[], str], *, caller: Caller | None = None
    ) -> PasswordRecord:
        """`ask` returns the password. It is called after the other arguments have been checked.

        `caller` is None for the command line. Invalid arguments are not audited, since one may be the password.
        """
        if not _NAME.fullmatch(name):
            raise InvalidArgument("A password's name has up to 64 letters, digits, spaces and . @ _ - signs.")
        senders = sorted({entry for typed in typed_senders for entry in _parse_senders(typed)})
        password = ask()
        if not 0 < len(password) <= MAX_PASSWORD_CHARACTERS or re.search("[\0\ud800-\udfff]", password):
            raise InvalidArgument(f"A password has 1 to {MAX_PASSWORD_CHARACTERS} characters of UTF-8 text.")
        record, sealed = PasswordRecord(name, senders, now()), self._vault.seal({"password": password})
        with administering(self._guard, caller, "password.add", name) as audit, self._catalog.write() as db:
            insert = upsert(db, file_password).on_conflict_do_nothing().returning(file_password.c.name)
            if not db.scalar(insert, vars(record) | {"sealed": sealed}):
                raise InvalidArgument(f"There is a password named {name} already. Remove it, or choose another name.")
            audit(db, {"senders": senders})
        return record

    def try_in_background(self, added: PasswordRecord) -> None:
        """Leaves to the workers what `try_on_stored_files` does in the calling process."""
        _queue_unlocking(self._catalog, _files_from(self._catalog, added.senders, _IS_LOCKED))
        self._wake_workers()

    def records(self) -> list[PasswordRecord]:
        query = sa.select(*file_password.c["name", "senders", "created_at"]).order_by(file_password.c.name)
        with self._catalog.read() as db:
            return [PasswordRecord(*row) for row in db.execute(query)]

    def remove(self, name: str, *, caller: Caller | None = None) -> None:
        named = file_password.delete().where(file_password.c.name == name)
        with administering(self._guard, caller, "password.remove", name) as audit, self._catalog.write() as db:
            if not _NAME.fullmatch(name) or not db.execute(named).rowcount:
                raise NotFound("There is no password with this name. `postroom password list` shows the names.")
            audit(db, {})


def try_on_stored_files(worker: Worker, senders: Collection[str], report: Callable[[int], None]) -> UnlockResult:
    """Returns when the senders' locked files have been tried. `report` is called with the number of remaining jobs."""
    catalog = worker.context.catalog
    # A document is known to be locked only after its first extraction.
    unread = _files_from(catalog, senders, (attachment.c.status == Status.PENDING) & blob.c.reader_version.is_(None))
    finish_works(worker, [Work(Kind.EXTRACT, id) for id in sorted({row.blob_id for row in unread if row.blob_id})])
    before = _files_from(catalog, senders, _IS_LOCKED)
    finish_works(worker, _queue_unlocking(catalog, before), report)
    after = {row.id for row in _files_from(catalog, senders, _IS_LOCKED)}
    # A running worker may have opened an unread file before `before` was listed.
    unlocked = {row.id for row in _files_from(catalog, senders, blob.c.unlocked.is_(True))}
    was_locked = {row.id for row in before} | ({row.id for row in unread if not row.unlocked} & unlocked)
    return UnlockResult(len(was_locked - after), len(after))


def _queue_unlocking(catalog: Catalog, locked: Sequence[sa.Row[Any]]) -> list[Work]:
    works = [Work(Kind.REOPEN, id) for id in sorted({row.message_id for row in locked})]
    # A blob is both unlocked and `locked` if its password was removed before its text was extracted.
    works += [Work(Kind.EXTRACT, id, {"again": True}) for id in sorted({row.blob_id for row in locked if row.unlocked})]
    with catalog.write(long=True) as db:
        wait_for_erasures(db, works)
        enqueue(db, Lane.BACKFILL_TEXT, works)
    return works


def _files_from(catalog: Catalog, senders: Collection[str], which: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
    columns = (*attachment.c["id", "message_id"], message.c.sender_address, blob.c.id.label("blob_id"), blob.c.unlocked)
    query = sa.select(*columns).select_from(attachment.join(message).outerjoin(blob)).where(which)
    with catalog.read() as db:
        return [row for row in db.execute(query) if applies_to(senders, row.sender_address)]


def _parse_senders(typed: str) -> frozenset[str]:
    try:
        if entries := parse_allowlist(typed):
            return entries
    except ValueError as error:
        raise InvalidArgument(f"--from takes an address or a domain: {error}.") from None
    raise InvalidArgument("--from is empty. Give an address or a domain, or leave it out to try every file.")
