"""Corrects a query word that no file holds."""

from collections import Counter

from pipeline.search.analysis.analyzer import ALIAS, Pattern, patterns
from pipeline.search.analysis.loose_terms import LOOSE
from pipeline.search.analysis.word_forms import LONGEST_WORD, compound_splits, stem
from pipeline.search.engines.protocol import Engine
from pipeline.search.query.tree import SEARCHED_FIELDS, AllOf, Node, Words
from pipeline.text.folding import fold

SHORTEST_CORRECTED = 5  # a shorter word is one edit away from too many others
SHORTEST_WITH_TWO_EDITS = 9
SHORTEST_COMPOUND_END = 6
FILES_READ = 3  # for each of the two forms of a term


def correction(engine: Engine, scope: Node, word: str) -> str | None:
    """Returns the most similar word of the files in `scope`, or None. A word with digits is never corrected."""
    typed = fold(word).removesuffix("'s")
    if not typed.isalpha() or not SHORTEST_CORRECTED <= len(typed) <= LONGEST_WORD:
        return None
    if len(patterns(typed)[0].terms) > 1:  # a script without spaces, whose terms are pairs of characters
        return None
    most_edits = 2 if len(typed) >= SHORTEST_WITH_TWO_EDITS else 1
    for edits in range(1, most_edits + 1):
        if similar := _similar_word(engine, scope, typed, edits):
            return similar
    return _end_of_compound(engine, scope, typed)


def _similar_word(engine: Engine, scope: Node, typed: str, edits: int) -> str | None:
    """A word is in the index as its stem or, if that differs, as an alias. So both are looked for."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    ids = {each for term in (typed, ALIAS + typed) for each in engine.with_similar_term(scope, term, edits, FILES_READ)}
    files = Counter[str]()
    all_terms: set[str] = set()
    for texts in engine.texts(sorted(ids)).values():
        terms = {term for field in SEARCHED_FIELDS for term in texts[field].split()}
        all_terms |= terms
        near = process.extract_iter(typed, terms, scorer=OSA.distance, score_cutoff=edits + len(ALIAS))
        files.update({term.removeprefix(ALIAS) for term, _, _ in near if not term.startswith(LOOSE)})
    words = [each for each in files if each.isalpha() and 0 < OSA.distance(typed, each) <= edits]
    # The first letter is rarely mistyped, and another one mostly makes another word: "lease" and "cease".
    words = [each for each in words if each[0] == typed[0] or len(typed) >= SHORTEST_WITH_TWO_EDITS]
    return _readable(min(words, key=lambda each: (-files[each], each)), all_terms) if words else None


def _readable(term: str, terms: set[str]) -> str:
    """A stem such as "invoic" is replaced by the shortest whole word among the aliases that has this stem."""
    words = (each.removeprefix(ALIAS) for each in terms if each.startswith(ALIAS + term[:3]))
    with_stem = (word for word in words if word != term and stem(word, "english") == term)
    return min(with_stem, key=lambda word: (len(word), word), default=term)


def _end_of_compound(engine: Engine, scope: Node, typed: str) -> str | None:
    """Gives "mietvertrag" for "gewerbemietvertrag". It asks for a loose term, which English pages do not have."""
    ends = [end for _, end in compound_splits(typed, SHORTEST_COMPOUND_END)]
    nodes = [AllOf((Words(patterns(end)), Words((Pattern((LOOSE + stem(end, "german"),)),)))) for end in ends]
    counts = engine.counts(scope, nodes) if nodes else []
    return next((end for end, count in zip(ends, counts, strict=True) if count), None)
