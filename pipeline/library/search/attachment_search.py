"""Answers a search: the ranked files, their passages, and notes on how the query was read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.library.results import Hit, Passage, SearchResults
from pipeline.library.search import cursors
from pipeline.library.search.listing import NEWEST_FIRST, check_limit, operator_notes
from pipeline.library.search.meaning_search import MeaningSearch
from pipeline.model import Caller
from pipeline.search.index.search_index import Lag, SearchIndex, count_unindexed
from pipeline.search.matching.resolving import resolve_in_catalog
from pipeline.search.matching.sql import Condition, to_sql
from pipeline.search.matching.strict import visible_node, without_words
from pipeline.search.meaning.chunks import split_page
from pipeline.search.query.forwarded import with_forwarded_senders
from pipeline.search.query.parser import Query, to_tree
from pipeline.search.query.ranking_terms import RankingTerm, asks_for_figure, question_text, split_ranking_terms
from pipeline.search.query.tree import AllOf, Keyword, Not, has_words
from pipeline.search.ranking.meaning import CLOSE, FileCloseness, rerank_pages
from pipeline.search.ranking.scores import PageScore
from pipeline.search.ranking.shortlist import Candidate, shortlist
from pipeline.search.ranking.weights import weigh
from pipeline.search.snippets.passages import PASSAGE_CHARACTERS, excerpt, first_lines, lines_at
from pipeline.store.catalog.database import stream_rows
from pipeline.store.catalog.schema import attachment, page
from pipeline.store.catalog.tables.records import RECORDS, page_row_key, pages_of, to_attachment, to_page, visible_to

MAX_LIMIT = 100
INDEX_WAIT_SECONDS = 1
PAGES_PER_HIT = 3
CHUNK_CHARACTERS = 1500  # of the first passage of a hit that was found by its meaning
CITED_SHARE = 0.5  # a further page is cited if it has this share of the best page's score

_IS_CANDIDATE = attachment.c.id.in_(sa.bindparam("ids", expanding=True))
_CANDIDATES = RECORDS.where(_IS_CANDIDATE)
_PAGE_TEXTS = sa.select(page.c.key, page.c.text).where(page.c.key.in_(sa.bindparam("keys", expanding=True)))


def catch_up_for(index: SearchIndex, parsed: Query) -> Lag | None:
    """Returns None for a query without words, which neither uses the index nor waits for it."""
    return index.catch_up(INDEX_WAIT_SECONDS) if has_words(to_tree(parsed.clauses)) else None


def search(
    db: sa.Connection,
    index: SearchIndex,
    meaning: MeaningSearch | None,
    lag: Lag | None,
    caller: Caller,
    query: str,
    parsed: Query,
    limit: int,
    cursor: str | None,
) -> SearchResults:
    """`lag` is what `catch_up_for` returned for this query."""
    check_limit(limit, MAX_LIMIT)
    start, known = cursors.parse_search_cursor(db, caller, cursor, query)
    end = start + limit
    wanted, narrowing = split_ranking_terms(parsed)
    filters = to_tree(with_forwarded_senders(narrowing))
    existing = visible_to(caller) & to_sql(known, caller)
    allowed = sa.and_(existing, ~attachment.c.decoration, without_words(filters, caller))
    notes, unfit = list(operator_notes(parsed)), False
    if lag:
        visible = AllOf((visible_node(caller), known, index.not_erased(db, lag), Not(Keyword("is", ("decoration",)))))
        weighted = weigh(index.engine, visible, resolve_in_catalog(db, caller, filters), wanted)
        notes += weighted.notes
        listed, unembedded = None, 0
        if meaning and not parsed.by_date and not all(term.is_exact for term in weighted.terms):
            try:
                of_query = meaning.of_query(db, index.engine, question_text(parsed), weighted)
                listed = shortlist(index.engine, weighted, parsed.by_date, start, end, of_query)
                if unembedded := meaning.count_unembedded(db, allowed):
                    notes.append(f"Files that are not embedded yet, so only their words were searched: {unembedded:,}.")
            except Unavailable as error:
                notes.append(f"Only words were searched, and not meaning. {error}")
        listed = listed or shortlist(index.engine, weighted, parsed.by_date, start, end)
        hits = _hits(db, allowed, listed.candidates, weighted.terms, asks_for_figure(query))
        results, more = SearchResults(hits, None, (), listed.total, listed.total_is_estimate), listed.more
        results = replace(results, corrections=weighted.corrections)
        wanted, unfit = weighted.terms, listed.unfit and not unembedded
    else:
        results, more = _newest(db, allowed, start, end)
    if any(hit.missing and not hit.by_meaning for hit in results.hits):
        notes.append("Few files hold every word, so files with some of them are included.")
    if lag and (unindexed := count_unindexed(db, caller, lag)):
        notes.append(f"Files that are not indexed yet, so hits may be missing: {unindexed:,}. {lag.cause}")
    elif not results.hits and not start and not more:
        verdict = "Nothing fits: no file has most of the words or is close in meaning." if unfit else "Nothing matches."
        notes.append(f"{verdict} {_no_match_advice(wanted, bool(narrowing), unfit)}")
    next_cursor = cursors.search_cursor(db, existing, end, query) if more else None
    previous_cursor = cursors.previous_search_cursor(cursor, limit, query)
    return replace(results, next_cursor=next_cursor, notes=tuple(notes), start=start, previous_cursor=previous_cursor)


def _hits(
    db: sa.Connection,
    allowed: Condition,
    candidates: Sequence[Candidate],
    terms: Sequence[RankingTerm],
    prefer_figures: bool,
) -> tuple[Hit, ...]:
    """Leaves out the candidates that the catalog no longer has, or that do not meet `allowed`."""
    # `allowed` is selected, not filtered by, so that the database always looks the rows up by their ids.
    ids = {"ids": [each.id for each in candidates]}
    checked = db.execute(sa.select(attachment.c.id, allowed).where(_IS_CANDIDATE), ids).all()
    rows = {row.id: row for row in db.execute(_CANDIDATES, {"ids": [id for id, passes in checked if passes]})}
    shown = [(each, rows[each.id]) for each in candidates if each.id in rows]
    by_meaning = {each.id: _is_by_meaning(each, terms) for each, _ in shown}
    cited = {
        row.id: {
            page_row_key(row.blob_key, best.number): best for best in _cited(each, by_meaning[row.id], prefer_figures)
        }
        for each, row in shown
        if row.blob_key is not None
    }
    keys = [key for pages in cited.values() for key in pages]
    texts = dict(db.execute(_PAGE_TEXTS, {"keys": keys}).all())
    hits = []
    for each, row in shown:
        missing = tuple(term.written for term in terms if not each.terms.contains(term))
        pages = [(best, texts[key]) for key, best in cited.get(row.id, {}).items() if key in texts]
        passages = tuple(
            Passage(best.number, _quote(text, best, each.closeness, whole_chunk=by_meaning[row.id] and not at))
            for at, (best, text) in enumerate(pages)
        )
        by_envelope = bool(terms) and not passages
        passages = passages or first_passage(db, row.blob_key)
        hits.append(Hit(to_attachment(row), passages, missing, by_envelope=by_envelope, by_meaning=by_meaning[row.id]))
    return tuple(hits)


def _is_by_meaning(candidate: Candidate, terms: Sequence[RankingTerm]) -> bool:
    if not candidate.closeness or candidate.closeness.best < CLOSE:
        return False
    held = list(filter(candidate.terms.contains, terms))
    return 2 * len(held) < len(terms) and not any(term.is_exact for term in held)


def _cited(candidate: Candidate, by_meaning: bool, prefer_figures: bool) -> list[PageScore]:
    ranked = candidate.terms.ranked_pages(prefer_figures)
    if candidate.closeness and (ranked or candidate.closeness.best >= CLOSE):
        ranked = rerank_pages(ranked, candidate.closeness, closest_first=by_meaning)
    return [each for each in ranked[:PAGES_PER_HIT] if each.score >= CITED_SHARE * ranked[0].score]


def _quote(text: str, page: PageScore, closeness: FileCloseness | None, whole_chunk: bool) -> str:
    """Quotes the lines with the query's words or, if the page is cited for its meaning, its closest chunk."""
    has_exact_term = any(term.is_exact for term in page.weights)
    if closeness and page.number in closeness.chunks and (whole_chunk or not page.weights) and not has_exact_term:
        chunk = split_page(text)[closeness.chunks[page.number]]
        return lines_at(text, chunk.start, chunk.end, CHUNK_CHARACTERS if whole_chunk else PASSAGE_CHARACTERS)
    return excerpt(text, page.weights, page.has_loose_form)


