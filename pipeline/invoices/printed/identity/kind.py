"""Decides whether a document is an invoice, a credit note or a receipt."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from pipeline.invoice_fields import InvoiceKind
from pipeline.invoices.printed.amounts import is_partly_paid
from pipeline.invoices.printed.identity.captions import AMOUNT, Caption, captions, words
from pipeline.invoices.printed.identity.number import SEARCHED_LINES, Number, find_number, number_beside, number_of
from pipeline.invoices.printed.identity.written_dates import TIME
from pipeline.invoices.printed.lines import Line, label_pattern, labels, to_lines
from pipeline.model import Page
from pipeline.text.dates import find_dates

_KINDS = ("invoice", "credit_note", "receipt")
_HEAD_CHARACTERS, _HEAD_LINES = 4000, 70
_RECEIPT_CHARACTERS, _RECEIPT_LINE = 5000, 40  # the most in all, and in an average line
# The last choice is a whole number at the end of a row, since a spreadsheet may show neither decimals nor a currency.
_MONEY = re.compile(rf"{AMOUNT.pattern}|\b[A-Z]{{3}} ?\d|\d ?(?:[A-Z]{{3}}\b|kr|zł|,-)|(?m:[\t|] ?\d{{2,9}}[ |]*$)")
_AFTER_TITLE = re.compile(
    r"\W*(?:$|[(/|–—-]|(?:page|seite|pagina|copy|copie|copia|kopie|original|duplicate|duplikat|duplicata|summary|from)\b)"
)
_SPACED = re.compile(r" [A-Z] [A-Z] [A-Z] [A-Z] ")


def may_be_invoice(pages: Sequence[Page]) -> bool:
    """This test runs on every file, so it reads only the start, and most documents fail it on substrings alone."""
    head = [replace(page, text=page.text[:_HEAD_CHARACTERS]) for page in pages[:2]]
    text = "\n".join(page.text for page in head)
    lower = text.lower()
    if len(pages) <= 2 and len(text) <= min(_RECEIPT_CHARACTERS, _RECEIPT_LINE * (text.count("\n") + 1)):
        return bool(_MONEY.search(text))
    stems = [stem for language in labels("identity").values() for stem in language["stems"] if stem in lower]
    if not stems and not _SPACED.search(text, 0, 1500):
        return False
    candidates = (
        line
        for line in _head(to_lines(head, _HEAD_LINES))
        if any(map(line.text.lower().__contains__, stems)) or _SPACED.search(line.text)
    )
    return any(
        each.subject in _KINDS and (each.attribute != "title" or _is_heading(each))
        for line in candidates
        for each in captions(line)
    )


def find_kind(lines: Sequence[Line]) -> InvoiceKind | None:
    """An invoice needs a title or a labelled number, and amounts. A till's receipt needs neither title nor number."""
    if not any(_MONEY.search(line.text) for line in lines):
        return None
    found = [each for line in _head(lines) for each in captions(line)]
    own = [each for each in found if each.subject in _KINDS]
    headings = [each for each in own if _is_heading(each)]
    naming = headings or [each for each in own if _is_number_label(each)]
    first = naming[0].line.index if naming else 10
    others = [each for each in found if each.line.index <= first and _names_other_document(each)]
    is_till_receipt = _is_till_receipt(lines)
    if _is_other_document([each for each in others if not is_till_receipt or each.subject != "order"], headings, lines):
        return None
    # A credit note can print the number of its invoice above its own title.
    named = cast(list[InvoiceKind], [each.subject for each in naming])
    kind = "credit_note" if "credit_note" in named and naming[0].attribute == "number" else next(iter(named), None)
    if kind == "credit_note" and _has("self_billed", lines[:SEARCHED_LINES]):
        kind = "invoice"
    elif kind != "credit_note" and is_till_receipt and not (kind == "invoice" and is_partly_paid(lines)):
        return "receipt"
    if kind is None:
        return None
    has_date = any(date.day for line in lines[:_HEAD_LINES] for date in find_dates(line.text))
    if number := find_number(lines, kind):
        return kind if not _is_list(number, bool(headings), lines) and (has_date or _has_total(lines)) else None
    is_titled = bool(headings) and first < 25 and not _is_prose(lines)
    is_quoted = any(each.subject == "related" and _is_heading(each) for each in others)
    return kind if is_titled and not is_quoted and has_date and _has_total(lines) else None


def _is_other_document(others: list[Caption], headings: list[Caption], lines: Sequence[Line]) -> bool:
    """`others` come before any heading that names an invoice. An invoice's head may refer to its quote or order."""
    if any(_is_own_title(each, lines) for each in others):
        return True
    related = [each for each in others if each.subject != "order"]
    if not headings:
        return bool(related)
    titles = [each for each in related if _is_heading(each) and not _is_form_field(each)]
    return bool(titles) and all(map(_is_form_field, headings))


def _is_form_field(caption: Caption) -> bool:
    """Tells "Invoice no: 7" from the title "Invoice no. 7"."""
    return caption.line.text[caption.end :].lstrip(" .°").startswith((":", "\t")) and bool(number_beside(caption))


