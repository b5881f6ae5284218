"""The log of changes to what is searchable. Rows are only added, and every search index follows them by position.

Positions are in commit order. SQLite has one writer, so a row gets its position when it is written. On PostgreSQL a
row with a lower key may commit later, so positions are assigned after commit, as for the feed (see `sequencer`).
"""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from pipeline.store.catalog.database import Catalog, sql_now, try_advisory_lock
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema import index_log as log

POSITIONS_PER_TRANSACTION = 20_000

_LAST_POSITION = sa.select(sa.func.coalesce(sa.func.max(log.c.position), 0)).correlate(None)
_INSERT = {
    "sqlite": log.insert().values(at=sql_now(), position=_LAST_POSITION.scalar_subquery() + 1).inline(),
    "postgresql": log.insert().values(at=sql_now()).inline(),
}
_IDS_OF_BLOBS = (
    sa.select(attachment.c.id)
    .where(attachment.c.blob_key.in_(sa.bindparam("blobs", expanding=True)))
    .order_by(attachment.c.blob_key)  # copies that are next to each other in the log are analyzed once
)
_WITHOUT_POSITION = sa.select(log.c.key, log.c.attachment_id).where(log.c.position.is_(None))
# ORDER BY makes PostgreSQL use the index even if its statistics still show many rows without a position.
_ONE_WITHOUT_POSITION = _WITHOUT_POSITION.order_by(log.c.position).limit(1)
_ROW_AT = sa.select(log.c.attachment_id, log.c.at).where(log.c.position == sa.bindparam("position"))

_later = log.alias("later")
_IS_SUPERSEDED = sa.exists().where(_later.c.attachment_id == log.c.attachment_id, _later.c.position > log.c.position)
_CHANGES = (
    sa.select(*log.c["position", "attachment_id", "erased"], _IS_SUPERSEDED.label("superseded"), attachment.c.pages)
    .outerjoin_from(log, attachment, attachment.c.id == log.c.attachment_id)
    .where(log.c.position > sa.bindparam("after"))
    .order_by(log.c.position)
    .limit(sa.bindparam("most"))
)


def log_changes(db: sa.Connection, ids: Iterable[str], *, erased: bool = False) -> None:
    """Call it in every transaction that changes what `load_documents` returns for these attachments."""
    if rows := [{"attachment_id": id, "erased": erased} for id in ids]:
        db.execute(_INSERT[db.dialect.name], rows)


def log_blob_changes(db: sa.Connection, blob_keys: list[int]) -> None:
    """The caller must hold the blob rows' locks, so that no attachment of these blobs is added meanwhile."""
    log_changes(db, db.scalars(_IDS_OF_BLOBS, {"blobs": blob_keys}).all())


def last_position(db: sa.Connection) -> int:
    return int(db.execute(_LAST_POSITION).scalar_one())


def assign_positions(catalog: Catalog) -> tuple[int, bool]:
    """Returns the last position, and whether every committed row has one. It waits for no other process."""
    with catalog.read() as db:
        if db.scalar(_ONE_WITHOUT_POSITION) is None:
            return last_position(db), True
    while True:
        with catalog.write() as db:
            if not try_advisory_lock(db, "index_log"):
                return last_position(db), False
            if assign_next_positions(db) < POSITIONS_PER_TRANSACTION:
                return last_position(db), True


def assign_next_positions(db: sa.Connection) -> int:
    """Returns how many rows got a position. Only one transaction at a time may call it."""
    position = sa.func.row_number().over(order_by=log.c.key) + last_position(db)
    rows = _WITHOUT_POSITION.add_columns(position.label("position")).order_by(log.c.key)
    numbered = rows.limit(POSITIONS_PER_TRANSACTION).subquery()
    return db.execute(log.update().where(log.c.key == numbered.c.key).values(position=numbered.c.position)).rowcount


def fingerprint(db: sa.Connection, position: int) -> str | None:
    """Identifies the log's history up to a position. It differs in another catalog, and after a restored backup."""
    row = db.execute(_ROW_AT, {"position": position}).first()
    return f"{row.attachment_id} {row.at.isoformat()}" if row else None


def changes_after(db: sa.Connection, position: int, most: int) -> Sequence[Any]:
    """A row is `superseded` if the log has a later one for the same attachment."""
    return db.execute(_CHANGES, {"after": position, "most": most}).all()


def is_after(position: int) -> sa.ColumnElement[bool]:
    return (log.c.position > position) | log.c.position.is_(None)


def ids_after(db: sa.Connection, position: int, most: int | None = None) -> list[str]:
    return list(db.scalars(sa.select(log.c.attachment_id).where(is_after(position)).distinct().limit(most)))


def erased_ids_after(db: sa.Connection, position: int) -> list[str]:
    return list(db.scalars(sa.select(log.c.attachment_id).where(log.c.erased == sa.true(), is_after(position))))
