"""Adds notes on the files and mail that a search missed, limited to the caller's access and the query's operators."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.library.monitoring.mailbox_status import jobs_by_mailbox
from pipeline.library.results import SearchResults
from pipeline.library.search.folder_notes import folder_notes
from pipeline.model import Caller, MailboxState, Status, now
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.resolving import resolve_in_catalog
from pipeline.search.matching.sql import to_sql
from pipeline.search.matching.strict import visible_node
from pipeline.search.query.parser import Query, to_tree
from pipeline.search.query.query_scope import QueryScope, needs_text
from pipeline.search.query.tree import AllOf, Keyword, has_words
from pipeline.store.catalog.database import is_one_of
from pipeline.store.catalog.schema import PARTLY_READ, attachment, mailbox, thread_gap
from pipeline.store.catalog.tables.job_table import Kind, Lane, State
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX
from pipeline.store.catalog.tables.records import visible_to
from pipeline.thread_gap import HOW_TO_KEEP

MAX_NAMES = 3  # mailboxes or files in one note
UNREAD_NOTE = "Files whose text was not searched"
SYNC_ADVICE = "list_mailboxes or `postroom status` says more."

_UNREAD_LABELS = {
    Status.PENDING: "still being read",
    Status.LOCKED: "locked",
    Status.NEEDS_OCR: "without OCR",
    Status.FAILED: "failed",
    Status.CORRUPT: "corrupt",
    Status.TOO_LARGE: "too large",
    Status.UNSUPPORTED: "in an unsupported format",
    Status.LINKED: "only linked",
}
_CONTENT = sa.func.coalesce(attachment.c.sha256, attachment.c.id)  # equal for copies, which count once
_WordFilter = Callable[[Keyword], list[str] | None]


@dataclass(frozen=True)
class _Statements:
    mailboxes: sa.Select[Any]
    unread: sa.Select[Any, int]  # each status with its number of files
    partly_read: sa.Select[Any]  # newest first


def add_coverage_notes(
    db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query, results: SearchResults
) -> SearchResults:
    bounds = QueryScope.of(parsed)
    tree = to_tree(bounds.clauses)
    with_words = AllOf(tuple(filter(has_words, tree.parts)))
    statements = _statements(caller, AllOf(tuple(filterfalse(has_words, tree.parts))))
    mailboxes = [row for row in db.execute(statements.mailboxes) if bounds.admits_mailbox(row.name)]

    def matching_words(among: Keyword) -> list[str] | None:
        """Applies clauses such as `from:ann` and `-draft`. Returns None if there are none, or the index is down."""
        if with_words.parts:
            with suppress(Unavailable):
                return index.engine.ids(
                    AllOf((among, visible_node(caller), resolve_in_catalog(db, caller, with_words)))
                )
        return None

    notes: list[str] = []
    if any(needs_text(term) for clause in parsed.clauses for term in clause):
        no_full_match = all(hit.missing for hit in results.hits)
        # Every mailbox has photographs, so files with no text are mentioned only if no hit has all the words.
        kinds = _UNREAD_LABELS | ({Status.NO_TEXT: "with no text"} if no_full_match else {})
        if counts := _count_unread(db, statements.unread, kinds, matching_words):
            unread = tuple((kinds[status], f"status:{status} {bounds.written}".strip()) for status in counts)
            listed = ", ".join(f"{count:,} {kinds[status]} (status:{status})" for status, count in counts.items())
            notes.append(f"{UNREAD_NOTE}: {listed}. To list some, search for: {unread[0][1]}")
            results = replace(results, unread=unread)
        if no_full_match:
            notes += _partly_read_notes(db.execute(statements.partly_read).all(), matching_words)
    notes += folder_notes(db, caller, parsed)
    notes += _sync_notes(db, caller, [row for row in mailboxes if row.provider], bounds)
    if bounds.has_date_filter or not results.hits:
        notes += _start_date_notes(mailboxes, bounds)
    if all(hit.missing for hit in results.hits):
        notes += _bodies_notes(db, mailboxes)
    return replace(results, notes=(*results.notes, *notes))


@lru_cache(maxsize=64)
def _statements(caller: Caller, filters: AllOf) -> _Statements:
    """Each statement reads, through an index, only the files that it reports."""
    mailboxes = sa.select(mailbox).where(visible_to(caller, mailbox.c.name))
    scope = (~attachment.c.decoration, to_sql(filters, caller))
    # Naming the mailboxes lets the index on (mailbox, status) skip every file that is ready.
    unread = sa.select(attachment.c.status, sa.func.count(sa.distinct(_CONTENT))).where(
        attachment.c.mailbox.in_(mailboxes.with_only_columns(mailbox.c.name)),
        attachment.c.status.in_(sa.bindparam("statuses", expanding=True)),
        *scope,
    )
    # The subquery has no other condition, so that the planner uses the partial index.
    keys = sa.select(attachment.c.key).where(PARTLY_READ).correlate(None)
    partly_read = sa.select(attachment.c.id, _CONTENT.label("content")).where(
        attachment.c.key.in_(keys), visible_to(caller, attachment.c.mailbox + ""), *scope
    )
    return _Statements(
        mailboxes.order_by(mailbox.c.name),
        unread.group_by(attachment.c.status),
        partly_read.order_by(attachment.c.received_at.desc(), attachment.c.id),
    )


def _count_unread(
    db: sa.Connection, unread: sa.Select[Any, int], kinds: Mapping[Status, str], matching_words: _WordFilter
) -> dict[Status, int]:
    counts = dict(db.execute(unread, {"statuses": list(kinds)}).all())
    if counts and (ids := matching_words(Keyword("status", tuple(counts)))) is not None:
        counts = dict(db.execute(unread.where(is_one_of(db, attachment.c.id, ids)), {"statuses": list(kinds)}).all())
    return {status: counts[status] for status in kinds if status in counts}


def _partly_read_notes(rows: Sequence[sa.Row[Any]], matching_words: _WordFilter) -> Iterator[str]:
    if rows and (ids := matching_words(Keyword("id", tuple(row.id for row in rows)))) is not None:
        matching = set(ids)
        rows = [row for row in rows if row.id in matching]
    newest_copies: dict[str, str] = {}
    for row in rows:
        newest_copies.setdefault(row.content, row.id)
    if files := list(newest_copies.values()):
        yield f"Files whose text may be incomplete: {list_names(files)}. Reading one says why."


def _sync_notes(
    db: sa.Connection, caller: Caller, mailboxes: Sequence[sa.Row[Any]], bounds: QueryScope
) -> Iterator[str]:
    if not mailboxes:
        return
    jobs = jobs_by_mailbox(db, caller)
    gaps: defaultdict[str, list[str]] = defaultdict(list)
    for row in mailboxes:
        if (reason := _sync_problem(row, jobs[row.name])) and (
            row.last_sync is None or bounds.admits_after(row.last_sync)
        ):
            synced = f"last synced {row.last_sync:%Y-%m-%d %H:%M} UTC" if row.last_sync else "never synced"
            gaps[f"{reason}, so newer mail is missing"].append(f"{row.name} ({synced})")
        elif gap := _why_mail_is_missing(jobs[row.name]):
            gaps[gap].append(row.name)
    for gap, names in gaps.items():
        yield f"{gap}: {list_names(names)}."
    if gaps:
        yield SYNC_ADVICE


def _sync_problem(row: sa.Row[Any], jobs: Sequence[sa.Row[Any]]) -> str | None:
    syncs = [each for each in jobs if each.kind == Kind.SYNC]
    if row.credentials is None:
        return "Disconnected"
    if row.state == MailboxState.NEEDS_AUTH:
        return "Signed out"
    if row.state == MailboxState.ERROR or any(each.error is not None for each in syncs):
        return "Failing to sync"
    if row.paused_until and row.paused_until > now():
        return "Paused by the provider"
    if row.last_sync is None or any(each.overdue for each in syncs):
        return "Not syncing"
    return None


def _why_mail_is_missing(jobs: Sequence[sa.Row[Any]]) -> str | None:
    if any(each.state == State.FAILED for each in jobs):
        return "Some mail could not be fetched"
    if any(each.lane == Lane.BACKFILL_MAIL for each in jobs):
        return "Still backfilling, so older mail is missing"
    if any(each.kind == Kind.INGEST for each in jobs):
        return "New mail is still being fetched"
    return None


def _start_date_notes(mailboxes: Sequence[sa.Row[Any]], bounds: QueryScope) -> Iterator[str]:
    starts = [
        f"{row.name} before {row.since:%Y-%m-%d}" for row in mailboxes if row.since and bounds.admits_before(row.since)
    ]
    if starts:
        yield f"Mail was never fetched for {list_names(starts)}. To get it: `postroom mailbox set` with --since."


def _bodies_notes(db: sa.Connection, mailboxes: Sequence[sa.Row[Any]]) -> Iterator[str]:
    """Each import chooses whether to keep bodies, so a mailbox of imported mail is named only if it may lack some."""
    has_gap = sa.exists().where(thread_gap.c.mailbox == mailbox.c.name)
    is_fetched = mailbox.c.provider.is_not(None)
    may_lack = sa.select(mailbox.c.name).where(
        ~mailbox.c.bodies, is_fetched | mailbox.c.gaps_since.is_not(None) | has_gap
    )
    lacking = set(db.scalars(may_lack))
    if names := [row.name for row in mailboxes if row.name in lacking and not row.name.startswith(UPLOADS_PREFIX)]:
        yield f"Bodies are not kept for {list_names(names)}, so mail without files was not searched. {HOW_TO_KEEP}"


def list_names(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMES]) + (f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else "")
