"""Filters, sorts and adds up the invoices of an `InvoiceSelection`. Only the records of one page are loaded."""

from collections.abc import Iterator
from dataclasses import dataclass
from string import digits
from typing import Any

import sqlalchemy as sa

from pipeline.library.reports import totals
from pipeline.library.reports.invoice_selection import MISSING, PAID_TAG, InvoiceSelection
from pipeline.library.reports.notes import LeftOut, find_left_out, report_coverage
from pipeline.library.reports.results import Group
from pipeline.library.search.listing import load_existing
from pipeline.model import Attachment, Caller
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.sql import Condition
from pipeline.search.matching.strict import match_condition
from pipeline.search.matching.tags import has_tag
from pipeline.search.query.parser import UNSTORABLE, parse
from pipeline.store.catalog.database import Query, is_one_of, stream_rows
from pipeline.store.catalog.invoices import checks
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema.invoices import invoice
from pipeline.store.catalog.schema.tags import attachment_tag
from pipeline.store.catalog.tables.records import visible_to

_IDS = sa.select(invoice.c.attachment_id).select_from(invoice.join(attachment))
_MONTH_DATED = sa.func.substr(invoice.c.date, 1, 7)
_MONTH_RECEIVED = sa.func.substr(invoice.c.received_order, 1, 7)  # that column starts with the time of arrival in UTC


@dataclass(frozen=True)
class InvoiceTable:
    rows: tuple[Attachment, ...]  # one page
    count: int  # the rows of all pages
    overall: Group  # also counts the duplicates that are not listed
    groups: dict[str | None, Group]  # empty unless they were asked for
    months: tuple[str | None, ...]  # the months of all the caller's invoices, latest first; None means no date
    notes: tuple[str, ...]
    unread: tuple[tuple[str, str], ...]  # as in `SearchResults`
    left_out: tuple[LeftOut, ...]  # `notes` does not repeat these


def invoice_table(
    db: sa.Connection, index: SearchIndex, caller: Caller, selection: InvoiceSelection, rows: range, by: str | None
) -> InvoiceTable:
    matches = _matches(db, index, caller, selection)
    if selection.query or selection.warned or selection.copies != "listed":
        # These filters are slow, and several statements follow.
        matches = is_one_of(db, invoice.c.attachment_id, list(db.scalars(_IDS.where(matches))))
    groups = totals.groups_by_key(db, caller, matches & invoice.c.kind.is_not(None), by) if by else {}
    overall = Group.merge(groups.values()) if by else totals.add_up_invoices(db, caller, matches)
    hidden = list(db.scalars(_hidden_ids(caller, selection).where(matches))) if overall.duplicates else []
    count = overall.count - len(hidden)
    ids: list[str] = []
    if rows and rows.start < count:
        shown = _IDS.where(matches, ~is_one_of(db, invoice.c.attachment_id, hidden))
        ids += db.scalars(shown.order_by(*_order(caller, selection)).offset(rows.start).limit(len(rows)))
    parsed = parse(selection.query)
    coverage = report_coverage(db, index, caller, parsed)
    return InvoiceTable(
        tuple(with_invoices(db, caller, load_existing(db, ids))),
        count,
        overall,
        groups,
        _months(db, caller),
        coverage.notes,
        coverage.unread,
        tuple(find_left_out(db, index, caller, parsed)),
    )


def left_out_files(
    db: sa.Connection, index: SearchIndex, caller: Caller, query: str, reason: str, rows: range
) -> tuple[LeftOut | None, list[Attachment]]:
    """Returns what a table with this query lacks for the reason, and one page of those files, newest first."""
    found = next((each for each in find_left_out(db, index, caller, parse(query)) if each.reason == reason), None)
    if not found or rows.start >= found.count:
        return found, []
    ids = sa.select(attachment.c.id).where(found.condition).order_by(attachment.c.received_at.desc(), attachment.c.id)
    return found, list(load_existing(db, list(db.scalars(ids.offset(rows.start).limit(len(rows))))))


