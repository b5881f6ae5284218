"""Opens the catalog database, and provides its read and write transactions."""

import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from pipeline import progress
from pipeline.errors import InvalidArgument, PostroomError, Unavailable
from pipeline.model import now
from pipeline.store.catalog.migrations import migrate
from pipeline.store.catalog.postgresql import Postgresql
from pipeline.store.catalog.schema.columns import Timestamp
from pipeline.store.catalog.sqlite import Sqlite

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

Query = sa.Select[*tuple[Any, ...]]


class DatabaseUnavailable(Unavailable):
    """The database itself is down, so the error cannot be recorded on a job."""


class Catalog:
    def __init__(self, url: str) -> None:
        address = _parse_url(url)
        kind: type[Sqlite | Postgresql] = Sqlite if address.drivername == "sqlite" else Postgresql
        # SQL parameters are hidden because they hold mail and credentials, and errors are logged.
        self._database = kind(address, json_serializer=partial(json.dumps, ensure_ascii=False), hide_parameters=True)
        self.engine = self._database.engine
        try:
            migrate(self.read, self._migrating)
        except PostroomError:
            self.close()
            raise

    @classmethod
    def in_folder(cls, folder: Path) -> "Catalog":
        return cls(sa.URL.create("sqlite", database=str(folder / "catalog.db")).render_as_string())

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Opens a transaction that reads one consistent snapshot and blocks no writer."""
        return self._transaction(self._database.begin_read)

    @contextmanager
    def write(self, *, long: bool = False) -> Iterator[sa.Connection]:
        """Commits when the block ends. Keep it short and do not nest it: SQLite has one writer at a time.

        On PostgreSQL, a pause between statements or a wait for a lock times out after seconds, unless `long` is set.
        """
        begin = self._database.begin_long_write if long else self._database.begin_write
        with self._database.writer, self._transaction(begin) as db:
            yield db.execution_options(long=long)
        progress.report()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _migrating(self) -> Iterator[sa.Connection]:
        with self.write(long=True) as db:
            advisory_lock(db, "migrate")
            self._database.check_supported(db)
            yield db

    @contextmanager
    def _transaction(self, begin: str | None) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as db:
                if begin:
                    db.exec_driver_sql(begin)
                yield db
        except sa.exc.DBAPIError as error:
            if not self._database.is_outage(error):
                raise
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            message = f"The database {self.engine.url.database} cannot be used: {cause}."
            raise DatabaseUnavailable(message) from error


def _parse_url(url: str) -> sa.URL:
    """Rejects an unescaped @ in a password, because errors would show the rest of it as the host or database."""
    with suppress(ValueError, sa.exc.ArgumentError):
        address = sa.make_url(url)
        if address.drivername == "sqlite" or "@" not in f"{address.host}{address.database}":
            return address
    raise InvalidArgument("POSTROOM_DATABASE_URL cannot be read. In a password, write @ as %40.")


class _Clock(FunctionElement[int]):
    """Microseconds since 1970 on the clock that all hosts share. SQLite runs on this process's clock."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(_Clock, "sqlite")
def _sqlite_clock(_: _Clock, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(sa.bindparam(None, callable_=now, type_=Timestamp), **options)


@compiles(_Clock, "postgresql")
def _postgresql_clock(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000000 AS BIGINT)"


def sql_now(plus_seconds: float = 0) -> sa.ColumnElement[datetime]:
    """The database's time as an SQL expression, for leases and jobs' due times."""
    return sa.type_coerce(_Clock() + round(plus_seconds * 1_000_000), Timestamp)


def database_now(db: sa.Connection) -> datetime:
    return db.execute(sa.select(sql_now())).scalar_one()


def advisory_lock(db: sa.Connection, name: str) -> None:
    """Takes a named lock until the write transaction ends. SQLite needs none, since it has one writer at a time."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(name, 0))))


def try_advisory_lock(db: sa.Connection, name: str) -> bool:
    """Like `advisory_lock`, but returns False at once if another transaction has the lock."""
    lock = sa.func.pg_try_advisory_xact_lock(sa.func.hashtextextended(name, 0))
    return db.dialect.name != "postgresql" or bool(db.scalar(sa.select(lock)))


def upsert(db: sa.Connection, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
    """Returns an INSERT with the `on_conflict_…` methods, which are the same for both databases."""
    if db.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def stream_rows(db: sa.Connection, query: Query) -> sa.CursorResult[Any]:
    """Fetches rows as they are consumed. By default, PostgreSQL's driver loads them all first."""
    return db.execute(query, execution_options={"stream_results": True, "max_row_buffer": 100})


def where_in(db: sa.Connection, query: Query, column: sa.Column[str], values: Iterable[str]) -> list[Any]:
    """Runs `query` with `column IN values`, in chunks, because a statement's number of parameters is limited."""
    rows: list[Any] = []
    remaining = iter(values)
    while chunk := list(islice(remaining, 500)):
        rows += db.execute(query.where(column.in_(chunk)))
    return rows


def is_one_of(db: sa.Connection, column: sa.Column[Any], values: list[str] | list[int]) -> sa.ColumnElement[bool]:
    """Returns an IN condition that passes any number of values as one parameter."""
    each = sa.func.json_each if db.dialect.name == "sqlite" else sa.func.json_array_elements_text
    value = each(sa.literal(values, sa.JSON)).table_valued("value").c.value
    return column.in_(sa.select(sa.cast(value, sa.BigInteger) if isinstance(column.type, sa.Integer) else value))
