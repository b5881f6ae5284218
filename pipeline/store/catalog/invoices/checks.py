"""SQL expressions that compare an invoice with the earlier ones that the caller may see.

Nothing here is stored, so the results do not depend on the order in which files were read. In each function, `row` is
the `invoice` table or an alias of it, and the enclosing query must select from it.
"""

from typing import Any

import sqlalchemy as sa

from pipeline.model import Caller
from pipeline.store.catalog.schema.invoices import accepted_iban, invoice
from pipeline.store.catalog.tables.records import visible_to

Condition = sa.ColumnElement[bool]

LONGEST_REUSED_NUMBER = 6  # characters; a longer number usually includes its year
LONGEST_REISSUE = 2  # months between the dates of an invoice and of its copy in the next year
_SUPPLIER_KEYS = (("supplier_key", "vat_key"), ("vat_key", "supplier_key"))


def is_same_invoice(row: sa.FromClause, other: sa.FromClause) -> Condition:
    """True if `other` has the same bytes, or the same supplier and number, or is the file that holds `row`."""
    same_number = sa.and_(
        other.c.number_key == row.c.number_key,
        (other.c.supplier_key == row.c.supplier_key) | (other.c.vat_key == row.c.vat_key),
        ~_differs(row, other, "vat_key"),
        ~_is_number_reused(row, other),
        (other.c.kind == "credit_note") == (row.c.kind == "credit_note"),
    )
    # An XML invoice may also hold another company's invoice, as proof of an expense.
    is_enclosure = _differs(row, other, "number_key") & _differs(row, other, "total_thousandths")
    holds = (other.c.attachment_id == row.c.holder_id) & ~is_enclosure
    return same_number | (other.c.sha256 == row.c.sha256) | holds


def duplicate_ids(caller: Caller) -> sa.CompoundSelect[Any]:
    """Selects all duplicates at once, with a branch for each way in which `is_same_invoice` can hold."""
    row, other = invoice.alias(), invoice.alias()
    repeated = [
        row.c[name].in_(sa.select(other.c[name]).group_by(other.c[name]).having(sa.func.count() > 1))
        for name in ("number_key", "sha256")
    ]
    ids = sa.select(row.c.attachment_id)
    is_held = row.c.holder_id.is_not(None)
    return sa.union_all(*(ids.where(each, is_duplicate(caller, row)) for each in (*repeated, is_held)))


def is_duplicate(caller: Caller, row: sa.FromClause = invoice) -> Condition:
    other = invoice.alias()
    return sa.exists().where(is_same_invoice(row, other), _is_earlier(caller, row, other)).correlate_except(other)


def first_copy_id(caller: Caller, row: sa.FromClause = invoice) -> sa.ColumnElement[Any]:
    """The id of the earliest copy, or NULL if `row` is no duplicate."""
    other = invoice.alias()
    return _of_first(caller, row, other, is_same_invoice(row, other), other.c.attachment_id)


def total_changed(caller: Caller, row: sa.FromClause = invoice) -> Condition:
    """True if the amount or currency differs from that of the earliest copy that states a total."""
    other = invoice.alias()
    differs = _differs(row, other, "total_thousandths") | _differs(row, other, "currency")
    copies = is_same_invoice(row, other) & other.c.total_thousandths.is_not(None)
    return _or_false(_of_first(caller, row, other, copies, differs))


def differs_from_first(caller: Caller, row: sa.FromClause = invoice) -> Condition:
    """True for a duplicate that states an IBAN or a total which its earliest copy does not state."""
    other = invoice.alias()
    news = [
        row.c[name].is_not(None) & row.c[name].is_distinct_from(other.c[name]) for name in ("iban", "total_thousandths")
    ]
    differs = sa.or_(*news, _differs(row, other, "currency"))
    return _or_false(_of_first(caller, row, other, is_same_invoice(row, other), differs))


