"""`Library` is how the CLI, MCP server, REST API and console read data. It filters by the caller's access in SQL.

Each method imports its own modules, so that a command starts with only those that it uses.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Any

import sqlalchemy as sa

from pipeline.errors import Forbidden, InvalidArgument, MissingScope, Unavailable
from pipeline.library.document.page_ranges import parse_pages
from pipeline.library.document.rendering import RenderedPage, Renderer
from pipeline.library.lookup import find_attachment_row, find_row_with_text, stored_hash
from pipeline.model import MB, Attachment, Caller, Page, Scope, now
from pipeline.store.catalog import schema
from pipeline.store.catalog.database import Catalog, stream_rows
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.tables.records import pages_of, to_attachment, to_page
from pipeline.store.objects.content import Store
from pipeline.store.objects.links import Links

if TYPE_CHECKING:
    from pipeline.library.compare.comparison import Comparison
    from pipeline.library.document import find_in_document, headings
    from pipeline.library.emails import Email
    from pipeline.library.monitoring import activity
    from pipeline.library.monitoring.activity_lists import JobChoice, ListedJob, ListedRuleWork, ListPage, RuleWorkState
    from pipeline.library.monitoring.mailbox_status import MailboxRow
    from pipeline.library.monitoring.metrics import MetricSample
    from pipeline.library.monitoring.queue_health import QueueHealth
    from pipeline.library.monitoring.rule_status import RuleStatus
    from pipeline.library.passwords import PasswordOutcome
    from pipeline.library.reports.invoice_selection import InvoiceSelection
    from pipeline.library.reports.invoice_table import InvoiceTable
    from pipeline.library.reports.notes import LeftOut
    from pipeline.library.reports.results import Totals
    from pipeline.library.reports.thread_report import ThreadReport, ThreadRequest
    from pipeline.library.results import DownloadLink, EventPage, Listing, MailboxStatus, RelatedFiles, SearchResults
    from pipeline.library.search.meaning_search import MeaningSearch
    from pipeline.library.tables.table_query import TableAnswer, TableQuery
    from pipeline.library.versions.order import Order
    from pipeline.search.index.search_index import SearchIndex
    from pipeline.search.matching.events import Event
    from pipeline.search.matching.rule_triggers import Trigger
    from pipeline.search.meaning.model_loader import ModelLoader
    from pipeline.store.catalog.tables import heartbeats

DEFAULT_LINK_SECONDS = 15 * 60
MAX_LINK_SECONDS = 24 * 60 * 60
RELATED_FILES_WAIT_SECONDS = 0.25


class Library:
    def __init__(
        self,
        catalog: Catalog,
        get_index: Callable[[], SearchIndex],
        store: Store,
        links: Links,
        renderer: Renderer,
        embedding_model: ModelLoader | None,
    ) -> None:
        self._meaning: MeaningSearch | None = None
        if embedding_model:
            from pipeline.library.search import meaning_search

            self._meaning = meaning_search.MeaningSearch(catalog, embedding_model)
        self._catalog = catalog
        self._get_index = get_index
        self._store = store
        self._links = links
        self._renderer = renderer

    @property
    def _index(self) -> SearchIndex:
        return self._get_index()

    def search(self, caller: Caller, query: str, limit: int = 10, cursor: str | None = None) -> SearchResults:
        """Searches again if the index turns out to be damaged, or if another process starts to rebuild it meanwhile."""
        from pipeline.library.search import attachment_search
        from pipeline.library.search.coverage import add_coverage_notes
        from pipeline.library.search.related_attachments import annotate_hits
        from pipeline.search.index.search_index import BUILDING
        from pipeline.search.query.question import parse_question

        for _ in range(2):
            reading = self._read(caller)
            parsed = parse_question(query)
            lag = attachment_search.catch_up_for(self._index, parsed)  # first, so that `db` sees what it indexes
            with reading as db:
                try:
                    found = attachment_search.search(
                        db, self._index, self._meaning, lag, caller, query, parsed, limit, cursor
                    )
                except Unavailable:
                    if lag and self._index.was_lost(lag):
                        continue
                    raise
                if lag and not found.hits and self._index.was_lost(lag):
                    continue
                results = annotate_hits(db, self._index if lag else None, caller, found)
                return add_coverage_notes(db, self._index, caller, parsed, results)
        raise Unavailable(f"Nothing can be searched yet. {(lag and lag.cause) or BUILDING}")

    def attachments(self, caller: Caller, query: str = "") -> Iterator[Attachment]:
        """Yields every file that matches the whole query, newest first, including nested, decorative and failed ones.

        No transaction is open between yields, because it would block `erase` for as long as the consumer (a pager, for
        example) waits. A file that is erased in the meantime is left out.
        """
        from pipeline.library.search import listing

        return self._records(caller, lambda db: listing.matching_ids(db, self._index, caller, query))

    def invoices(self, caller: Caller, query: str = "") -> Iterator[Attachment]:
        """Like `attachments`, but yields only invoices, and a duplicate only if its IBAN or total differs."""
        from pipeline.library.search import listing

        among = listing.distinct_invoices(caller)
        return self._records(caller, lambda db: listing.matching_ids(db, self._index, caller, query, among))

    def invoice_table(
        self, caller: Caller, selection: InvoiceSelection, rows: range, by: str | None = None
    ) -> InvoiceTable:
        """Returns these rows of the sorted selection and the totals of all of it, grouped as `totals` does."""
        from pipeline.library.reports.invoice_table import invoice_table

        with self._read(caller) as db:
            return invoice_table(db, self._index, caller, selection, rows, by)

    def left_out_files(
        self, caller: Caller, query: str, reason: str, rows: range
    ) -> tuple[LeftOut | None, list[Attachment]]:
        """Lists the files behind one entry of `InvoiceTable.left_out`."""
        from pipeline.library.reports.invoice_table import left_out_files

        with self._read(caller) as db:
            return left_out_files(db, self._index, caller, query, reason, rows)

    def selected_invoices(self, caller: Caller, selection: InvoiceSelection) -> Iterator[Attachment]:
        """Yields every row of `invoice_table`, in its order."""
        from pipeline.library.reports.invoice_table import selected_ids

        return self._records(caller, lambda db: selected_ids(db, self._index, caller, selection))

    def invoice_with_other_iban(self, caller: Caller, id: str) -> Attachment | None:
        """Returns the earlier invoice that is the reason for this one's `iban_changed` warning."""
        from pipeline.library.reports.invoice_table import other_iban_id
        from pipeline.library.search import listing

        with self._read(caller) as db:
            other_id = other_iban_id(db, caller, find_attachment_row(db, caller, id).id)
            return with_invoices(db, caller, listing.load_existing(db, [other_id]))[0] if other_id else None

    def _records(self, caller: Caller, find_ids: Callable[[sa.Connection], Iterator[str]]) -> Iterator[Attachment]:
        from pipeline.library.search import listing

        with SpooledTemporaryFile(MB, "w+") as ids:
            with self._read(caller) as db:
                for id in find_ids(db):
                    ids.write(f"{id}\n")
            ids.seek(0)
            while batch := [line.rstrip() for line in islice(ids, 100)]:
                with self._read(caller) as db:
                    found = with_invoices(db, caller, listing.load_existing(db, batch))
                yield from found

    def listing(self, caller: Caller, query: str = "", limit: int = 100, cursor: str | None = None) -> Listing:
        """Returns one page of the results of `attachments`."""
        from pipeline.library.search import listing

        with self._read(caller) as db:
            return listing.listing(db, self._index, caller, query, limit, cursor)

    def browse(self, caller: Caller, query: str, limit: int, cursor: str | None = None) -> SearchResults:
        """Returns one page of the results of `attachments` as hits, with their exact total."""
        from pipeline.library.search import browsing

        with self._read(caller) as db:
            return browsing.browse(db, self._index, caller, query, limit, cursor)

    def count(self, caller: Caller, query: str = "") -> int:
        """Counts the results of `attachments`."""
        from pipeline.library.search import browsing

        with self._read(caller) as db:
            return browsing.count_matches(db, self._index, caller, query)

    def invoice_listing(self, caller: Caller, query: str = "", limit: int = 100, cursor: str | None = None) -> Listing:
        """Returns one page of the results of `invoices`."""
        from pipeline.library.search import listing

        with self._read(caller) as db:
            return listing.listing(db, self._index, caller, query, limit, cursor, listing.distinct_invoices(caller))

    def invoice_sums(self, caller: Caller, query: str) -> Totals:
        """Adds up the matching invoices in one group."""
        from pipeline.library.reports import totals

        with self._read(caller) as db:
            return totals.invoice_sums(db, self._index, caller, query)

    def totals(self, caller: Caller, query: str, by: str) -> Totals:
        from pipeline.library.reports import totals

        with self._read(caller) as db:
            return totals.totals(db, self._index, caller, query, by)

    def threads(self, caller: Caller, request: ThreadRequest) -> ThreadReport:
        from pipeline.library.reports.thread_report import thread_report

        with self._read(caller) as db:
            return thread_report(db, self._index, caller, request)

    def events(self, caller: Caller, query: str = "", limit: int = 100, cursor: str | None = None) -> EventPage:
        """Returns the events after a cursor. No cursor means the start of the feed, and "now" means its end."""
        from pipeline.library import feed
        from pipeline.store.catalog.tables.sequencer import assign_positions

        transaction = self._read(caller)
        # Events are numbered before the read transaction begins, so that it sees every event up to `head`.
        head = assign_positions(self._catalog)
        with transaction as db:
            return feed.read_events(db, caller, head, query, limit, cursor)

    def attachment(self, caller: Caller, id: str) -> Attachment:
        with self._read(caller) as db:
            return with_invoices(db, caller, [to_attachment(find_attachment_row(db, caller, id))])[0]

    def pages(self, caller: Caller, id: str, pages: str | None = None) -> Generator[Page]:
        """Yields the pages in a range such as "1-3,7", or all pages, in order. They are fetched lazily."""
        with self._read(caller) as db:
            row = find_row_with_text(db, caller, id)
            for first, last in parse_pages(pages, row.pages):
                chosen = sa.select(schema.page).where(pages_of(row.blob_key, first, last)).order_by(schema.page.c.key)
                with stream_rows(db, chosen) as rows:
                    yield from map(to_page, rows)

    def outline(self, caller: Caller, id: str) -> list[headings.Heading]:
        from pipeline.library.document import headings

        with self._read(caller) as db:
            return headings.outline(db, find_row_with_text(db, caller, id))

    def find(
        self, caller: Caller, id: str, query: str, pages: str | None = None
    ) -> Generator[find_in_document.PageMatch]:
        """Yields the passages of one file that match the query."""
        from pipeline.library.document import find_in_document

        with self._read(caller) as db:
            yield from find_in_document.find_matches(db, self._index, find_row_with_text(db, caller, id), query, pages)

    def query_table(self, caller: Caller, id: str, query: TableQuery) -> TableAnswer:
        from pipeline.library.tables.table_query import query_table

        with self._read(caller) as db:
            return query_table(db, find_row_with_text(db, caller, id), query)

    def compare(self, caller: Caller, old_id: str, new_id: str) -> Comparison:
        from pipeline.library.compare.comparison import compare

        old, new = self.attachment(caller, old_id), self.attachment(caller, new_id)
        comparison = compare(old, list(self.pages(caller, old_id)), new, list(self.pages(caller, new_id)))
        return replace(comparison, order=self.version_order(caller, old_id, new_id).sides)

    def version_order(self, caller: Caller, first_id: str, second_id: str) -> Order:
        from pipeline.library.versions.finder import find_order

        with self._read(caller) as db:
            return find_order(db, caller, first_id, second_id)

    def picture(self, caller: Caller, id: str, page: int, longest: int | None = None) -> RenderedPage:
        """`longest` limits the pixels of a side. The default suits a model."""
        return self._renderer.picture(self.attachment(caller, id), page, longest)

    def related_files(self, caller: Caller, id: str) -> RelatedFiles:
        from pipeline.library.search.related_attachments import find_related_files

        reading = self._read(caller)
        with suppress(Unavailable):
            self._index.catch_up(RELATED_FILES_WAIT_SECONDS)  # versions outside the thread are found in the index
        with reading as db:
            return find_related_files(db, self._index, caller, to_attachment(find_attachment_row(db, caller, id)))

    def emails(self, caller: Caller, id: str, thread: bool = False) -> list[Email]:
        """Returns the message with this id or attachment id. With `thread`, returns its whole thread, oldest first."""
        from pipeline.library.emails import load_emails

        with self._read(caller) as db:
            return load_emails(db, caller, id, thread)

    def open(self, caller: Caller, id: str) -> AbstractContextManager[IO[bytes]]:
        return self._store.open_blob(stored_hash(self.attachment(caller, id)))

    def link(self, caller: Caller, id: str, expires_in: int = DEFAULT_LINK_SECONDS) -> DownloadLink:
        from pipeline.library.results import DownloadLink
        from pipeline.store.catalog.tables.audit import record_audit

        if not 1 <= expires_in <= MAX_LINK_SECONDS:
            raise InvalidArgument(f"A link lasts from 1 to {MAX_LINK_SECONDS} seconds (24 hours), not {expires_in}.")
        found = self.attachment(caller, id)
        expires_at = now() + timedelta(seconds=expires_in)
        url = self._links.sign(stored_hash(found), found, expires_at)
        with self._catalog.write() as db:
            record_audit(db, caller, "link", id, expires_in=expires_in)
        return DownloadLink(found, url, expires_at, self._links.warning())

    def mailboxes(self, caller: Caller) -> list[MailboxStatus]:
        from pipeline.library.monitoring.mailbox_status import mailbox_statuses

        with self._read(caller) as db:
            return mailbox_statuses(db, caller)

    def mailbox_names(self, caller: Caller) -> list[str]:
        from pipeline.library.monitoring.mailbox_status import mailbox_names

        with self._read(caller) as db:
            return mailbox_names(db, caller)

    def arrivals(self, caller: Caller, step: timedelta, count: int) -> list[activity.ArrivalPeriod]:
        from pipeline.library.monitoring import activity

        with self._read(caller) as db:
            return activity.arrivals(db, caller, step, count)

    def backlog(self, caller: Caller) -> activity.Backlog:
        from pipeline.library.monitoring import activity

        with self._read(caller) as db:
            return activity.backlog(db, caller)

    def jobs(self, caller: Caller, choice: JobChoice, page: int) -> ListPage[ListedJob]:
        from pipeline.library.monitoring import activity_lists

        with self._read(caller) as db:
            return activity_lists.list_jobs(db, caller, choice, page)

    def deliveries(self, caller: Caller, rule: str, state: RuleWorkState, page: int) -> ListPage[ListedRuleWork]:
        from pipeline.library.monitoring import activity_lists

        with self._read_as_admin(caller) as db:
            return activity_lists.list_deliveries(db, caller, rule, state, page)

    def rule_actions(self, caller: Caller, rule: str, state: RuleWorkState, page: int) -> ListPage[ListedRuleWork]:
        from pipeline.library.monitoring import activity_lists

        with self._read_as_admin(caller) as db:
            return activity_lists.list_rule_actions(db, caller, rule, state, page)

    def queues(self, caller: Caller) -> list[QueueHealth]:
        from pipeline.library.monitoring.queue_health import queue_health

        with self._read_as_admin(caller) as db:
            return list(queue_health(db).values())

    def count_outdated(self, caller: Caller) -> int:
        from pipeline.library.monitoring.outdated_files import count_outdated

        with self._read_as_admin(caller) as db:
            return count_outdated(db)

    def workers(self, caller: Caller) -> list[heartbeats.Heartbeat]:
        from pipeline.store.catalog.tables import heartbeats

        with self._read_as_admin(caller) as db:
            return heartbeats.read(db)

    def slow_mailboxes(self, caller: Caller) -> set[str]:
        from pipeline.library.monitoring.slow_providers import slow_mailboxes

        with self._read_as_admin(caller) as db:
            return slow_mailboxes(db)

    def rules(self, caller: Caller) -> list[RuleStatus]:
        from pipeline.library.monitoring.rule_status import rule_statuses

        with self._read(caller) as db:
            return rule_statuses(db, caller)

    def rule_trigger(self, caller: Caller, name: str) -> Trigger:
        from pipeline.search.matching.rule_triggers import Trigger
        from pipeline.store.catalog.tables.deliveries import get_rule

        with self._read_as_admin(caller) as db:
            return Trigger.from_row(get_rule(db, name))

    def triggered_events(self, caller: Caller, trigger: Trigger, since: datetime) -> list[Event]:
        """Returns the past events for which a rule with this trigger would have fired."""
        from pipeline.store.catalog.tables.sequencer import assign_positions

        transaction = self._read_as_admin(caller)
        head = assign_positions(self._catalog)
        with transaction as db:
            return list(trigger.events_since(db, since, head.position))

    def password_outcome(self, caller: Caller, name: str, limit: int) -> PasswordOutcome:
        from pipeline.library.passwords import password_outcome

        with self._read_as_admin(caller) as db:
            return password_outcome(db, name, limit)

    def audit_trail(
        self, caller: Caller, *, since: datetime | None, by: str | None, action: str | None, limit: int
    ) -> list[sa.Row[Any]]:
        from pipeline.library.monitoring.audit_trail import audit_trail

        with self._read_as_admin(caller) as db:
            return audit_trail(db, since=since, caller=by, action=action, limit=limit)

    def metrics(self, caller: Caller) -> list[MetricSample]:
        from pipeline.library.monitoring.metrics import collect_metrics

        with self._read_as_admin(caller) as db:
            return collect_metrics(db)

    def connected_mailboxes(self, caller: Caller) -> list[MailboxRow]:
        from pipeline.library.monitoring.mailbox_status import connected_mailboxes

        with self._read_as_admin(caller) as db:
            return connected_mailboxes(db)

    def check_database(self, *, writable: bool = False) -> None:
        """Raises `Unavailable` if the database does not answer. It returns no data, so it needs no caller."""
        with self._catalog.write() if writable else self._catalog.read() as db:
            db.execute(sa.select(schema.mailbox.c.name).limit(1))

    def _read_as_admin(self, caller: Caller) -> AbstractContextManager[sa.Connection]:
        """Opens a connection for queries that are not filtered by mailbox, which only a global admin may run."""
        if not caller.is_global_admin:
            raise Forbidden("This covers every mailbox. Use a token made with --all-mailboxes --scope admin.")
        return self._catalog.read()

    def _read(self, caller: Caller) -> AbstractContextManager[sa.Connection]:
        if not caller.has_scope(Scope.READ):
            raise MissingScope(Scope.READ)
        return self._catalog.read()
