"""Translates each query operator and its value into a node of the query tree."""

import mimetypes
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import get_args

from pipeline.errors import InvalidArgument
from pipeline.model import Direction, SenderAuth, Status
from pipeline.search.analysis.analyzer import patterns
from pipeline.search.query.tree import AnyOf, Keyword, Node, Not, Range, Words
from pipeline.text.folding import fold
from pipeline.text.tag_names import parse_tag

_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
# Only Python's built-in table is used, so that the machine's mime.types cannot change results.
_TYPE_BY_EXTENSION = mimetypes.MimeTypes().types_map[True] | {
    ".docx": f"{_OFFICE}wordprocessingml.document",
    ".xlsx": f"{_OFFICE}spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}presentationml.presentation",
    ".odt": f"{_OPEN_DOCUMENT}text",
    ".ods": f"{_OPEN_DOCUMENT}spreadsheet",
    ".odp": f"{_OPEN_DOCUMENT}presentation",
}
_TOP_LEVEL_TYPES = ("image", "audio", "video", "text")
_EXTENSIONS_BY_CATEGORY = {
    "spreadsheet": ("xlsx", "xlsm", "xlsb", "xls", "ods", "numbers", "csv", "tsv"),
    "document": ("pdf", "docx", "doc", "odt", "rtf", "pages"),
    "presentation": ("pptx", "ppt", "odp", "key"),
    "archive": ("zip", "7z", "rar", "tar", "gz"),
    "email": ("eml", "msg"),
}
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_MONTH_OR_YEAR = re.compile(r"([12]\d{3})(?:[-/](0?[1-9]|1[0-2]))?")
_TIME = re.compile(r"(.+)[Tt]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?[Zz]?")
_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?)([kmg]?)b?")
_AMOUNT = re.compile(r"-?[0-9]{1,12}(\.[0-9]{1,3})?")
_COMPARISON = re.compile(r"([<>]=?|=)?(.*)")
_DOMAIN = re.compile(r"\*?@\S+|[^\s@]+\.[^\s@.]+")


def _words_in(field: str, value: str) -> Words:
    found = patterns(value, prefix=value.endswith("*"))
    if not found:
        raise InvalidArgument(f"{field}: needs a word or a number, not {value!r}.")
    return Words(found, (field,))


def is_address(value: str) -> bool:
    """Returns True if `from:` and `to:` treat the value as an address or a domain, and not as words."""
    address = _address(value)
    return "@" in address or bool(_DOMAIN.fullmatch(address))


def _address(value: str) -> str:
    return value.lower().rpartition("<")[2].rstrip(">")


def _person(field: str, value: str) -> Node:
    """An address or a domain never matches the display name, which can be forged."""
    if not is_address(value):
        return _words_in(field, value)
    address = _address(value)
    if _DOMAIN.fullmatch(address):
        return Keyword(f"{field}_domain", (address.lstrip("*@"),))
    return Keyword(f"{field}_address", (address,))


def is_known_type(value: str) -> bool:
    kind = _normalize_type(value)
    known = {
        *_TOP_LEVEL_TYPES,
        *_EXTENSIONS_BY_CATEGORY,
        *_TYPE_BY_EXTENSION.values(),
        *(each for family in _EXTENSIONS_BY_CATEGORY.values() for each in family),
    }
    return kind in known or f".{kind}" in _TYPE_BY_EXTENSION


def _normalize_type(value: str) -> str:
    return value.lower().lstrip("*.").removesuffix("/*")


def _type(value: str) -> Node:
    kind = _normalize_type(value)
    if "/" in kind:
        return Keyword("media_type", (kind,))
    if kind in _TOP_LEVEL_TYPES:
        return Keyword("media_family", (kind,))
    extensions = _EXTENSIONS_BY_CATEGORY.get(kind, (kind,))
    # Many extensions map to these two types, so neither type identifies an extension.
    vague = {"application/octet-stream"} | (set() if kind == "txt" else {"text/plain"})
    types = {_TYPE_BY_EXTENSION[f".{each}"] for each in extensions if f".{each}" in _TYPE_BY_EXTENSION} - vague
    return AnyOf((Keyword("media_type", tuple(sorted(types))), Keyword("extension", extensions)))


def parse_day(value: str, example: str = "after:2026-03-02") -> datetime:
    problem = InvalidArgument(f"{value!r} is not a date. Write the year first, as in {example}.")
    if not (date := _DATE.fullmatch(value)):
        raise problem
    try:
        return datetime(int(date[1]), int(date[2]), int(date[3]), tzinfo=UTC)
    except ValueError:
        raise problem from None


def parse_moment(value: str) -> datetime:
    """Reads a day, or a day with a time in UTC such as 2026-03-02T14:00."""
    if not (time := _TIME.fullmatch(value)):
        return parse_day(value)
    return parse_day(time[1]).replace(hour=int(time[2]), minute=int(time[3]), second=int(time[4] or 0))


