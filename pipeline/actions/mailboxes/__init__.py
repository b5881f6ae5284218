"""Connects and disconnects mailboxes. Running workers pick up the changes from the catalog."""

import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from pipeline.actions.guard import Permit
from pipeline.errors import InvalidArgument, NeedsAuth, NotFound, PostroomError
from pipeline.jobs.providers.connections import Connections
from pipeline.jobs.tasks.backfill import start_backfill
from pipeline.model import OPERATOR, Json, MailboxState, now, timestamp
from pipeline.sources import PROVIDERS
from pipeline.sources.folder_choice import FolderChoice, ListedFolder
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import job, mailbox
from pipeline.store.catalog.tables.audit import record_audit
from pipeline.store.catalog.tables.job_table import Kind, Lane, State, Work, enqueue, wake_jobs
from pipeline.store.catalog.tables.mailboxes import ensure_mailbox, parse_mailbox_name
from pipeline.store.catalog.tables.subscriptions import subscription_columns, to_subscription
from pipeline.store.secrets.vault import Vault

DEFAULT_SINCE = timedelta(days=30)

_NO_PROBLEM = {"state": MailboxState.OK} | dict.fromkeys(
    ("problem", "subscription_problem", "listener_problem", "paused_until")
)
# The fields of stored credentials that are no secret, for all providers.
_LOGIN_DETAILS = (
    *("host", "port", "username", "implicit_tls", "ca", "ca_file", "authserv_id"),
    *("smtp_host", "smtp_port", "write_without_smtp"),
    *("kind", "client_id", "tenant", "user", "write", "drive"),
)


def parse_address(typed: str) -> str:
    name = parse_mailbox_name(typed)
    if not re.fullmatch(r"[^@\s<>]+@[^@\s<>]+", name):
        raise InvalidArgument(f"{typed!r} is not a mail address. Give one such as ap@example.com.")
    return name


@dataclass(frozen=True)
class MailboxOptions:
    name: str
    since: datetime
    folders: FolderChoice
    bodies: bool
    backfills: bool = False  # true if a change has started a backfill


