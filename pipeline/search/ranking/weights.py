"""Looks up how many files contain each term of a query, and replaces the terms that no file contains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.search.analysis.analyzer import Pattern
from pipeline.search.engines.protocol import Engine
from pipeline.search.query.ranking_terms import RankingTerm, split_absent, with_parts, without_repeats, word_term
from pipeline.search.query.spelling import correction
from pipeline.search.query.tree import AllOf, Node, Words

MAX_CORRECTIONS = 3  # words of one query for which another spelling is looked up
NAME_FIELDS = ("filename", "from", "forwarded", "subject")
LOOSE_WEIGHT = 0.5  # of another form of a word, relative to the form that was typed


@dataclass(frozen=True)
class WeightedTerm:
    term: RankingTerm
    weight: float  # BM25's inverse document frequency of its exact forms
    loose_weight: float
    name_weight: float  # its inverse document frequency in NAME_FIELDS, or 0 if no file has it there
    is_part: bool = False  # a piece of another term, which adds to a file's score but does not make the file a hit

    @property
    def node(self) -> Words:
        return Words(self.term.patterns)


@dataclass(frozen=True)
class WeightedQuery:
    scope: Node  # the visible files that pass the query's operators and exclusions
    terms: list[RankingTerm]  # what was searched for, after the replacements
    weighted: list[WeightedTerm]  # those that a file in the scope contains, and their parts, in the query's order
    absent: list[RankingTerm]  # those that no file in the scope contains
    notes: list[str]
    total_weight: float = 0  # of all its terms, with an absent one counted as the rarest
    corrections: tuple[str, ...] = ()  # the words that replace misspelt ones


def weigh(engine: Engine, visible: Node, filters: Node, terms: Sequence[RankingTerm]) -> WeightedQuery:
    """Only files that match `visible` are counted, so the result says nothing about any other file."""
    scope = visible if filters == AllOf(()) else AllOf((visible, filters))
    if not terms:
        return WeightedQuery(scope, [], [], [], [])
    counts = _FileCounts(engine, visible)
    counts.load(terms)
    notes = [
        f'No file has the phrase "{term.written}", so its words were searched instead.'
        for term in terms
        if term.required and " " in term.written and not counts.of(term)
    ]
    terms = split_absent(terms, lambda term: counts.of(term) > 0)
    corrected = {}
    for term in [term for term in terms if not counts.of(term) and _is_plain_word(term)][:MAX_CORRECTIONS]:
        if word := correction(engine, visible, term.written):
            corrected[term] = word_term(word)
            notes.append(f'No file has "{term.written}", so "{word}" was searched instead.')
    terms = without_repeats([corrected.get(term, term) for term in terms])
    present = [term for term in with_parts(terms) if counts.of(term)]
    if scope is not visible:
        in_scope = engine.counts(scope, [Words(term.patterns) for term in present]) if present else []
        present = [term for term, count in zip(present, in_scope, strict=True) if count]
        if not present and engine.counts(scope, [AllOf(())]) == [0]:
            return WeightedQuery(scope, terms, [], terms, ["No file passes the operators and exclusions."])
    if absent := [term for term in terms if term not in present]:
        notes.append(f"No file that was searched holds: {', '.join(term.written for term in absent)}.")
    used = dict(zip(present, counts.without_unused_forms(present), strict=True))
    weighted = [WeightedTerm(used[term], *counts.weights(term), is_part=term not in terms) for term in present]
    total = sum(counts.weights(term)[0] for term in terms)
    corrections = tuple(term.written for term in corrected.values())
    return WeightedQuery(scope, [used.get(term, term) for term in terms], weighted, absent, notes, total, corrections)


def rarity(count: int, total: int) -> float:
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


class _FileCounts:
    """The number of visible files that contain a term. `load` asks the engine about many terms at once."""

    def __init__(self, engine: Engine, visible: Node) -> None:
        self._engine = engine
        self._visible = visible
        self._counts: dict[Node, int] = {}

    def load(self, terms: Sequence[RankingTerm]) -> None:
        nodes: list[Node] = [AllOf(())]
        for each in with_parts(terms):
            nodes += Words(each.exact), Words(each.patterns), Words(each.patterns, NAME_FIELDS)
        self._load(nodes)

    def of(self, term: RankingTerm) -> int:
        self.load([term])
        return self._counts[Words(term.patterns)]

    def weights(self, term: RankingTerm) -> tuple[float, float, float]:
        """Returns the three weights of a `WeightedTerm`."""
        in_any_form, total, exact = self.of(term), self._counts[AllOf(())], self._counts[Words(term.exact)]
        in_names = self._counts[Words(term.patterns, NAME_FIELDS)]
        name_weight = rarity(in_names, total) if in_names else 0
        return rarity(exact or in_any_form, total), LOOSE_WEIGHT * rarity(in_any_form, total), name_weight

    def without_unused_forms(self, terms: Sequence[RankingTerm]) -> list[RankingTerm]:
        """Most other forms of a word are in no file. Each would cost a pass over the text of every candidate."""
        self._load([Words((form,)) for term in terms for form in term.patterns[1:]])

        def used(forms: Sequence[Pattern]) -> tuple[Pattern, ...]:
            return tuple(form for form in forms if self._counts[Words((form,))])

        return [replace(term, exact=(term.exact[0], *used(term.exact[1:])), loose=used(term.loose)) for term in terms]

    def _load(self, nodes: Sequence[Node]) -> None:
        if new := [node for node in dict.fromkeys(nodes) if node not in self._counts]:
            self._counts.update(zip(new, self._engine.counts(self._visible, new), strict=True))


def _is_plain_word(term: RankingTerm) -> bool:
    return " " not in term.written and not term.written.endswith("*") and not any(map(str.isdigit, term.written))
