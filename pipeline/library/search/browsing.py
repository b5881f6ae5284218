"""Gives the files of a listing as numbered pages of hits with an exact total. Copies are not folded."""

import sqlalchemy as sa

from pipeline.library.results import Hit, SearchResults
from pipeline.library.search import cursors
from pipeline.library.search.attachment_search import MAX_LIMIT, first_passage
from pipeline.library.search.coverage import add_coverage_notes
from pipeline.library.search.listing import NEWEST_FIRST, check_limit, operator_notes
from pipeline.library.search.related_attachments import annotate_hits
from pipeline.model import Caller
from pipeline.search.index.search_index import SearchIndex
from pipeline.search.matching.sql import to_sql
from pipeline.search.matching.strict import match_condition
from pipeline.search.query.parser import parse
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.tables.records import RECORDS, to_attachment, visible_to

_COUNT = sa.select(sa.func.count()).select_from(attachment)


def count_matches(db: sa.Connection, index: SearchIndex, caller: Caller, query: str) -> int:
    matches = match_condition(db, index, caller, parse(query).clauses)
    return db.execute(_COUNT.where(visible_to(caller), matches)).scalar_one()


def browse(
    db: sa.Connection, index: SearchIndex, caller: Caller, query: str, limit: int, cursor: str | None
) -> SearchResults:
    check_limit(limit, MAX_LIMIT)
    parsed = parse(query)
    start, known = cursors.parse_search_cursor(db, caller, cursor, query)
    existing = visible_to(caller) & to_sql(known, caller)
    matches = existing & match_condition(db, index, caller, parsed.clauses)
    total = db.execute(_COUNT.where(matches)).scalar_one()
    rows = db.execute(RECORDS.where(matches).order_by(*NEWEST_FIRST).offset(start).limit(limit)).all()
    hits = tuple(Hit(to_attachment(row), first_passage(db, row.blob_key)) for row in rows)
    next_cursor = cursors.search_cursor(db, existing, start + limit, query) if start + limit < total else None
    previous_cursor = cursors.previous_search_cursor(cursor, limit, query)
    results = SearchResults(
        hits, next_cursor, operator_notes(parsed), total, start=start, previous_cursor=previous_cursor
    )
    return add_coverage_notes(db, index, caller, parsed, annotate_hits(db, None, caller, results))