def selected_ids(db: sa.Connection, index: SearchIndex, caller: Caller, selection: InvoiceSelection) -> Iterator[str]:
    """Yields the ids of the table's rows, from all pages."""
    hidden = _hidden_ids(caller, selection).correlate(None)
    shown = _IDS.where(_matches(db, index, caller, selection), invoice.c.attachment_id.not_in(hidden))
    with stream_rows(db, shown.order_by(*_order(caller, selection))) as rows:
        yield from rows.scalars()


def other_iban_id(db: sa.Connection, caller: Caller, id: str) -> str | None:
    chosen = sa.select(checks.other_iban_id(caller)).select_from(invoice).where(invoice.c.attachment_id == id)
    other_id: str | None = db.scalar(chosen)
    return other_id


def _matches(db: sa.Connection, index: SearchIndex, caller: Caller, selection: InvoiceSelection) -> Condition:
    filters = [visible_to(caller), match_condition(db, index, caller, parse(selection.query).clauses)]
    for column, value in (
        (invoice.c.supplier_key, selection.supplier),
        (_MONTH_DATED, selection.dated),
        (_MONTH_RECEIVED, selection.received),
        (invoice.c.currency, selection.currency),
    ):
        if value:
            filters.append(column.is_(None) if value == MISSING else column == UNSTORABLE.sub(" ", value))
    if selection.currency:
        filters.append(invoice.c.total_thousandths.is_not(None))
    if selection.without_total:
        filters.append(invoice.c.total_thousandths.is_(None))
    if selection.overdue_on:
        is_bill = (invoice.c.kind == "invoice") & (sa.func.coalesce(invoice.c.total_thousandths, 1) > 0)
        filters += [invoice.c.due_date < selection.overdue_on.isoformat(), is_bill, ~has_tag(PAID_TAG)]
    if selection.copies != "listed":
        is_duplicate = invoice.c.attachment_id.in_(checks.duplicate_ids(caller))
        filters.append(is_duplicate if selection.copies == "duplicate" else ~is_duplicate)
    if selection.warned:
        filters.append(checks.is_warned(caller))
    return sa.and_(*filters)


def _hidden_ids(caller: Caller, selection: InvoiceSelection) -> Query:
    """Selects the duplicates that `postroom invoices` leaves out, unless the selection asks for duplicates."""
    if selection.copies != "listed":
        return _IDS.where(sa.false())
    return _IDS.where(invoice.c.attachment_id.in_(checks.duplicate_ids(caller)), ~checks.differs_from_first(caller))


def _order(caller: Caller, selection: InvoiceSelection) -> list[sa.ColumnElement[Any]]:
    """A missing value comes last in both directions. Totals are in the order of their currencies first."""
    first: list[sa.ColumnElement[Any]] = []
    values: list[sa.ColumnElement[Any]]
    match selection.sort:
        case "supplier":
            values = [invoice.c.supplier_folded]
        case "number":  # RE-9 comes before RE-10
            number = invoice.c.number_key
            values = [sa.func.rtrim(number, digits), sa.func.length(number), number]
        case "date":
            values = [invoice.c.date]
        case "due":
            values = [invoice.c.due_date]
        case "total":
            first = [invoice.c.total_thousandths.is_(None), invoice.c.currency.asc().nulls_last()]
            values = [totals.SIGNED_TOTAL]
        case "warnings":
            is_changed, total_changed = checks.iban_changed(caller), checks.total_changed(caller)
            values = [sa.case((is_changed, 1), (total_changed, 2), (invoice.c.has_own_warnings, 3))]
        case "tags":
            own = attachment_tag.c.attachment_id == invoice.c.attachment_id
            values = [sa.select(sa.func.min(attachment_tag.c.tag)).where(own).scalar_subquery()]
    directed = [(each.desc() if selection.descending else each.asc()).nulls_last() for each in values]
    return [*first, *directed, invoice.c.received_order.desc()]


def _months(db: sa.Connection, caller: Caller) -> tuple[str | None, ...]:
    months = db.scalars(sa.select(_MONTH_DATED).distinct().where(visible_to(caller, invoice.c.mailbox)))
    return tuple(sorted(months, key=lambda month: month or "", reverse=True))