def _parse_size(value: str) -> int:
    if not (size := _SIZE.fullmatch(value.lower())):
        raise InvalidArgument(f"{value!r} is not a size. Write bytes, or a unit as in larger:500K or smaller:2.5M.")
    return min(int(float(size[1]) * 1024 ** ("", "k", "m", "g").index(size[2])), 2**62)


def _microseconds(moment: str) -> int:
    return int(parse_moment(moment).timestamp()) * 1_000_000


def _one_of(name: str, choices: Iterable[str], value: str) -> Keyword:
    if value.lower() not in list(choices):
        raise InvalidArgument(f"{name}: takes one of {', '.join(choices)}, not {value!r}.")
    return Keyword(name, (value.lower(),))


def _thousandths(value: str) -> tuple[int, int]:
    if not _AMOUNT.fullmatch(value):
        raise InvalidArgument(
            f"{value!r} is not an amount. Write it with a decimal point, and with no currency or thousands separator, "
            "as in total:1190.50, total:>1000 or total:100..500."
        )
    amount = int(Decimal(value) * 1000)
    return amount, amount


def _day_numbers(name: str, value: str) -> tuple[int, int]:
    """Returns the bounds of a day, a month or a year, as numbers such as 20260302."""
    if period := _MONTH_OR_YEAR.fullmatch(value):
        year = int(period[1]) * 10_000
        return year + int(period[2] or 1) * 100 + 1, year + int(period[2] or 12) * 100 + 31
    day = parse_day(value, example=f"{name}:2026-03, {name}:<2026-04-01 or {name}:2026-03-02..2026-03-08")
    number = day.year * 10_000 + day.month * 100 + day.day
    return number, number


def _compared(name: str, to_bounds: Callable[[str], tuple[int, int]], value: str) -> Range:
    """Reads `value`, `>value`, `>=value`, `<value`, `<=value` or `low..high`, which includes both ends.

    `to_bounds` gives the lowest and the highest number that one value stands for.
    """
    low, dots, high = value.partition("..")
    if dots and (low or high):
        first = to_bounds(low)[0] if low else None
        last = to_bounds(high)[1] if high else None
        if first is not None and last is not None and first > last:
            raise InvalidArgument(f"{name}:{value} matches nothing. Write the lower end first.")
        return Range(name, first, None if last is None else last + 1)
    sign, rest = _COMPARISON.findall(value)[0]
    lowest, highest = to_bounds(rest)
    bounds = {">": (highest + 1, None), ">=": (lowest, None), "<": (None, lowest), "<=": (None, highest + 1)}
    return Range(name, *bounds.get(sign, (lowest, highest + 1)))


def _supplier(value: str) -> Keyword:
    if not any(map(str.isalnum, fold(value))):
        raise InvalidArgument(f"supplier: needs a name or a VAT id, not {value!r}.")
    return Keyword("supplier", (value,))


def _is(value: str) -> Keyword:
    found = _one_of("is", ("invoice", "duplicate", "warned", "body", "decoration"), value)
    return found if found.values[0] in ("body", "decoration") else Keyword("invoice", found.values)


def _copy_of(value: str) -> Keyword:
    if not re.fullmatch("att_[a-z2-7]{20}", value):
        raise InvalidArgument(f"copyof: needs an attachment's id, which starts with att_, not {value!r}.")
    return Keyword("copyof", (value,))


def _has(value: str) -> Node:
    """Every record is an attachment, except the bodies that a mailbox may keep."""
    _one_of("has", ("attachment",), value)
    return Not(_is("body"))


# These words often have a colon in ordinary text, as in "Total: 40". They are operators only if no space follows it.
UNSPACED_OPERATORS: dict[str, Callable[[str], Node]] = {
    "is": _is,
    "has": _has,
    "tag": lambda value: Keyword("tag", (parse_tag(value),)),
    "folder": lambda value: Keyword("folder", (value,)),
    "copyof": _copy_of,
    "supplier": _supplier,
    "total": partial(_compared, "total", _thousandths),
    "due": partial(_compared, "due", partial(_day_numbers, "due")),
    "dated": partial(_compared, "dated", partial(_day_numbers, "dated")),
}
OPERATORS: dict[str, Callable[[str], Node]] = {
    "from": partial(_person, "from"),
    "to": partial(_person, "to"),
    "subject": partial(_words_in, "subject"),
    "filename": partial(_words_in, "filename"),
    "type": _type,
    "after": lambda value: Range("received_at", at_least=_microseconds(value)),
    "before": lambda value: Range("received_at", below=_microseconds(value)),
    "larger": lambda value: Range("size", at_least=_parse_size(value) + 1),
    "smaller": lambda value: Range("size", below=_parse_size(value)),
    "mailbox": lambda value: Keyword("mailbox", (value.lower(),)),
    "thread": lambda value: Keyword("thread", (value,)),
    "status": partial(_one_of, "status", Status),
    "auth": partial(_one_of, "auth", get_args(SenderAuth)),
    "direction": partial(_one_of, "direction", get_args(Direction)),
    **UNSPACED_OPERATORS,
}