def _is_number_label(caption: Caption) -> bool:
    in_sentence = caption.is_reference or (caption.before and caption.line.text[caption.start].islower())
    return caption.attribute == "number" and not in_sentence and not _ends_sentence(caption.line, caption.end)


def _ends_sentence(line: Line, position: int) -> bool:
    return line.text.endswith((".", "?", ",")) and len(re.findall(r" [a-z]{2,}", line.text[position:])) > 2


def _head(lines: Sequence[Line]) -> list[Line]:
    """The second page is included, since the first can be a covering letter."""
    return [line for line in lines[:_HEAD_LINES] if line.page <= lines[0].page + 1]


def _is_heading(caption: Caption) -> bool:
    """Tells "Invoice" and "Invoice no. 7" from a word in a sentence and from the heading of a column."""
    line, before = caption.line, caption.before
    if caption.is_date or caption.is_reference or AMOUNT.search(line.text, caption.end):
        return False
    if any(each.subject == "column" for each in captions(line)):
        return False
    if before and (
        not line.text[caption.start].isupper()
        or len(before.split()) > 8
        or (before.endswith(":") and not number_beside(caption))
    ):
        return False
    if number := number_beside(caption):
        return len(line.text[number.end :].split()) <= 12 and not _ends_sentence(line, number.end)
    rest = line.folded[caption.end : caption.cell[1]]
    if caption.attribute == "number" or rest.strip() == ":":
        return False
    is_capitals = line.text[caption.start : caption.end].isupper() and not line.text.isupper()
    next_is_caption = any(
        caption.end < each.start <= caption.end + 3 and each.attribute != "title" for each in captions(line)
    )
    return (
        is_capitals
        or next_is_caption
        or (len(rest) < 50 and bool(_AFTER_TITLE.match(rest) or any(date.start < 8 for date in find_dates(rest))))
    )


def _names_other_document(caption: Caption) -> bool:
    start, end = caption.cell
    is_short = len(caption.line.text[start:end].split()) <= 12
    return caption.subject in ("never", "related", "order") and is_short and not caption.is_reference


def _is_own_title(caption: Caption, lines: Sequence[Line]) -> bool:
    """Tells "Delivery note" as a title from "Delivery note: 17" in the head of an invoice."""
    line = caption.line
    if "forma" in caption.folded:
        return caption.attribute == "title" and not caption.before.endswith(":")
    if caption.subject == "never":
        return caption.attribute == "title" and (not caption.before or _is_heading(caption))
    if any(each.subject in _KINDS for each in captions(line)):
        return False
    is_one_of_many = len(captions(line)) > 1 and not line.text[caption.start : caption.end].isupper()
    return (
        _is_heading(caption)
        and not is_one_of_many
        and not number_of(caption, lines)
        and ":" not in line.text[caption.end : caption.end + 2]
    )


def _is_list(number: Number, has_heading: bool, lines: Sequence[Line]) -> bool:
    """A list of invoices has several numbers, in rows under one caption or each beside its own."""
    caption = number.caption
    if number.line != caption.line and not has_heading:
        shape = re.sub(r"\\?\d", r"\\d", re.escape(number.text))
        next_rows = lines[number.line.index + 1 :][:1]
        return any(re.search(rf"(?<!\w){shape}(?!\w)", row.text) and AMOUNT.search(row.text) for row in next_rows)
    on_page = (line for line in lines[:SEARCHED_LINES] if line.page == caption.line.page)
    same = (each for line in on_page for each in captions(line) if each.folded == caption.folded and not each.before)
    return len({other.text for each in same if (other := number_beside(each))}) > 1 + has_heading


def _has(name: str, lines: Sequence[Line]) -> bool:
    return any(label_pattern("identity", name).search(line.folded) for line in lines)


def _has_total(lines: Sequence[Line]) -> bool:
    return any(word in line.folded for line in lines for word in words("total"))


def _is_prose(lines: Sequence[Line]) -> bool:
    head = lines[:_HEAD_LINES]
    return 2 * sum(len(line.text.split()) > 12 for line in head) > len(head)


def _is_till_receipt(lines: Sequence[Line]) -> bool:
    """A till's receipt often has no title, or "Tax invoice". It is narrow, and records a payment on the spot."""
    size = sum(len(line.text) for line in lines)
    if size > min(_RECEIPT_CHARACTERS, _RECEIPT_LINE * len(lines)) or lines[-1].page > lines[0].page + 1:
        return False
    if any(each.subject == "due" and each.attribute == "date" for line in lines for each in captions(line)):
        return False
    priced = [line for line in lines if AMOUNT.search(line.text)]
    has_time = any(TIME.search(line.text) for line in lines)
    payment = [_has("tendered", priced), _has("change", priced)]
    setting = [has_time, _has("till", lines), _has("farewell", lines)]
    signs = sum(payment) + sum(setting) + _has("tax_summary", lines) + _has_total(lines)
    return (
        bool(priced) and any(setting) and (any(payment) or has_time) and signs >= 3 + (not (any(payment) and has_time))
    )
