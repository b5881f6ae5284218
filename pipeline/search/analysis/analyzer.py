"""Converts page text, mail fields and queries to index terms. Any change here changes the format of the index.

The terms of a text are its stems in order, which phrases match, and then its aliases: other spellings that should match
(the unstemmed word, `42` for `0042`). An alias starts with a dot, so it is never part of a phrase.
Last come its loose terms, which start with a tilde. `patterns` never matches them; only ranked search asks for them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd

import regex

from pipeline.search.analysis.loose_terms import loose_terms, text_languages, word_kind
from pipeline.search.analysis.numbers import SPACED_NUMBER, number_terms
from pipeline.search.analysis.stemmers import STEMMER_VERSION
from pipeline.search.analysis.word_forms import english_stem
from pipeline.text.folding import fold

# The index is built again when this changes. Raise the number with any change to the terms of a text.
VERSION = f"4 stemmer {STEMMER_VERSION}"

ALIAS = "."
MAX_TERM_CHARACTERS = 64
CACHED_WORDS = 200_000  # about 40 MB

# Scripts with no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han. Korean joins particles to its words.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096\u309d-\u309f"
    "\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_SPACE_IN_UNSPACED_SCRIPT = re.compile(rf"([{UNSPACED}])\s+(?=[{UNSPACED}])")
_LETTERS = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+"
_TOKEN = regex.compile(
    rf"([{UNSPACED}]+)|([0-9]+(?:[.,'][0-9]+)*)|({_LETTERS}(?:&{_LETTERS})*)(?:'s\b)?", flags=regex.VERSION1
)
_HYPHENATED = re.compile(r"[^\W\d_]-[^\W\d_]")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@dataclass(frozen=True)
class Pattern:
    """A sequence of consecutive terms. With `prefix`, the last one matches any term that starts with it."""

    terms: tuple[str, ...]
    prefix: bool = False

    @property
    def needle(self) -> str:
        """The substring to find in a text's terms, after they are joined and padded with spaces."""
        return " " + " ".join(self.terms) + ("" if self.prefix else " ")


def analyze(text: str, languages: Sequence[str] | None = None) -> str:
    """Returns the terms of a text, joined by spaces. For a piece of a page, pass the `languages_of` the page."""
    words = _words(text)
    if not words:
        return ""
    columns = reduce(iadd, map(_word_cache.__getitem__, words), list[str]())  # faster than zip(*...)
    stems, aliases, kinds = columns[0::3], columns[1::3], "".join(columns[2::3])
    spaced = [f"{ALIAS}{_word_cache[''.join(number.split())][0]}" for number in SPACED_NUMBER.findall(text)]
    loose = loose_terms(words, kinds, text_languages(kinds) if languages is None else languages)
    return " ".join(filter(None, (*stems, *dict.fromkeys(aliases), *spaced, loose)))


def analyze_all(texts: Sequence[Sequence[str]]) -> list[str]:
    """Returns the terms of each text. A text is given in parts, and no phrase runs from one part into the next."""
    return [f" {ALIAS} ".join(analyze(part) for part in parts if part) for parts in texts]


def languages_of(text: str) -> list[str]:
    """Returns the languages other than English in which `analyze` reads a text."""
    return text_languages("".join(_word_cache[word][2] for word in _words(text)))


def patterns(text: str, prefix: bool = False) -> tuple[Pattern, ...]:
    """Returns the patterns that match a word or phrase of a query. Punctuation alone gives no patterns."""
    words = _words(text)
    terms = " ".join(_word_cache[word][0] for word in words).split()
    if not terms:
        return ()
    unspaced, number, letters = _TOKEN.findall(fold(" ".join(words)))[-1]
    if unspaced:  # the run may continue in the text, in which case its last character starts a pair
        return (Pattern(tuple(terms[:-1])),) if len(unspaced) > 1 else (Pattern(tuple(terms), prefix=True),)
    forms = [Pattern(tuple(terms), prefix and bool(number))]
    if prefix and letters:
        prefix_form = Pattern((*terms[:-1], letters[:MAX_TERM_CHARACTERS]), prefix=True)
        forms = [prefix_form] if len(terms) == 1 else [prefix_form, *forms]
    return (*forms, *(Pattern((ALIAS + form.terms[0],), form.prefix) for form in forms if len(terms) == 1))


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = _SPACE_IN_UNSPACED_SCRIPT.sub(r"\1", text)  # lines break anywhere in these scripts
    return text.replace("-\n", "-").split()


def _stem(word: str) -> str:
    return english_stem(word[:MAX_TERM_CHARACTERS])


def _analyze_word(word: str, folded: str) -> tuple[str, str]:
    """Returns the stems and the aliases of one whitespace-delimited word."""
    bare = folded.strip('.,:;()"')
    if bare.isascii() and bare.isalpha() and (word[1:].islower() or word.isupper()):  # a 2x faster path for most words
        term = _stem(bare)
        if term == bare:
            return word if term == word else term, ""  # the cache then holds one string, not two equal ones
        return term, ALIAS + bare[:MAX_TERM_CHARACTERS]
    terms, aliases = _split(folded)
    if _HYPHENATED.search(folded):  # a word such as "e-mail", or one that is broken at the end of a line
        aliases += _split(folded.replace("-", ""))[0]
    if _CAMEL_CASE.search(word):  # such as EngagementLetter.pdf
        aliases += _split(fold(_CAMEL_CASE.sub(" ", word)))[0]
    own = {"", *terms}
    return " ".join(terms), " ".join(ALIAS + alias for alias in dict.fromkeys(aliases) if alias not in own)


def _split(folded: str) -> tuple[list[str], list[str]]:
    terms: list[str] = []
    aliases: list[str] = []
    for unspaced, number, letters in _TOKEN.findall(folded):
        if unspaced:  # overlapping pairs, then the last character alone, so that every character starts a term
            terms += (unspaced[at : at + 2] for at in range(len(unspaced)))
        elif number:
            values, others = number_terms(number)
            terms += values
            aliases += others
        else:
            terms.append(_stem(letters))
            aliases.append(letters)
            if "&" in letters:
                aliases += (_stem(part) for part in letters.split("&") if len(part) > 2)
    return [term[:MAX_TERM_CHARACTERS] for term in terms], [alias[:MAX_TERM_CHARACTERS] for alias in aliases]


class _WordCache(dict[str, tuple[str, str, str]]):
    """Caches each word's stems, aliases and kind. Unlike `lru_cache`, it skips long keys, and a hit is one lookup."""

    def __missing__(self, word: str) -> tuple[str, str, str]:
        if len(self) >= CACHED_WORDS:
            self.clear()
        folded = fold(word)
        stems, aliases = _analyze_word(word, folded)
        read = stems, aliases, word_kind(word, folded)
        if len(word) <= 32:
            self[word] = read
        return read


_word_cache = _WordCache()
