"""The search index of one installation or machine, which follows the catalog's log of changes.

Any process that needs the index applies the log itself, one batch at a time, unless another process is writing.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.model import Caller
from pipeline.search.analysis.analyzer import analyze_all
from pipeline.search.engines.protocol import PARTLY_INDEXED, Engine, Writer
from pipeline.search.index.documents import Analyzer
from pipeline.search.index.state import IndexState
from pipeline.search.index.updating import apply_batch, purge_erased
from pipeline.search.query.tree import AllOf, Keyword, Node, Not
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import attachment, index_log
from pipeline.store.catalog.tables.index_log import assign_positions, erased_ids_after, ids_after, is_after
from pipeline.store.catalog.tables.records import visible_to

log = logging.getLogger(__name__)

BATCH_SECONDS = 2.0
POLL_SECONDS = 0.02  # between two batches, a writer pauses for twice this time, so that a waiting one gets its turn
FEW_FILES = 50  # a strict query matches this many files by their stored text instead of waiting for them
WAIT_SECONDS = 30.0  # the longest wait of a strict query for an index that is catching up
STALLED_SECONDS = 10.0  # the longest wait for another process that makes no progress

BUILDING = "The search index is being built. That is fastest while `postroom serve` or `postroom reindex` runs."
BEHIND = "The search index is catching up with recent changes."
LOCKED = "Another Postroom process is writing to the search index. If this lasts, it is frozen: resume or end it."


@dataclass(frozen=True)
class Lag:
    position: int  # the index has every change up to this position in the log
    cause: str | None  # a sentence on why it lacks later ones, or None if it is current


def count_unindexed(db: sa.Connection, caller: Caller, lag: Lag) -> int:
    """Counts the caller's files that the index lacks, or holds as they were before a change."""
    if lag.cause is None:
        return 0
    changed = attachment.c.id.in_(sa.select(index_log.c.attachment_id).where(is_after(lag.position)))
    return db.scalar(sa.select(sa.func.count()).where(changed, visible_to(caller), ~attachment.c.decoration)) or 0


