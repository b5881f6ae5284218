"""Finds the currency of a document from its ISO codes, signs and names."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path

from pipeline.invoices.printed.lines import Line, any_label, label_pattern, labels

_ISO_4217 = tomllib.loads(Path(__file__).with_name("iso_4217.toml").read_text("utf-8"))
_DECIMAL_BEFORE = re.compile(r"[.,][\d-]{1,2}\s{0,3}$")
# These codes are also words, names or abbreviations, so they count only beside an amount with decimals.
_WORDS = frozenset(
    {"ALL", "AMD", "BAM", "BOB", "CUP", "GEL", "KGS", "MAD", "MOP", "PEN", "PHP", "RON", "SOS", "TOP", "TRY"}
)
# These codes count anywhere, for example in the head of a column.
_COMMON = frozenset(
    {
        "EUR",
        "Euro",
        "euros",
        "USD",
        "GBP",
        "CHF",
        "AUD",
        "NZD",
        "SGD",
        "HKD",
        "SEK",
        "NOK",
        "DKK",
        "PLN",
        "CZK",
        "JPY",
        "INR",
        "MXN",
    }
)
_DECIMAL_AFTER = re.compile(r" ?\d[\d.,]{0,15}[.,]\d\d\b")
# A Canadian postcode, an Australian state with its postcode, or a telephone number or domain of such a country.
_OTHER_DOLLAR_COUNTRY = re.compile(
    r"\b[a-z]\d[a-z] \d[a-z]\d\b|\b(?:nsw,? 2|act,? 2(?=[69])|vic,? 3|qld,? 4|sa,? 5|wa,? 6|tas,? 7|nt,? 0)\d{3}\b"
    r"|\+(?:52|61|64|65|852)[ (-]{1,2}\d|(?:@|www\.)[\w.-]{1,60}\.(?:ca|au|nz|sg|hk|mx)\b"
)


@cache
def _currencies_by_sign() -> dict[str, frozenset[str]]:
    signs = {code.lower(): {code} for code in _ISO_4217["countries"]}
    for code, written in labels("currencies")["signs"].items():
        for sign in written:
            signs.setdefault(sign.lower(), set()).add(code)
    return {sign: frozenset(codes) for sign, codes in signs.items()}


def currencies_of(sign: str) -> frozenset[str]:
    return _currencies_by_sign().get(sign.lower(), frozenset())


@cache
def _sign_pattern() -> re.Pattern[str]:
    written = sorted(
        {sign for signs in labels("currencies")["signs"].values() for sign in signs}, key=len, reverse=True
    )
    words = "|".join(
        re.escape(sign) + ("(?![^\\W\\d])" if sign[-1].isalpha() else "") for sign in written if len(sign) > 1
    )
    symbols = "".join(re.escape(sign) for sign in set(written) if len(sign) == 1)
    return re.compile(rf"(?<![^\W\d])(?:(?i:{words})|[A-Z]{{3}}(?![^\W\d]))|[{symbols}]")


def find_signs(text: str) -> list[re.Match[str]]:
    """Returns each currency code, sign or name in the text."""
    return [
        match
        for match in _sign_pattern().finditer(text)
        if currencies_of(match[0])
        and (match[0] not in _WORDS or _DECIMAL_AFTER.match(text, match.end()) or _follows_amount(text, match))
    ]


def _follows_amount(text: str, sign: re.Match[str]) -> bool:
    return bool(_DECIMAL_BEFORE.search(text[max(0, sign.start() - 6) : sign.start()]))


def decimal_places(currency: str | None, value: Decimal) -> int:
    places: int = _ISO_4217["decimal_places"].get(currency, 2)
    return places if value == round(value, places) else max(places, 2)


def find_currency(
    lines: Sequence[Line], of_totals: list[tuple[str, Line]], countries: set[str]
) -> tuple[str, Line] | None:
    """The sign beside the first total wins, then a statement such as "Currency: EUR", then the only sign in use."""
    declared, beside_amounts, mentioned = [], [], []
    for line in lines:
        for match in find_signs(line.text):
            before = line.folded[max(0, match.start() - 24) : match.start()]
            if label_pattern("currencies", "declared").search(before):
                declared.append((match[0], line))
            elif _DECIMAL_AFTER.match(line.text, match.end()) or _follows_amount(line.text, match):
                beside_amounts.append((match[0], line))
            elif match[0] in _COMMON or not match[0][0].isalpha() or " " in match[0]:
                mentioned.append((match[0], line))
    for signs in (of_totals[:1], declared, beside_amounts, mentioned):
        if not signs:
            continue
        possible = frozenset.intersection(*(currencies_of(sign) for sign, _ in signs))
        if len(possible) == 1:
            return next(iter(possible)), signs[0][1]
        for others in (of_totals + declared, beside_amounts + mentioned):
            named = {
                code: line for sign, line in others for code in currencies_of(sign) if len(currencies_of(sign)) == 1
            }
            if code := _only(possible & named.keys()):
                return code, named[code]
        code = _from_country(possible, lines, countries)
        return (code, signs[0][1]) if code else None
    return None


def _from_country(possible: frozenset[str], lines: Sequence[Line], countries: set[str]) -> str | None:
    """Settles a sign that several currencies share."""
    text, data = "\n".join(line.folded for line in lines), labels("currencies")
    local = {
        code
        for code, users in _ISO_4217["countries"].items()
        if any(each.upper() in users.split() for each in countries)
    }
    local |= {code for code in possible & data["tax_terms"].keys() if any_label(data["tax_terms"][code]).search(text)}
    if local & possible:
        return _only(local & possible)
    if _OTHER_DOLLAR_COUNTRY.search(text):
        possible -= {"USD"}
    return _only(code for code in possible & data["usual"].keys() if not any_label(data["usual"][code]).search(text))


def _only(codes: Iterable[str]) -> str | None:
    distinct = set(codes)
    return distinct.pop() if len(distinct) == 1 else None
