"""The catalog in a SQLite file."""

import sqlite3
import threading
import time
from typing import Any

import sqlalchemy as sa

BUSY_SECONDS = 60


class Sqlite:
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"  # after a plain BEGIN and a read, a write fails at once if another is running
    begin_long_write = begin_write

    def __init__(self, url: sa.URL, **options: Any) -> None:
        connect_args = {"timeout": BUSY_SECONDS, "isolation_level": None}
        self.engine = sa.create_engine(url, connect_args=connect_args, max_overflow=-1, **options)
        sa.event.listen(self.engine, "connect", _prepare)
        # SQLite polls for its write lock with growing sleeps. A thread that waits on this lock proceeds at once.
        self.writer = threading.Lock()

    def check_supported(self, db: sa.Connection) -> None:
        """Postroom needs no optional feature of SQLite."""

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        """SQLite reports a full disk and a mistake in the SQL with the same exception class."""
        primary_code = getattr(error.orig, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        return primary_code not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG)


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    # If two processes switch a new file to WAL at once, one fails without waiting for the busy timeout.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    # Without fullfsync, macOS leaves a commit in the drive's cache. Other systems ignore the setting.
    for pragma in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
