"""The search page's filter controls. Their values are read from the query text and written back into it."""

import re
from collections.abc import Mapping

from pipeline.errors import InvalidArgument
from pipeline.search.query.operators import parse_day
from pipeline.search.query.question import question_tokens

FILTER_NAMES = ("mailbox", "type", "status", "from", "after", "before")

_NEEDS_NO_QUOTES = re.compile(r"[\w@.+/:-]+")


def values_from_query(query: str) -> dict[str, str]:
    """Returns each control's value for this query. The form sends the same value back if the user leaves it alone."""
    terms = _split(query)
    values = dict.fromkeys(FILTER_NAMES, "")
    for at, name in _find_filter_terms(terms).items():
        value = terms[at].partition(":")[2].strip('" ').lower()
        values[name] = _iso_date(value) if name in ("after", "before") else value
    return values


def rewrite_query(query: str, changed: Mapping[str, str]) -> str:
    terms = _split(query)
    filters = _find_filter_terms(terms)
    kept = [term for at, term in enumerate(terms) if filters.get(at) not in changed]
    values = {name: value.replace('"', "").strip() for name, value in changed.items()}
    added = [_format_term(name, value) for name, value in values.items() if value]
    while added and kept[-1:] == ["OR"]:
        kept.pop()
    merges_with_last_term = _split(" ".join(kept + added)) != kept + added  # an unclosed quotation mark does this
    return " ".join(added + kept if merges_with_last_term else kept + added)


def _split(query: str) -> list[str]:
    return [token.typed for token in question_tokens(query)]


def _format_term(name: str, value: str) -> str:
    return f"{name}:{value}" if _NEEDS_NO_QUOTES.fullmatch(value) else f'{name}:"{value}"'


def _iso_date(value: str) -> str:
    """Formats a date as YYYY-MM-DD, the only format that a browser's date control accepts."""
    try:
        return parse_day(value).date().isoformat()
    except InvalidArgument:
        return ""


def _find_filter_terms(terms: list[str]) -> dict[int, str]:
    """Maps position to filter name, for the terms that a control can show: those not negated or joined by OR."""
    names = {at: term.partition(":")[0].lower() for at, term in enumerate(terms) if term.partition(":")[2]}
    return {
        at: name for at, name in names.items() if name in FILTER_NAMES and "OR" not in terms[max(at - 1, 0) : at + 2]
    }
