"""Reduces German, French, Spanish, Italian, Dutch and Portuguese words to their stems, and splits compounds."""

import re
import threading
from collections.abc import Iterator
from functools import lru_cache

from pipeline.search.analysis.stemmers import stemmer
from pipeline.text.folding import fold

# Frequent words that show a text's language. None is frequent in another of these languages or in English.
COMMON_WORDS = {
    "german": "der und das ist für fuer mit von den dem ein eine nicht auf im zu zum zur bei wir sie ihre bitte vom "
    "wird werden sind oder nach bis betrag gesamt mwst ust",
    "french": "les et du pour est une dans sur au aux vous nous votre avec pas ce cette sont être ttc montant facture",
    "spanish": "el los las y una sus usted según más hasta pero muy fecha importe factura",
    "italian": "il che della delle dei degli nel nella alla sono gli è più questo totale importo fattura",
    "dutch": "het een van voor zijn niet op aan wij uw wordt bij ook naar btw bedrag totaal factuur",
    "portuguese": "não uma os ao em pelo pela são você seu sua dos nas às até fatura",
}
UNKNOWN = "unknown"  # the language of a text that is too short to tell, such as a file's name
SHORTEST_STEM = 4
LONGEST_WORD = 48

# The Snowball stemmers give these singulars and plurals different stems, at least without accents.
_IRREGULAR_ENDINGS = {
    "french": {"ail": "aux", "ails": "aux"},
    "spanish": {"ces": "z"},
    "portuguese": {"oes": "ao", "aes": "ao", "ais": "al", "eis": "el", "ns": "m"},
}
_COMPOUNDING = ("german", "dutch")
# Without a dictionary, a compound is split wherever a word can start: before consonants that can begin a syllable, or
# before a common beginning with a vowel. Nobody searches for the parts that are not words.
_PART_START = re.compile(
    r"(?=(?:sch[lmnrw]?|s[pt]r?|s[klmn]|pf[lr]?|[bfgkpv][lr]|[dt]r|[dtz]w|kn|[cpt]h|qu|[bcdfgjklmnprstvwz])[aeiouy])"
    r"(?<!c)|(?<![cs])(?=h[aeiouy])|(?<=s)(?=h[aeiouy])"
    r"|(?<![vw])(?=a[bdfknru]|amt|ei[gn]|en[dt]|er[fghklmnstwz]|in[fhksv]|o[bnpr]|over|u[bemr]|uit|un[tfk])"
)
_ENGLISH_PREFIXES = frozenset({"tran", "trans", "inter", "under", "counter"})
_ENGLISH_ENDING = re.compile(r"(?:[ai]ble|ction|[^i]ed|ly|ty|ties|ness|ous|[ae]nce|ship)s?\Z")
_GERMAN_SPELLING = re.compile(r"[äöüßø\u0308]|[a-z]{5}(?:ung|heit|keit|schaft)(?:en)?\b", re.IGNORECASE)
_LATIN_WORD = re.compile(rf"(?<![a-z])[a-z]{{{SHORTEST_STEM},{LONGEST_WORD}}}(?![a-z])")

_stemmers = {language: stemmer(language) for language in ("english", *COMMON_WORDS)}
_stemmer_lock = threading.Lock()  # a stemmer is not thread-safe


def stem(word: str, language: str) -> str:
    """`word` is folded."""
    for ending, regular in _IRREGULAR_ENDINGS.get(language, {}).items():
        if word.endswith(ending):
            word = word.removesuffix(ending) + regular
    with _stemmer_lock:
        return _stemmers[language](word)


def english_stem(word: str) -> str:
    """The same as `stem(word, "english")`, but faster. Every new word of a text needs it."""
    with _stemmer_lock:
        return _stemmers["english"](word)


def looks_german(word: str) -> bool:
    if word.isascii() and "ung" not in (lower := word.lower()) and "eit" not in lower and "schaft" not in lower:
        return False  # the pattern takes ten times as long
    return bool(_GERMAN_SPELLING.search(word))


def possible_stems(word: str) -> list[str]:
    """Returns a folded word's stem in each language but English, whose stems are the ordinary terms."""
    if not _LATIN_WORD.fullmatch(word) or _ENGLISH_ENDING.search(word):
        return []
    return [each for each in dict.fromkeys(stem(word, name) for name in COMMON_WORDS) if len(each) >= SHORTEST_STEM]


def compound_splits(word: str, shortest_end: int) -> Iterator[tuple[str, str]]:
    """Yields each (beginning, end) that a folded word may be made of, with the longest end first."""
    for found in _PART_START.finditer(word, 3):
        beginning, end = word[: found.start()], word[found.start() :]
        if len(end) >= shortest_end and beginning not in _ENGLISH_PREFIXES:
            yield beginning, end


@lru_cache(50_000)
def stems_and_parts(written: str, language: str) -> tuple[str, ...]:
    """Returns the stems of the words in `written`, and of the parts of those that may be compounds."""
    found: list[str] = []
    for word in _LATIN_WORD.findall(fold(written)):
        found += _in_unknown_language(word) if language == UNKNOWN else _in_language(word, language)
    return tuple(dict.fromkeys(found))


def _in_language(word: str, language: str) -> list[str]:
    splits = compound_splits(word, 4) if language in _COMPOUNDING and len(word) >= 8 else ()
    stems = (stem(part, language) for part in (word, *(part for split in splits for part in split)))
    return [each for each in stems if len(each) >= SHORTEST_STEM]


def _in_unknown_language(word: str) -> list[str]:
    """The word may be English, so only long stems count: `corn` is not to find `corner`, nor `port` `report`."""
    stems = possible_stems(word)
    if stems and len(word) >= 9:
        for beginning, end in compound_splits(word, 5):
            stems += (stem(beginning, "german"), stem(end, "german"), stem(end, "dutch"), end)
    return [each for each in stems if len(each) > SHORTEST_STEM or each == word]
