"""Decides from the words of a label what its amount is. The words are in `labels/amounts.toml`."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from pipeline.invoices.printed.amounts.currencies import currencies_of
from pipeline.invoices.printed.lines import any_label, fold_characters, labels

_SEPARATORS = re.compile(r"[ .'’-]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_MISREAD_TOTAL = re.compile(r"t[o0c]t[a4][1i!|](?![a-z])|t0tal|[i1f]otal")
_SUMS = ("gross", "due", "subtotal", "total", "amount", "net")


@dataclass(frozen=True)
class Label:
    role: str  # a kind of word from `labels/amounts.toml`, such as "net", or "included_tax"
    exact: bool  # False if unknown words follow it, as in the item "Total care plan", or many stand before it


@cache
def _vocabulary() -> tuple[re.Pattern[str], dict[str, str]]:
    kinds = {
        word: kind for language in labels("amounts").values() for kind, words in language.items() for word in words
    }
    return any_label(kinds), {_SEPARATORS.sub("", fold_characters(word)): kind for word, kind in kinds.items()}


def find_words(folded: str) -> list[tuple[str, re.Match[str]]]:
    """Returns the known words of the text, each with its kind."""
    pattern, kinds = _vocabulary()
    return [
        (kinds[_SEPARATORS.sub("", match[0])], match) for match in pattern.finditer(_MISREAD_TOTAL.sub("total", folded))
    ]


@lru_cache(64)  # A label is asked for several times, and again in each row of a table.
def read_label(folded: str) -> Label | None:
    words = find_words(folded)
    kinds = [kind for kind, _ in words if kind != "filler"]
    if (role := _role(kinds)) is None:
        return None
    first = next(match.start() for kind, match in words if kind != "filler")
    unknown = [
        word.start()
        for word in _WORD.finditer(folded)
        if not currencies_of(word[0]) and not any(match.start() <= word.start() < match.end() for _, match in words)
    ]
    allowed = 2 if role in ("gross", "due") else 0
    exact = sum(at > first for at in unknown) <= allowed and sum(at < first for at in unknown) <= 1 + allowed
    return Label(role, exact and kinds != ["amount"] and not ("item" in kinds and role in ("total", "tax")))


def says_without_tax(folded: str) -> bool:
    """Whether the words after an amount make it a net amount, as in "100,00 € HT" and "100.00 + VAT"."""
    kinds = [kind for kind, _ in find_words(folded.replace("+", " plus ")) if kind != "filler"]
    return kinds in (["net"], ["plus", "tax"], ["excluding", "tax"])


def split_heads(folded: str, count: int) -> list[Label]:
    """Splits column heads that have only spaces between them into `count` labels. Returns none if they do not fit."""
    kinds = [kind for kind, _ in find_words(folded) if kind != "filler"]
    gaps = sorted(
        (cost, -at) for at, pair in enumerate(pairwise(kinds), 1) if (cost := _cost_of_joining(*pair)) is not None
    )
    joins = len(kinds) - count
    if not sum(cost == 0 for cost, _ in gaps) <= joins <= len(gaps):
        return []
    joined = {-at for _, at in gaps[:joins]}
    borders = [at for at in range(len(kinds) + 1) if at not in joined]
    return [Label(_role(kinds[start:end]) or "other", True) for start, end in pairwise(borders)]


def flattened_labels(folded: str, count: int) -> list[Label] | None:
    """Splits a cell that lists several labels. Returns None for one label, and none unless there are `count`."""
    words = find_words(folded)
    costs = [_cost_of_joining(*pair) for pair in pairwise(kind for kind, _ in words if kind != "filler")]
    listed = 1 + sum(cost in (None, 3) for cost in costs)
    if listed < 3 and None not in costs:  # "Total VAT" is one label.
        return None
    all_known = all(
        currencies_of(word[0]) or any(match.start() <= word.start() < match.end() for _, match in words)
        for word in _WORD.finditer(folded)
    )
    return split_heads(folded, count) if all_known and listed == count else []


def _cost_of_joining(left: str, right: str) -> int | None:
    """Ranks how readily two words form one label. They always do at 0, and never at None."""
    if left in ("including", "excluding", "after") or right in ("including", "excluding", "after"):
        return 0
    if (left in ("total", "amount", "subtotal") and right in ("net", "gross", "due")) or (left, right) == (
        "amount",
        "total",
    ):
        return 1
    if (left in ("net", "gross", "total") and right in ("total", "amount")) or left == right in ("paid", "due"):
        return 2
    return 3 if {left, right} & {"total", "amount"} else None


def _role(kinds: list[str]) -> str | None:
    qualifier = next((at for at, kind in enumerate(kinds) if kind in ("including", "excluding", "plus", "after")), None)
    if qualifier is not None and any(kind in _SUMS for kind in kinds[:qualifier]):
        return _qualified_sum(kinds[:qualifier], kinds[qualifier:])
    for role in ("other", "carried", "change", "rounding"):
        if role in kinds:
            return role
    if "tax" in kinds:
        if "contained" in kinds or "including" in kinds:
            return "included_tax"
        if "adjustment" in kinds and kinds.index("adjustment") < kinds.index("tax"):
            return "adjustment"
        return "net" if "excluding" in kinds or "net" in kinds else "tax"
    for role in ("adjustment", "due", "paid", "net", "subtotal", "gross", "total"):
        if role in kinds:
            return role
    if kinds in (["including"], ["contained"]):  # In "119.00 (incl. 19.00 VAT)", the second amount is no total.
        return "other"
    return "total" if "amount" in kinds else None


def _qualified_sum(head: list[str], tail: list[str]) -> str | None:
    """Handles labels such as "Total excl. VAT", "Total IVA incluido" and "Total after discount"."""
    role = _role([kind for kind in head if kind != "tax"])
    if role not in _SUMS:
        return role
    if "carried" in tail or "paid" in tail:
        return "carried" if "carried" in tail else "due"
    if "tax" in head + tail:
        if tail[0] in ("excluding", "plus"):
            return "net"
        return role if role in ("due", "subtotal") else "gross"
    return "subtotal" if role == "total" and tail[0] in ("excluding", "after") and "rounding" not in tail else role
