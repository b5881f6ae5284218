"""Says which files and mail a count or a sum may lack."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import sqlalchemy as sa

from pipeline.invoice_fields import INVOICE_VERSION
from pipeline.library.results import SearchResults
from pipeline.library.search.coverage import add_coverage_notes
from pipeline.library.search.listing import operator_notes
from pipeline.model import Caller, Status
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.invoices import lacks_value
from pipeline.search.matching.sql import Condition
from pipeline.search.matching.strict import match_condition
from pipeline.search.query.parser import Filter, Query, parse
from pipeline.store.catalog.schema import attachment, blob
from pipeline.store.catalog.tables.records import visible_to

_COMPARED_FIELDS = {"due": "due date", "dated": "date", "total": "total", "supplier": "supplier"}  # by operator
_NOT_CHECKED = sa.select(blob.c.key).where(blob.c.status == Status.READY, blob.c.invoice_version < INVOICE_VERSION)


@dataclass(frozen=True)
class LeftOut:
    """The files that a report lacks for one reason."""

    reason: str  # "unchecked", or the operator whose field the invoices lack
    label: str
    advice: str
    count: int
    condition: Condition  # selects them from the attachment table, within the caller's access

    @property
    def note(self) -> str:
        return f"{self.label}: {self.count:,}. {self.advice}".rstrip()


def report_notes(db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query) -> tuple[str, ...]:
    return report_coverage(db, index, caller, parsed, find_left_out(db, index, caller, parsed)).notes


def report_coverage(
    db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query, left_out: Iterable[LeftOut] = ()
) -> SearchResults:
    """Returns results without hits, which hold the notes and the queries that list the unread files."""
    notes = (*operator_notes(parsed), *(each.note for each in left_out))
    # Whatever the query, a sum is about invoices, and an unread file may be one.
    for_invoices = replace(parsed, clauses=parsed.clauses + parse("is:invoice").clauses)
    return add_coverage_notes(db, index, caller, for_invoices, SearchResults((), None, notes))


def find_left_out(db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query) -> Iterator[LeftOut]:
    def counted(reason: str, label: str, condition: Condition, advice: str = "") -> Iterator[LeftOut]:
        if count := db.scalar(sa.select(sa.func.count()).select_from(attachment).where(condition)):
            yield LeftOut(reason, label, advice, count, condition)

    # These invoices meet the rest of the query, but the field that an operator compares is null.
    for name, field in _COMPARED_FIELDS.items():
        rest = [
            clause
            for clause in parsed.clauses
            if not any(isinstance(term, Filter) and term.name == name and not term.negated for term in clause)
        ]
        if len(rest) < len(parsed.clauses):
            matches = match_condition(db, index, caller, (*rest, *parse("-is:duplicate").clauses))
            label = f"Invoices that {name}: cannot match, because no {field} was found in them"
            yield from counted(name, label, visible_to(caller) & lacks_value(name) & matches)
    # With the addition, the planner starts from the few blobs, and not from every file of the caller's mailboxes.
    visible = visible_to(caller, attachment.c.mailbox + "")
    unchecked = attachment.c.blob_key.in_(_NOT_CHECKED) & attachment.c.digest.is_not(None) & ~attachment.c.decoration
    label = "Files that an older version read may be invoices that are missing here"
    yield from counted("unchecked", label, unchecked & visible, "`postroom reprocess` finds their fields.")