class SearchIndex:
    def __init__(
        self, catalog: Catalog, open_engine: Callable[[], Engine], has_service: Callable[[], bool] = lambda: False
    ) -> None:
        """`has_service` says whether a running service keeps this index current."""
        self._has_service = has_service
        self.catalog = catalog
        self._open_engine = open_engine
        self.was_written = False  # by this process

    @cached_property
    def engine(self) -> Engine:
        return self._open_engine()

    def state(self) -> IndexState | None:
        """Returns None if the index is missing, damaged, or made by another version or from another catalog."""
        saved = self.engine.state()
        with self.catalog.read() as db:
            return IndexState.if_valid(db, saved)

    def advance(self, seconds: float, analyzer: Analyzer = analyze_all) -> Lag:
        """Applies one batch of about this duration, unless the index is current or another process is writing."""
        last, complete = assign_positions(self.catalog)
        state, cause = self.state(), BEHIND
        if not state or state.position < last:
            with self.engine.writing() as writer:
                if writer:
                    self.was_written = True
                    state = self.state() or self._start_again(writer)
                    state = apply_batch(self.catalog, writer, state, seconds, analyzer)
                else:
                    cause = LOCKED
        if state and state.position >= last and complete:
            return Lag(state.position, None)
        if not state or state.position < state.built_at:
            cause = BUILDING if cause == BEHIND else f"The search index is being built. {cause}"
        return Lag(state.position if state else 0, cause)

    def catch_up(self, seconds: float) -> Lag:
        """Applies the log, or waits for the process that is applying it, for about this long at most."""
        deadline = time.monotonic() + seconds
        target: int | None = None  # the changes that commit after this call began are not waited for
        while True:
            lag = self._advance_if_possible(min(deadline - time.monotonic(), BATCH_SECONDS))
            if lag.cause and target is None:
                last, complete = assign_positions(self.catalog)
                target = last if complete else None
            if lag.cause is None or (target and lag.position >= target):
                return Lag(lag.position, None)
            if time.monotonic() >= deadline:
                return lag
            time.sleep(2 * POLL_SECONDS)

    def was_lost(self, lag: Lag) -> bool:
        """True if the index is missing or damaged, or its build started again after `catch_up` returned this lag."""
        return (state := self.state()) is None or state.position < lag.position

    def not_erased(self, db: sa.Connection, lag: Lag) -> Node:
        """Excludes the erased files that a lagging index still holds, so that they give no count and no suggestion."""
        state = self.state() if lag.cause else None
        ids = erased_ids_after(db, max(lag.position, state.purged)) if state else []
        return Not(Keyword("id", tuple(ids))) if ids else AllOf(())

    def make_current(self, report: Callable[[int, int], None] = lambda *_: None) -> None:
        """Applies the whole log, however long that takes. `report` gets the number of changes done and their total."""
        first = state.position if (state := self.state()) else 0
        last, complete = assign_positions(self.catalog)

        def is_done(lag: Lag) -> bool:
            report(max(min(lag.position, last) - first, 0), last - first)
            return complete and lag.position >= last > 0

        self._advance_until(self.advance, is_done, float("inf"))

    def wait_until_nearly_current(self) -> None:
        """Raises `Unavailable`, with the cause, if many files are still missing at the deadline."""

        def few_are_left(lag: Lag) -> bool:
            with self.catalog.read() as db:
                return len(ids_after(db, lag.position, FEW_FILES + 1)) <= FEW_FILES

        # Matching a few new files by their stored text is faster than a commit, which a service will make anyway.
        if self._has_service() and (state := self.state()) and few_are_left(Lag(state.position, BEHIND)):
            return
        self._advance_until(self._advance_if_possible, few_are_left, WAIT_SECONDS)

    def matching_ids(self, db: sa.Connection, node: Node) -> tuple[set[str], list[str]]:
        """Returns the index's matches, and the ids of the few files that it does not hold as `db` sees them."""
        for _ in range(2):  # the query itself may find damage, or another process may start a new build during it
            self.wait_until_nearly_current()
            if (before := self.state()) is None:
                if len(unindexed := self._unindexed(db, 0)) <= FEW_FILES:
                    return set(), unindexed
                continue
            try:
                ids, partly_indexed = set(self.engine.ids(node)), self.engine.ids(PARTLY_INDEXED)
            except Unavailable:
                if self._is_same_build(before):
                    raise
                continue
            if self._is_same_build(before):
                unindexed = sorted({*self._unindexed(db, before.position), *partly_indexed})
                return ids.difference(unindexed), unindexed
        raise Unavailable(f"{BUILDING} Try again.")

    def clear(self) -> None:
        if not self._write(lambda writer: writer.clear(), STALLED_SECONDS):
            raise Unavailable(LOCKED)

    def needs_purge(self) -> bool:
        state = self.state()
        with self.catalog.read() as db:
            return bool(state and erased_ids_after(db, state.purged))

    def purge(self, seconds: float) -> bool:
        """Removes the words of erased files from the disk. Returns False if another process writes for this long."""

        def write(writer: Writer) -> None:
            if state := self.state():
                purge_erased(self.catalog, writer, state, self.state)
            else:
                writer.clear()  # an index that cannot be used may still hold the words

        assign_positions(self.catalog)
        return (bool(self.state()) and not self.needs_purge()) or self._write(write, seconds)

    def _advance_if_possible(self, seconds: float) -> Lag:
        """An index that cannot be written, as on a full disk, can still be read."""
        try:
            return self.advance(seconds)
        except Unavailable as error:
            return Lag(state.position if (state := self.state()) else 0, str(error))

    def _advance_until(self, advance: Callable[[float], Lag], is_enough: Callable[[Lag], bool], seconds: float) -> None:
        started = progressed_at = time.monotonic()
        lag = advance(BATCH_SECONDS / 4)
        while lag.cause and not is_enough(lag):
            now = time.monotonic()
            if now - started > seconds or now - progressed_at > STALLED_SECONDS:
                raise Unavailable(f"The search index lacks files. {lag.cause}")
            time.sleep(2 * POLL_SECONDS)
            before, lag = lag, advance(BATCH_SECONDS)
            if lag.position != before.position:
                progressed_at = time.monotonic()

    def _start_again(self, writer: Writer) -> IndexState:
        writer.clear()
        with self.catalog.read() as db:
            state = IndexState.empty(db)
        if state.built_at > FEW_FILES:
            log.info("The search index is missing, damaged or out of date, and is built from the database.")
        writer.replace([], [], state.to_json())  # so that other processes can search during the first batch
        return state

    def _write(self, write: Callable[[Writer], None], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            with self.engine.writing() as writer:
                if writer:
                    write(writer)
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)

    def _is_same_build(self, earlier: IndexState) -> bool:
        return (state := self.state()) is not None and state.build == earlier.build

    def _unindexed(self, db: sa.Connection, position: int) -> list[str]:
        """A row that has no position in `db` is uncommitted, or has got one since and may have been applied.

        Rows that are too new for `db` count too, because the index skips a change that such a row supersedes.
        """
        rows = db.execute(sa.select(*index_log.c["key", "attachment_id", "position"]).where(is_after(position))).all()
        applied: set[int] = set()
        with self.catalog.read() as latest:
            newer = ids_after(latest, position)
            if keys := [row.key for row in rows if row.position is None]:
                among = index_log.c.key.between(min(keys), max(keys))
                applied = set(latest.scalars(sa.select(index_log.c.key).where(among, index_log.c.position <= position)))
        return sorted({*newer, *(row.attachment_id for row in rows if row.key not in applied)})
