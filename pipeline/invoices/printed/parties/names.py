"""Tells the name of a company or a person from an address, a label and other text."""

import re
from dataclasses import dataclass
from functools import cache

from pipeline.invoices.printed.lines import Line, fold_characters, label_pattern, labels

MOST_WORDS = 8
SEPARATOR = re.compile(r" ?[·•●▪|] ?| [-–—−/*] |[,;] ")
_POSTCODE = re.compile(
    r"(?<![\w.,/#-])(?:(?:[A-Z]{1,2}-)?\d{4,5}(?: ?[A-Z]{2})? [^\W\d_]{2}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b"
    r"|[A-Z]{2,3},? \d{4,5}(?:-\d{4})?(?:$|,)|[A-Z]\d[A-Z] \d[A-Z]\d\b)"
)
_NO_PART_OF_NAME = re.compile(r"[:：€$£%=#*<>?]|\w@\w|\d{5}|^\d{4}|\d[.,/]\d|\.$")
_DIGIT = re.compile(r"\d")
_CENTS = re.compile(r"\d[.,]\d\d(?![\d,])")
_LETTER = re.compile(r"[^\W\d_]")
_MARKUP = " \t#*_|•·●-–—"


@dataclass(frozen=True)
class Name:
    text: str
    line: Line
    key: str  # equal for two spellings of one name, with or without its legal form
    has_legal_form: bool


@cache
def words(*names: str) -> re.Pattern[str]:
    return label_pattern("parties", *names)


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", fold_characters(text))


@cache
def legal_forms(name: str = "legal_form") -> re.Pattern[str]:
    """Case matters, since "as", "se" and "kg" are also words."""
    written = labels("parties")["any"][name]
    forms = sorted({*written, *map(str.upper, written)}, key=lambda form: (-len(form.replace(".", "")), form))
    choices = (re.escape(form).replace(r"\.", r"\.?").replace(r"\ ", " ?") for form in forms)
    return re.compile(rf"(?<![^ ,)）])(?:{'|'.join(choices)})(?![\w/-])(?! \d{{4,5}}$)")


@cache
def _street_ending() -> re.Pattern[str]:
    endings = (
        fold_characters(ending)
        for language in labels("parties").values()
        for ending in language.get("street_ending", ())
    )
    return re.compile(rf"(?:{'|'.join(map(re.escape, endings))})\.? ?\d|\bc/ ?[a-z]")


def has_postcode(text: str) -> bool:
    return bool(_POSTCODE.search(text))


def is_address(text: str) -> bool:
    if not _DIGIT.search(text) or _CENTS.search(text):
        return False
    folded = fold_characters(text)
    return (has_postcode(text) or bool(_street(folded))) and not words("title").search(folded)


def is_whole_address(text: str) -> bool:
    return has_postcode(text) and (
        len(re.findall(r"\b\d+[a-zA-Z]?\b", text)) > 1 or bool(_street(fold_characters(text)))
    )


def _is_street_and_town(text: str) -> bool:
    """A house number starts "12 Campbell Pde, Bondi NSW 2026", and no street is left for the words to be a name."""
    return bool(re.match(r"\d+[a-zA-Z]? ", text)) and len(re.findall(r"\b\d+[a-zA-Z]?\b", text)) <= 2


def _street(folded: str) -> re.Match[str] | None:
    return words("street").search(folded) or _street_ending().search(folded)


def _before_address(text: str) -> str:
    """Cuts off an address that follows a name after only a space, as in a table's cell of several lines."""
    if not (
        (number := re.search(r" \d", text)) and is_whole_address(text) and (street := _street(fold_characters(text)))
    ):
        return text
    name = text[: min(number.start(), text.rfind(" ", 0, street.start()) + 1)].strip()
    return name if " " in name else ""


def name_at_start(text: str, line: Line) -> Name | None:
    """Returns the name that starts a cell. An address, a registration number or the document's title may follow it."""
    if not _LETTER.search(text):
        return None
    text = text.strip(_MARKUP)
    if title := words("title").match(fold_characters(text)):  # The title and the letterhead can share a line.
        text = text[title.end() :].strip(_MARKUP)
        if not legal_forms().search(text):
            return None
    form = next((form for form in legal_forms().finditer(text) if form.start()), None)
    if form and _is_name(stem := text[: form.start()].rstrip(" ,"), has_legal_form=True):
        is_apart = stem.endswith((" -", " –"))  # as in "Dupont - SARL au capital de 10 000 €"
        return Name(stem[:-2] if is_apart else text[: form.end()], line, letters(stem), True)
    if is_address(text) and (not is_whole_address(text) or _is_street_and_town(text)):
        return None
    text = _before_address(SEPARATOR.split(text)[0])
    if title := words("title").search(fold_characters(text)):
        text = text[: title.start()] if text[title.start()].isupper() else ""
    text = re.sub(r"[(（][^()]{0,12}\d{4}.*", "", text).strip(_MARKUP)
    if not _is_name(text, has_legal_form=False):
        return None
    leading = legal_forms("leading_legal_form").match(text)
    key = letters(text[leading.end() :] if leading else text)
    return Name(text, line, key, bool(leading)) if key else None


def _is_name(text: str, *, has_legal_form: bool) -> bool:
    parts = text.split()
    if (
        not 0 < len(parts) <= MOST_WORDS
        or sum(map(str.isalpha, text)) < (2 if has_legal_form else 3)
        or re.search(r"[·•●▪|]", text)
    ):
        return False
    if _NO_PART_OF_NAME.search(text.rstrip(".") if has_legal_form else text) or is_address(text):
        return False
    if sum(part.islower() and len(part) > 3 for part in parts) > (1 if has_legal_form and len(parts) > 3 else 2):
        return False  # It is a sentence.
    folded = fold_characters(text)
    if has_legal_form:
        return not words("title").search(folded)
    is_label = (
        words("not_name").match(folded)
        or re.search(r"\d{4}", text)
        or words("country", "supplier", "customer", "name").fullmatch(folded)
    )
    is_spaced_title = len(parts) > 3 and words("title").search(letters(text))
    return not (is_label or is_spaced_title or (text.islower() and len(parts) > 1) or legal_forms().fullmatch(text))
