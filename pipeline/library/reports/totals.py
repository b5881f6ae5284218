"""Counts records by a field and adds up their invoices. The database groups the rows, so no record is loaded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from operator import sub
from typing import Any

import sqlalchemy as sa

from pipeline.errors import InvalidArgument
from pipeline.library.reports.notes import report_notes
from pipeline.library.reports.results import Group, Totals
from pipeline.model import Caller, Status
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.strict import match_condition
from pipeline.search.query.parser import parse
from pipeline.store.catalog.database import Query
from pipeline.store.catalog.invoices import checks
from pipeline.store.catalog.schema import attachment, message
from pipeline.store.catalog.schema.columns import EPOCH
from pipeline.store.catalog.schema.invoices import invoice
from pipeline.store.catalog.schema.tags import attachment_tag
from pipeline.store.catalog.tables.records import visible_to

_DAY = 86_400_000_000  # in microseconds
_ORDINAL_DAY = (sa.type_coerce(attachment.c.received_at, sa.BigInteger) + EPOCH.toordinal() * _DAY) // _DAY
SIGNED_TOTAL = sa.case(
    (invoice.c.kind == "credit_note", -invoice.c.total_thousandths), else_=invoice.c.total_thousandths
)
_UNREAD = attachment.c.status.not_in((Status.READY, Status.NO_TEXT))


@dataclass(frozen=True)
class _Field:
    """The database groups by `column`. Groups for which `to_key` gives the same key are then merged."""

    column: sa.ColumnElement[Any]
    to_key: Callable[[Any], str] = str
    source: sa.FromClause = attachment
    name: sa.ColumnElement[Any] | None = None  # if the key is not for reading, the least of these is shown instead


_FIELDS = {
    "sender": _Field(message.c.sender_address, source=attachment.join(message)),
    "domain": _Field(message.c.sender_address, lambda address: address.rpartition("@")[2], attachment.join(message)),
    "mailbox": _Field(attachment.c.mailbox),
    "type": _Field(attachment.c.media_type),
    "month": _Field(_ORDINAL_DAY, lambda day: date.fromordinal(day).isoformat()[:7]),
    "dated": _Field(invoice.c.date, lambda day: day[:7]),
    "tag": _Field(attachment_tag.c.tag, source=attachment.outerjoin(attachment_tag)),
    "supplier": _Field(invoice.c.supplier_key, name=invoice.c.supplier),
}


def totals(db: sa.Connection, index: SearchIndex, caller: Caller, query: str, by: str) -> Totals:
    if by not in _FIELDS:
        raise InvalidArgument(f"Totals are by one of {', '.join(_FIELDS)}, not by {by[:40]!r}.")
    parsed = parse(query)
    matches = match_condition(db, index, caller, parsed.clauses)
    groups = count_groups(db, caller, matches, by)
    notes = report_notes(db, index, caller, parsed)
    if by != "tag":
        return Totals(groups, notes)
    ungrouped = sa.select(sa.null().label("value")).select_from(attachment.outerjoin(invoice)).where(matches)
    overall = Group.merge(part for _, part in _count(db, caller, ungrouped))
    if overall.count < sum(group.count for group in groups):
        notes += ("A file with several tags counts in each of their groups, and once overall.",)
    return Totals(groups, notes, overall)


def count_groups(db: sa.Connection, caller: Caller, matches: sa.ColumnElement[bool], by: str) -> tuple[Group, ...]:
    """Groups the matching records that the caller can see. The group with most records comes first."""
    return tuple(groups_by_key(db, caller, matches, by).values())


def groups_by_key(
    db: sa.Connection, caller: Caller, matches: sa.ColumnElement[bool], by: str
) -> dict[str | None, Group]:
    """Returns the groups of `count_groups` under their stored keys. A supplier's stored key is not its name."""
    field = _FIELDS[by]
    value = field.column.label("value")
    name = (sa.null() if field.name is None else sa.func.min(field.name)).label("name")
    chosen = sa.select(value, name).select_from(field.source.outerjoin(invoice)).group_by(value)
    parts: defaultdict[str | None, list[Group]] = defaultdict(list)
    names: dict[str | None, str] = {}
    for row, part in _count(db, caller, chosen.where(matches)):
        key = field.to_key(row.value) if row.value else None
        parts[key].append(part)
        if key and row.name:
            names[key] = min(names.get(key, row.name), row.name)
    groups = {key: Group.merge(each, names.get(key, key)) for key, each in parts.items()}
    return dict(sorted(groups.items(), key=lambda item: (-item[1].count, item[0] is None, item[1].key)))


def invoice_sums(db: sa.Connection, index: SearchIndex, caller: Caller, query: str) -> Totals:
    parsed = parse(query)
    matches = match_condition(db, index, caller, parsed.clauses)
    return Totals((add_up_invoices(db, caller, matches),), report_notes(db, index, caller, parsed))


def add_up_invoices(db: sa.Connection, caller: Caller, matches: sa.ColumnElement[bool]) -> Group:
    chosen = sa.select(sa.null().label("value")).select_from(attachment.join(invoice)).where(matches)
    return Group.merge(part for _, part in _count(db, caller, chosen))


def _count(db: sa.Connection, caller: Caller, chosen: Query) -> Iterator[tuple[sa.Row[Any], Group]]:
    """Splits the query's groups by currency. The query must select the value that it groups by as `value`.

    Every record is added up, and the few duplicates are then subtracted. That is faster than testing each record.
    """
    sums = chosen.add_columns(
        invoice.c.currency,
        sa.func.count(),
        sa.func.count().filter(_UNREAD & ~attachment.c.decoration),
        sa.func.count().filter(attachment.c.decoration),
        sa.func.count(invoice.c.kind),
        sa.func.count(invoice.c.total_thousandths),
        sa.func.coalesce(sa.func.sum(SIGNED_TOTAL), 0),
    )
    sums = sums.where(visible_to(caller)).group_by(invoice.c.currency)
    of_duplicates = sums.where(attachment.c.id.in_(checks.duplicate_ids(caller)))
    subtracted = {(row.value, row.currency): row[-3:] for row in db.execute(of_duplicates)}
    for row in db.execute(sums).all():
        currency, records, unreadable, decorations = row[-7:-3]
        duplicates = subtracted.get((row.value, currency), (0, 0, 0))
        invoices, with_total, thousandths = map(sub, row[-3:], duplicates)
        group = Group(
            count=records,
            sums={currency: Decimal(thousandths).scaleb(-3)} if currency and with_total else {},
            invoices=invoices,
            duplicates=duplicates[0],
            without_total=invoices - with_total,
            without_currency=0 if currency else with_total,
            unreadable=unreadable,
            decorations=decorations,
        )
        yield row, group