class Mailboxes:
    """A write is audited as the operator's, unless it has a `permit`, for which the guard has written the row."""

    def __init__(self, catalog: Catalog, vault: Vault, connections: Connections) -> None:
        self._catalog = catalog
        self._vault = vault
        self._connections = connections

    def connect(
        self,
        provider: str,
        address: str,
        credentials: Json,
        since: datetime | None = None,
        folders: FolderChoice | None = None,
        bodies: bool | None = None,
        permit: Permit | None = None,
    ) -> str:
        """Returns the mailbox's name. Connecting again replaces the credentials and keeps any option left out."""
        name = parse_address(address)
        _check_since(since)
        with self._catalog.write() as db:
            ensure_mailbox(db, name)
            row = lock_mailbox_row(db, name)
            if row.provider not in (None, provider):
                other = PROVIDERS[row.provider].command
                raise InvalidArgument(f"{name} was connected with `connect {other}`; both would take each message in.")
            changes = {
                "provider": provider,
                "credentials": self._vault.seal(credentials),
                "grant_id": secrets.token_hex(8),  # a new value makes workers drop their old sessions
                "since": since or row.since or now() - DEFAULT_SINCE,
                "folders": asdict(folders) if folders else row.folders,
                "bodies": row.bodies if bodies is None else bodies,
                "connected_at": row.connected_at or now().replace(microsecond=0),  # Graph's times are whole seconds
                "subscription": None,  # the next sync subscribes again, in case it was lost or its secret changed
            }
            db.execute(mailbox.update().where(mailbox.c.name == name), changes | _NO_PROBLEM)
            takes_more = folders or (bodies and not row.bodies) or (since and row.since and since < row.since)
            _restart_jobs(db, name, backfill=bool(row.since and takes_more))
            _audit(db, permit, "connect", name, provider=provider)
        return name

    def change(
        self,
        address: str,
        since: datetime | None,
        folders: FolderChoice,
        reset_folders: bool,
        bodies: bool | None,
        permit: Permit | None = None,
    ) -> MailboxOptions:
        """Keeps the credentials and any option left out. `folders` adds to the earlier choice, unless that is reset."""
        name = parse_mailbox_name(address)
        _check_since(since)
        with self._catalog.write() as db:
            row = lock_mailbox_row(db, name)
            if row.credentials is None:
                fix = "Run `postroom connect` first" if row.provider else "For its bodies, import again with --bodies"
                raise InvalidArgument(f"{name} is not connected. {fix}.")
            old = _options(row)
            folders = (FolderChoice() if reset_folders else old.folders).updated(folders)
            new = MailboxOptions(name, since or old.since, folders, old.bodies if bodies is None else bodies)
            changes = {"since": new.since, "folders": asdict(folders), "bodies": new.bodies}
            # A new grant id makes workers drop the sessions that have the old options.
            db.execute(mailbox.update().where(mailbox.c.name == name), changes | {"grant_id": secrets.token_hex(8)})
            takes_more = new.since < old.since or folders != old.folders or new.bodies > old.bodies
            _restart_jobs(db, name, backfill=takes_more)
            _audit(db, permit, "mailbox set", name, since=timestamp(new.since), bodies=new.bodies)
        return replace(new, backfills=takes_more)

    def options(self, name: str) -> MailboxOptions:
        return _options(self._connected_row(name))

    def login_details(self, name: str) -> Json:
        """Returns the credentials without their secrets, or nothing if they were stored under another secret key."""
        with suppress(NeedsAuth):
            stored = self._vault.unseal(self._connected_row(name).credentials)
            return {key: stored[key] for key in _LOGIN_DETAILS if key in stored}
        return {}

    def folders(self, name: str) -> list[ListedFolder]:
        """Asks the provider."""
        with self._connections.open_unpooled(self._connected_row(name)) as source:
            return source.folders()

    def _connected_row(self, name: str) -> sa.Row[Any]:
        with self._catalog.read() as db:
            row = db.execute(sa.select(mailbox).where(mailbox.c.name == parse_mailbox_name(name))).first()
        if row is None or row.credentials is None:
            raise NotFound(f"{name} is not connected.")
        return row

    def disconnect(self, address: str, permit: Permit | None = None) -> str | None:
        """Deletes the credentials and keeps the attachments. Returns the error message if unsubscribing failed."""
        name, problem = parse_mailbox_name(address), None
        with self._catalog.write() as db:
            row = lock_mailbox_row(db, name)
            if row.credentials is None:
                raise InvalidArgument(f"{name} is not connected.")
            # Jobs are deleted first, or a sync would subscribe again. With no cursor, a later `connect` lists all mail.
            db.execute(
                job.delete().where(
                    job.c.mailbox == name, job.c.kind.in_([Kind.SYNC, Kind.BACKFILL, Kind.INGEST, Kind.LOCATE])
                )
            )
            forgotten = dict.fromkeys(("credentials", "grant_id", "cursor")) | subscription_columns(None)
            db.execute(mailbox.update().where(mailbox.c.name == name), forgotten | _NO_PROBLEM)
            _audit(db, permit, "disconnect", name)
        if subscription := to_subscription(row.subscription):
            try:
                with self._connections.open_unpooled(row) as source:
                    source.unsubscribe(subscription)
            except PostroomError as error:
                problem = str(error)
        return problem


def _audit(db: sa.Connection, permit: Permit | None, action: str, name: str, **detail: object) -> None:
    if permit:
        permit.result |= detail
    else:
        record_audit(db, OPERATOR, action, name, **detail)


def _check_since(since: datetime | None) -> None:
    if since and since > now():
        raise InvalidArgument(f"{since:%Y-%m-%d} is in the future. Give the date from which to take mail.")


def _options(row: sa.Row[Any]) -> MailboxOptions:
    folders = FolderChoice(**{name: tuple(names) for name, names in (row.folders or {}).items()})
    return MailboxOptions(row.name, row.since, folders, row.bodies)


def _restart_jobs(db: sa.Connection, name: str, backfill: bool) -> None:
    """Running jobs use the old credentials, period and folders, so their leases are revoked."""
    running_or_failed = job.update().where(job.c.mailbox == name, job.c.state != State.WAITING)
    db.execute(running_or_failed.values(state=State.WAITING, attempts=0, lease=None))
    if backfill:
        start_backfill(db, name)
    enqueue(db, Lane.MAIL, [Work(Kind.SYNC, name, mailbox=name)])
    wake_jobs(db, job.c.mailbox == name)


def lock_mailbox_row(db: sa.Connection, name: str) -> sa.Row[Any]:
    row = db.execute(sa.select(mailbox).where(mailbox.c.name == name).with_for_update()).first()
    if row is None:
        raise NotFound(f"There is no mailbox {name}. `postroom status` lists them.")
    return row