def _newest(db: sa.Connection, allowed: Condition, start: int, end: int) -> tuple[SearchResults, bool]:
    """Answers a query without words from the catalog alone. Also returns whether more hits follow."""
    with stream_rows(db, RECORDS.where(allowed).order_by(*NEWEST_FIRST)) as rows:
        newest = list(islice(_without_copies(rows), start, end + 1))
    hits = tuple(Hit(to_attachment(row), first_passage(db, row.blob_key)) for row in newest[: end - start])
    content = sa.func.coalesce(attachment.c.sha256, attachment.c.id)
    total = db.execute(sa.select(sa.func.count(sa.distinct(content))).where(allowed)).scalar_one()
    return SearchResults(hits, None, total=total), len(newest) > len(hits)


def _no_match_advice(wanted: Sequence[RankingTerm], narrowed: bool, unfit: bool) -> str:
    tries = {
        "the words without quotation marks": any(each.required for each in wanted),
        "fewer words": len(wanted) > 1 and unfit,
        "fewer operators": narrowed,
        "other words, in the document's language": bool(wanted),
        "a prefix such as invoic*": bool(wanted),
        "sort:date alone, for the newest files": bool(wanted) or narrowed,
    }
    applicable = [advice for advice, applies in tries.items() if applies]
    return f"Try {'; or '.join(applicable)}." if applicable else "There are no files yet."


def _without_copies(rows: Iterable[sa.Row[Any]]) -> Iterator[sa.Row[Any]]:
    seen = set()
    for row in rows:
        if (same := row.sha256 or row.id) not in seen:
            seen.add(same)
            yield row


def first_passage(db: sa.Connection, blob_key: int | None) -> tuple[Passage, ...]:
    if blob_key is None:
        return ()
    first = db.execute(sa.select(page).where(pages_of(blob_key), page.c.text != "").order_by(page.c.key).limit(1))
    return tuple(Passage(each.number, first_lines(each.text)) for each in map(to_page, first))
