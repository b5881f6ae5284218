"""Says which files and mail a count or a sum may lack."""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from pipeline.invoice_fields import INVOICE_VERSION
from pipeline.library.results import SearchResults
from pipeline.library.search.coverage import add_coverage_notes
from pipeline.library.search.listing import operator_notes
from pipeline.model import Caller, Status
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.invoices import lacks_value
from pipeline.search.matching.strict import match_condition
from pipeline.search.query.parser import Filter, Query, parse
from pipeline.store.catalog.schema import attachment, blob
from pipeline.store.catalog.tables.records import visible_to

_COMPARED_FIELDS = {"due": "due date", "dated": "date", "total": "total", "supplier": "supplier"}  # by operator
_NOT_CHECKED = sa.select(blob.c.key).where(blob.c.status == Status.READY, blob.c.invoice_version < INVOICE_VERSION)


def report_notes(db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query) -> tuple[str, ...]:
    return report_coverage(db, index, caller, parsed).notes


def report_coverage(db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query) -> SearchResults:
    """Returns results without hits, which hold the notes and the queries that list the unread files."""
    notes = [*operator_notes(parsed), *_null_value_notes(db, index, caller, parsed)]
    # With the addition, the planner starts from the few blobs, and not from every file of the caller's mailboxes.
    visible = visible_to(caller, attachment.c.mailbox + "")
    unchecked = attachment.c.blob_key.in_(_NOT_CHECKED) & attachment.c.digest.is_not(None) & ~attachment.c.decoration
    if count := db.scalar(sa.select(sa.func.count()).where(unchecked, visible)):
        notes.append(
            f"Files that an older version read may be invoices that are missing here: {count:,}. "
            "`postroom reprocess` finds their fields."
        )
    # Whatever the query, a sum is about invoices, and an unread file may be one.
    for_invoices = replace(parsed, clauses=parsed.clauses + parse("is:invoice").clauses)
    return add_coverage_notes(db, index, caller, for_invoices, SearchResults((), None, tuple(notes)))


def _null_value_notes(db: sa.Connection, index: SearchIndex, caller: Caller, parsed: Query) -> Iterator[str]:
    """Counts the invoices that an operator cannot match because their field is null, and that meet the rest."""
    for name, field in _COMPARED_FIELDS.items():
        rest = [
            clause
            for clause in parsed.clauses
            if not any(isinstance(term, Filter) and term.name == name and not term.negated for term in clause)
        ]
        if len(rest) < len(parsed.clauses):
            matches = match_condition(db, index, caller, (*rest, *parse("-is:duplicate").clauses))
            if count := db.scalar(
                sa.select(sa.func.count()).where(visible_to(caller), lacks_value(name), matches).select_from(attachment)
            ):
                yield f"Invoices that {name}: cannot match, because no {field} was found in them: {count:,}."
