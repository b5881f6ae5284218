"""Reads the marks in a filename that tell one version of a document from another."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pipeline.search.analysis.analyzer import analyze, patterns
from pipeline.text.dates import find_dates

_STAGES = {"draft": 1, "entwurf": 1, "final": 2, "signed": 3, "countersigned": 4, "executed": 4}
_REVISION_WORDS = ("revised", "corrected", "amended", "updated")
_NUMBER_WORDS = ("v", "ver", "version", "rev", "revision", "draft")
# A name that declares a version has one of these words.
VERSION_WORDS = tuple(
    dict.fromkeys(pattern for word in (*_NUMBER_WORDS, *_REVISION_WORDS, *_STAGES) for pattern in patterns(word))
)

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$")
_VERSION_MARK = re.compile(
    r"\(\d{1,2}\)|^copy of\b|(?<![^\W_])(?:"
    rf"(?P<prefix>{'|'.join(_NUMBER_WORDS)})[ ._-]?(?P<number>\d{{1,3}}(?:\.\d{{1,2}}){{0,2}})"
    r"|rev(?:ision)?[ ._-](?P<letter>[a-z])"
    rf"|(?P<word>{'|'.join((*_STAGES, *_REVISION_WORDS))})|clean|redline|copy)(?![^\W_])"
)
_CAMEL_CASE_MARK = re.compile(r"(?<=[a-z])(?=V\d|Final|FINAL|Draft|Signed)|(?<=[A-Za-z]{3})(?=v\d{1,2}$)")
# The kinds of document that are issued again and again from one template. Another date means another document.
RECURRING_KIND = re.compile(
    r"(?<![^\W\d_])(?:invoice|inv|bill|receipt|remittance|statement|pay ?slip|payroll|time ?sheet|minutes|newsletter"
    r"|daily|weekly|monthly|quarterly|kontoauszug|facture|factura|fattura|factuur|faktura|fatura)s?"
    r"(?![^\W\d_])|rechnung(?![^\W\d_])|請求書|发票"
)
# The date in such a name says which file it is, and not which version.
_NAMED_BY_DATE = re.compile(r"(?<![^\W\d_])(?:img|image|photo|pxl|scan|scanned|screenshot|export|report)(?![^\W\d_])")
# Words that are used to name any file of a kind. A name made only of these does not identify a document.
_GENERIC_WORDS = frozenset(
    analyze(
        "attachment att bill contract agreement credit note data doc document export file image img photo picture "
        "invoice inv letter message monthly weekly daily order purchase po payslip quote receipt remittance advice "
        "report scan scanned screenshot statement account bank tax timesheet unnamed untitled noname part your my new "
        "rechnung beleg dokument facture factura fattura factuur faktura fatura documento 請求書 发票"
    ).split()
)


@dataclass(frozen=True)
class VersionName:
    key: str  # the name without its extension, punctuation, version marks and date
    number: tuple[int, ...]  # (1, 10) for v1.10, and (2,) for "rev B"
    stage: int  # rises from draft to executed; 0 if the name has none
    revised: bool
    dates: tuple[tuple[int, int, int], ...]  # year, month and day, once for each way to read the date
    recurring: bool

    @property
    def declares_version(self) -> bool:
        """A suffix such as "(1)" does not count, because a browser also adds it to next month's invoice."""
        return bool(self.number or self.revised)

    @cached_property
    def is_marked(self) -> bool:
        return bool(self.declares_version or self.stage or self.dates)

    @property
    def is_numbered(self) -> bool:
        return bool(re.search(r"[1-9]\d\d", self.key))  # invoice 7731, but not scan 0001


@lru_cache(maxsize=4096)
def read_name(filename: str) -> VersionName:
    text = _CAMEL_CASE_MARK.sub(" ", _EXTENSION.sub("", filename)).lower()
    recurring = bool(RECURRING_KIND.search(text))
    may_be_dated = re.search(r"\d", text) and not recurring and not _NAMED_BY_DATE.search(text)
    # The marks are hidden first, so that "v2 March 2026" is not read as the second of March.
    unnumbered = re.sub(r"(?<![^\W_])v\d{1,3}(?!\d)", lambda mark: "#" * len(mark[0]), text)
    dates = list(find_dates(unnumbered)) if may_be_dated else []
    for date in dates:
        text = text[: date.start] + " " * (date.end - date.start) + text[date.end :]
    number: tuple[int, ...] = ()
    words = set()
    for mark in _VERSION_MARK.finditer(text):
        words.add(mark["prefix"] or mark["word"])
        if mark["number"]:
            number = tuple(map(int, re.sub(r"(\.0+)+$", "", mark["number"]).split(".")))
        elif mark["letter"]:
            number = (ord(mark["letter"]) - ord("a") + 1,)
    return VersionName(
        key=" ".join(re.sub(r"[\s_.,()\[\]–—-]+", " ", _VERSION_MARK.sub(" ", text)).split()),
        number=number,
        stage=max((_STAGES.get(word, 0) for word in words), default=0),
        revised=not words.isdisjoint(_REVISION_WORDS),
        dates=tuple((date.year or 0, date.month, date.day or 0) for date in dates),
        recurring=recurring,
    )


@lru_cache(maxsize=4096)
def is_distinctive(stem: str) -> bool:
    return any(term.isalpha() and term not in _GENERIC_WORDS for term in analyze(stem, languages=()).split())
