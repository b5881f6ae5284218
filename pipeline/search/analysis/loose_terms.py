"""Makes the loose terms of a text: the keys of its dates and long numbers, and the stems of its non-English words.

Reading every page with all the patterns for these would be slow. So each word has a cached kind of one character, and
the string of a page's kinds shows its languages and the few places where a date or long number can be.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from pipeline.search.analysis.digit_groups import find_long_numbers
from pipeline.search.analysis.word_forms import COMMON_WORDS, LONGEST_WORD, UNKNOWN, looks_german, stems_and_parts
from pipeline.text.dates import CONNECTING_WORDS, MONTHS, find_dates

LOOSE = "~"
SHORT_TEXT_WORDS = 80
FEW_COMMON_WORDS = 3  # with no more than this, a short text may be in any language

# The kinds of word. The common words of each language in COMMON_WORDS have a digit as their kind.
_COMPLETE = "c"  # may hold a whole date or long number
_PART = "p"  # may be part of one: a number, a month or a country code
_BETWEEN = "b"  # may stand between two parts
_ENGLISH_BETWEEN = "B"
_ENGLISH = "E"
_GERMAN_SPELLING = "G"
_OTHER = " "
_LANGUAGE_KINDS = {language: str(number) for number, language in enumerate(COMMON_WORDS)}
_KIND_OF_WORD = (
    {word: _LANGUAGE_KINDS[language] for language, words in COMMON_WORDS.items() for word in words.split()}
    | dict.fromkeys(("and", "to", "for", "with", "that", "this", "from", "are", "by", "your", "you", "our"), _ENGLISH)
    | dict.fromkeys((*CONNECTING_WORDS, "/", "-", "–"), _BETWEEN)
    | dict.fromkeys(("the", "of"), _ENGLISH_BETWEEN)
)
_NUMBER_RUN = re.compile(r"[cp](?:[cpbB]*[cp]|(?<=c))")  # two or more parts, or one complete word
_DIGIT = re.compile(r"\d")
_AMOUNT = re.compile(r"[($€£-]*(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d+[.,]\d\d?)%?\)?|\d+\)?%)|[($€£]*[$€£].*\d\W*")
_LONGEST_CACHED_RUN = 64


def word_kind(word: str, folded: str) -> str:
    if not word.isalpha() and _DIGIT.search(word):
        return _OTHER if _AMOUNT.fullmatch(word) else _COMPLETE if len(word) > 5 else _PART
    if kind := _KIND_OF_WORD.get(word.lower()):
        return _PART if word == "DE" else kind
    if folded.strip(".,;:!?()\"'") in MONTHS or (len(word) == 2 and word.isupper()):
        return _PART
    if len(word) == 4 and word.isupper():  # a bank's code in an IBAN
        return _BETWEEN
    return _GERMAN_SPELLING if looks_german(word) else _OTHER


def loose_terms(words: Sequence[str], kinds: str, languages: Sequence[str]) -> str:
    """`kinds` has the `word_kind` of each word."""
    keys: list[str] = []
    for found in _NUMBER_RUN.finditer(kinds):
        run = " ".join(words[found.start() : found.end()])
        keys += _cached_number_keys(run) if len(run) <= _LONGEST_CACHED_RUN else _number_keys(run)
    for language in languages:
        keys += _word_keys(dict.fromkeys(words), language)
    if _GERMAN_SPELLING in kinds and "german" not in languages:
        keys += _word_keys((words[found.start()] for found in re.finditer(_GERMAN_SPELLING, kinds)), "german")
    return LOOSE + f" {LOOSE}".join(dict.fromkeys(keys)) if keys else ""


def text_languages(kinds: str) -> list[str]:
    """Returns the languages other than English that make up a fair share of a text."""
    counts = {language: kinds.count(kind) for language, kind in _LANGUAGE_KINDS.items()}
    counts["german"] += kinds.count(_GERMAN_SPELLING)
    most = max(kinds.count(_ENGLISH) + kinds.count(_ENGLISH_BETWEEN), *counts.values())
    languages = [language for language, count in counts.items() if count >= 2 and 4 * count >= most]
    return [*languages, UNKNOWN] if most <= FEW_COMMON_WORDS and len(kinds) <= SHORT_TEXT_WORDS else languages


def _word_keys(words: Iterable[str], language: str) -> Iterator[str]:
    for word in words:
        if len(word) > 3:
            yield from (stems_and_parts if len(word) <= LONGEST_WORD else stems_and_parts.__wrapped__)(word, language)


def _number_keys(run: str) -> tuple[str, ...]:
    """A number that is written without separators needs no key, because it is an ordinary term."""
    dates = (key for date in find_dates(run) for key in date.keys)
    numbers = (number for number in find_long_numbers(run) if not run[number.start : number.end].isdigit())
    return (*dates, *(key for number in numbers for key in number.keys))


_cached_number_keys = lru_cache(20_000)(_number_keys)
