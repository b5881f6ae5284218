"""The files, mailboxes and dates that a query can match, regardless of any file's text."""

from dataclasses import dataclass
from datetime import datetime

from pipeline.search.query.operators import parse_moment
from pipeline.search.query.parser import Clause, Filter, Query, TextTerm
from pipeline.search.query.tree import asks_about_invoice


@dataclass(frozen=True)
class QueryScope:
    clauses: tuple[Clause, ...]  # the clauses that cannot become true when a file's text is extracted

    @classmethod
    def of(cls, query: Query) -> "QueryScope":
        return cls(tuple(each for each in query.clauses if all(t.negated or not needs_text(t) for t in each)))

    @property
    def written(self) -> str:
        return " ".join(" OR ".join(map(_format_term, clause)) for clause in self.clauses)

    @property
    def has_date_filter(self) -> bool:
        return any(_is_operator(term, "after", "before") for clause in self.clauses for term in clause)

    def admits_mailbox(self, name: str) -> bool:
        return all(
            any(
                not _is_operator(term, "mailbox") or (term.written.lower() == name.lower()) != term.negated
                for term in clause
            )
            for clause in self.clauses
        )

    def admits_before(self, moment: datetime) -> bool:
        return not any(
            all(_is_date_bound(t, "after") and parse_moment(t.written) >= moment for t in each) for each in self.clauses
        )

    def admits_after(self, moment: datetime) -> bool:
        return not any(
            all(_is_date_bound(t, "before") and parse_moment(t.written) <= moment for t in each)
            for each in self.clauses
        )


def needs_text(term: TextTerm | Filter) -> bool:
    """True if the term may match a file only once the file has been read."""
    return isinstance(term, TextTerm) or asks_about_invoice(term.node)


def _is_operator(term: TextTerm | Filter, *names: str) -> bool:
    return isinstance(term, Filter) and term.name in names


def _is_date_bound(term: TextTerm | Filter, name: str) -> bool:
    """`-before:` counts as `after:`, and `-after:` counts as `before:`."""
    return _is_operator(term, "after", "before") and _is_operator(term, name) != term.negated


def _format_term(term: TextTerm | Filter) -> str:
    value = term.written
    loses_punctuation = value.startswith("(") or value.endswith(tuple(".!?),;"))
    is_phrase = isinstance(term, TextTerm) and term.quoted
    if (" " in value or loses_punctuation or is_phrase) and '"' not in value:
        value = f'"{value[:-1]}"*' if value.endswith("*") else f'"{value}"'
    return "-" * term.negated + (f"{term.name}:" if isinstance(term, Filter) else "") + value