def iban_changed(caller: Caller, row: sa.FromClause = invoice) -> Condition:
    """True if the IBAN is neither the supplier's first nor accepted. A supplier is known by its name and its VAT id."""
    accepted = sa.exists().where(
        accepted_iban.c.iban == row.c.iban,
        accepted_iban.c.supplier_key == sa.func.coalesce(row.c.supplier_key, row.c.vat_key),
    )
    changes = []
    for key, second_key in _SUPPLIER_KEYS:
        # The first invoice under a new name may have had the warning itself, because of its VAT id, or the reverse.
        first, before = invoice.alias(), invoice.alias()
        had_warning = _first_with_iban(caller, first, before, second_key, before.c.iban != first.c.iban)
        changes.append(_first_with_iban(caller, row, first, key, (first.c.iban != row.c.iban) | had_warning))
    return row.c.iban.is_not(None) & sa.or_(*changes) & ~accepted.correlate_except(accepted_iban)


def other_iban_id(caller: Caller, row: sa.FromClause = invoice) -> sa.ColumnElement[Any]:
    """The id of the earlier invoice whose IBAN makes `iban_changed` true. It does not consider acceptances."""
    ids = []
    for key, second_key in _SUPPLIER_KEYS:
        first, before = invoice.alias(), invoice.alias()
        before_id = sa.case((before.c.iban != first.c.iban, before.c.attachment_id))
        indirect = _of_first(caller, first, before, _has_iban_of_supplier(first, before, second_key), before_id)
        found = sa.case((first.c.iban != row.c.iban, first.c.attachment_id), else_=indirect)
        ids.append(_of_first(caller, row, first, _has_iban_of_supplier(row, first, key), found))
    return sa.func.coalesce(*ids)


def is_warned(caller: Caller, row: sa.FromClause = invoice) -> Condition:
    return row.c.has_own_warnings | iban_changed(caller, row) | total_changed(caller, row)


def _is_number_reused(row: sa.FromClause, other: sa.FromClause) -> Condition:
    """Many tills start again at 1 each day, and many suppliers do so each year."""
    year, other_year = (sa.cast(sa.func.substr(each.c.date, 1, 4), sa.Integer) for each in (row, other))
    month, other_month = (sa.cast(sa.func.substr(each.c.date, 6, 2), sa.Integer) for each in (row, other))
    yearly = sa.and_(
        sa.func.length(row.c.number_key) <= LONGEST_REUSED_NUMBER,
        year != other_year,
        sa.func.abs(12 * (year - other_year) + month - other_month) > LONGEST_REISSUE,
    )
    daily = (row.c.kind == "receipt") & (other.c.kind == "receipt") & (row.c.date != other.c.date)
    return _or_false(yearly | daily)


def _first_with_iban(caller: Caller, row: sa.FromClause, other: sa.FromClause, key: str, test: Condition) -> Condition:
    return _or_false(_of_first(caller, row, other, _has_iban_of_supplier(row, other, key), test))


def _has_iban_of_supplier(row: sa.FromClause, other: sa.FromClause, key: str) -> Condition:
    return (other.c[key] == row.c[key]) & other.c.iban.is_not(None)


def _of_first(
    caller: Caller, row: sa.FromClause, other: sa.FromClause, among: Condition, value: sa.ColumnElement[Any]
) -> sa.ColumnElement[Any]:
    """Evaluates `value` for the earliest `other` that meets `among` and was received before `row`."""
    earlier = sa.select(value).select_from(other).where(among, _is_earlier(caller, row, other))
    return earlier.order_by(other.c.received_order).limit(1).correlate_except(other).scalar_subquery()


def _is_earlier(caller: Caller, row: sa.FromClause, other: sa.FromClause) -> Condition:
    return (other.c.received_order < row.c.received_order) & visible_to(caller, other.c.mailbox)


def _differs(row: sa.FromClause, other: sa.FromClause, name: str) -> Condition:
    """False unless both invoices state the value."""
    return _or_false(row.c[name] != other.c[name])


def _or_false(value: sa.ColumnElement[Any]) -> Condition:
    return sa.func.coalesce(value, sa.false(), type_=sa.Boolean)
