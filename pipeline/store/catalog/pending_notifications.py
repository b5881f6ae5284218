"""Stores providers' notifications until a sweep applies them. Storing one needs no lock that a worker can hold.

A notification for a mailbox that already has one pending is merged with it, so the storage is bounded by the number of
mailboxes. Names that are not connected mailboxes are ignored.
"""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.operating_system.files import retry_while_in_use
from pipeline.store.catalog.database import Catalog, where_in
from pipeline.store.catalog.schema import mailbox, notification
from pipeline.store.objects.folder import flush

MOST_PER_SWEEP = 10_000  # each is an SQL parameter

# Gets a transaction, the mailboxes to sync and those of them to renew. Returns the mailboxes to keep for a later sweep.
# It must lock the sync job of every other mailbox, so that no sync starts while a notification can still be merged.
Apply = Callable[[sa.Connection, set[str], set[str]], set[str]]

_CONNECTED = sa.select(mailbox.c.grant_id, mailbox.c.name).where(mailbox.c.grant_id.is_not(None))
_RENEW = sa.bindparam("renewal", type_=sa.Boolean)
# The table has no unique index, because a conflict on one would wait for the transaction that is deleting the row.
_INSERT_UNLESS_PENDING = notification.insert().from_select(
    ["mailbox", "renew"],
    _CONNECTED.with_only_columns(mailbox.c.name, _RENEW).where(
        mailbox.c.name.in_(sa.bindparam("names", expanding=True)),
        ~sa.exists().where(notification.c.mailbox == mailbox.c.name, notification.c.renew == _RENEW),
    ),
)
_UNLOCKED_ROWS = sa.select(notification).limit(MOST_PER_SWEEP).with_for_update(skip_locked=True)


class NotificationRows:
    """On PostgreSQL, a pending notification is a row of the `notification` table."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def add(self, names: Collection[str], renew: bool) -> None:
        with self._catalog.write() as db:
            db.execute(_INSERT_UNLESS_PENDING, {"names": list(names), "renewal": renew})

    def consume(self, apply: Apply) -> None:
        with self._catalog.write() as db:
            if rows := db.execute(_UNLOCKED_ROWS).all():
                kept = apply(db, {row.mailbox for row in rows}, {row.mailbox for row in rows if row.renew})
                if applied := [row.key for row in rows if row.mailbox not in kept]:
                    db.execute(notification.delete().where(notification.c.key.in_(applied)))


class NotificationFiles:
    """SQLite has one write lock, so a pending notification is an empty file in a folder beside the catalog.

    The file is named `<grant id>.sync` or `<grant id>.renew`, because an address may not be a valid file name. A new
    `connect` changes the grant id, and itself causes a sync and a new subscription.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        database = Path(str(catalog.engine.url.database))
        self._folder = database.with_name(f"{database.stem}-notifications")  # `catalog.db*` must match only files

    def add(self, names: Collection[str], renew: bool) -> None:
        with self._catalog.read() as db:
            rows = where_in(db, _CONNECTED, mailbox.c.name, names)
        with self._map_errors():
            if not self._folder.is_dir():
                self._folder.mkdir(exist_ok=True)
                flush(self._folder.parent)
            for row in rows:
                retry_while_in_use((self._folder / f"{row.grant_id}.{'renew' if renew else 'sync'}").touch)
            flush(self._folder)

    def consume(self, apply: Apply) -> None:
        """Deletes the files only after the commit. SQLite has no row locks, so `apply` keeps no mailbox for later."""
        with self._map_errors():
            if not any(self._files()):
                return
            with self._catalog.write() as db:
                taken = self._take_files()
                grants = {file.name.partition(".")[0] for file in taken}
                names = dict(where_in(db, _CONNECTED, mailbox.c.grant_id, grants))
                to_renew = {file.name.partition(".")[0] for file in taken if file.suffix == ".renew"}
                apply(db, set(names.values()), {names[grant] for grant in to_renew & names.keys()})
            for file in taken:
                retry_while_in_use(file.unlink, missing_ok=True)

    def _take_files(self) -> set[Path]:
        """Renames the files, so that deleting them cannot delete a notification that arrives after the commit.

        This includes the files that another sweep has renamed, because its process may have been killed.
        """
        sweep, taken = secrets.token_hex(8), set()
        for file in list(islice(self._files(), MOST_PER_SWEEP)):
            with suppress(FileNotFoundError):  # the previous sweep has just deleted it
                taken.add(retry_while_in_use(file.replace, file.with_stem(f"{file.name.partition('.')[0]}.{sweep}")))
        return taken

    def _files(self) -> Iterator[Path]:
        with suppress(FileNotFoundError):  # the first notification creates the folder
            yield from (file for file in self._folder.iterdir() if file.suffix in (".sync", ".renew"))

    @contextmanager
    def _map_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"The folder {self._folder} cannot be used: {error}.") from error
