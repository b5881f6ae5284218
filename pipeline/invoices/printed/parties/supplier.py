"""Chooses the supplier among the names on an invoice, by adding up what speaks for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from pipeline.invoice_fields import InvoiceKind
from pipeline.invoices.printed.lines import fold_characters
from pipeline.invoices.printed.parties.blocks import Block, Layout
from pipeline.invoices.printed.parties.names import SEPARATOR, Name, letters, name_at_start, words

# A name gets each reason's points once. It is stated only if it has enough points and leads every other name.
POINTS = {
    "labelled": 10,
    "issued by": 5,
    "one-line address": 4,
    "footer": 3,
    "imprint": 3,  # a footer with contact details or registration numbers
    "only name": 3,
    "account holder": 4,
    "domain": 3,
    "first block": 2,
    "customer is known": 2,
    "above the addressee": 2,
    "head of a receipt": 2,
    "contact details": 2,
    "legal form": 1,
    "address": 1,
}
LEAST_POINTS, LEAST_LEAD = 5, 2
HEAD_LINES = 15
_DOMAIN = re.compile(r"(?:@|www\.|https?://)([a-z0-9.-]{4,60})")


def find_supplier(layout: Layout, kind: InvoiceKind) -> Name | None:
    customers = _customer_blocks(layout)
    excluded = {name.key for block in customers for name in block.names}
    reasons: defaultdict[str, set[str]] = defaultdict(set)
    spellings: defaultdict[str, list[Name]] = defaultdict(list)
    for name, reason in _reasons(layout, customers, kind):
        if name.key not in excluded:
            reasons[name.key].add(reason)
            spellings[name.key].append(name)
    points = {key: sum(POINTS[reason] for reason in found) for key, found in reasons.items()}
    if not points:
        return None
    best = max(points, key=lambda key: (points[key], "legal form" in reasons[key]))
    # A brand above its company's name, or a short form of that name, is the same party.
    same = {name.key for block in layout.blocks if best in {each.key for each in block.names} for name in block.names}
    rivals = [points[key] for key in points if key not in same and key not in best and best not in key]
    if points[best] < LEAST_POINTS or points[best] - max(rivals, default=0) < LEAST_LEAD:
        return None
    return min(spellings[best], key=lambda name: (not name.has_legal_form, name.line.index))


def _customer_blocks(layout: Layout) -> list[Block]:
    """The addressee has a label or a salutation, or stands directly below the sender's one-line address."""
    customers = [block for block in layout.blocks if block.role == "customer"]
    is_labelled = any(block.names for block in customers)
    for block in layout.blocks:
        if (
            not is_labelled
            and not block.role
            and block.has_address
            and any(cell.is_salutation for cell in block.cells[:3])
        ):
            customers.append(block)
    for sender, block in pairwise(block for block in layout.blocks if block.has_address):
        is_below = block.cells[0].line.index == sender.cells[0].line.index + 1 and not block.cells[0].in_footer
        is_other = not {name.key for name in sender.names} & {name.key for name in block.names}
        if (
            not is_labelled
            and sender.is_one_line
            and is_below
            and is_other
            and not (block.role or sender.role or block.is_one_line)
        ):
            customers.append(block)
    return customers


def _reasons(layout: Layout, customers: list[Block], kind: InvoiceKind) -> Iterator[tuple[Name, str]]:
    blocks = [
        block for block in layout.blocks if block.names and block.role != "third_party" and block not in customers
    ]
    customer_keys = {name.key for block in customers for name in block.names}
    domains = [letters(domain) for cell in layout.cells for domain in _DOMAIN.findall(cell.folded)]
    blocks = [block for block in blocks if block.role or _is_party(block, domains)]
    blocks = [block for block in blocks if _main_name(block, domains).key not in customer_keys]
    head = (block for block in blocks if not block.cells[0].in_footer)
    first = next((block for block in head if block.cells[0].line.index < HEAD_LINES or customer_keys), None)
    names = [name for block in blocks for name in block.names]
    for block in blocks:
        name, cell = _main_name(block, domains), block.cells[0]
        facts = {
            "labelled": block.role == "supplier" and (block is first or not _may_be_journey(block)),
            "only name": block is first and cell.line.index < 3 and _is_only_party(block, blocks, layout),
            "imprint": cell.in_footer and name.has_legal_form and any(cell.is_contact for cell in block.cells),
            "one-line address": block.is_one_line,
            "footer": cell.in_footer and (name.has_legal_form or block.has_address),
            "first block": block is first,
            "customer is known": block is first and bool(customer_keys),
            "above the addressee": block is first and _is_above_addressee(block, blocks),
            "head of a receipt": block is first and (kind == "receipt" or _is_till_receipt(layout)),
            "contact details": any(cell.is_contact for cell in block.cells),
            "address": block.has_address,
        }
        yield from ((name, reason) for reason, holds in facts.items() if holds)
    for name, reason in _names_in_sentences(layout):
        names.append(name)
        yield name, reason
    footer = [letters(cell.text) for cell in layout.cells if cell.in_footer and cell.is_contact]
    for name in names:
        if name.has_legal_form:
            yield name, "legal form"
        if _has_domain(name, domains):
            yield name, "domain"
        if len(name.key) > 5 and any(text.startswith(name.key) for text in footer):
            yield name, "footer"


def _may_be_journey(block: Block) -> bool:
    """A label as short as "From" also precedes a place or a day."""
    label = block.cells[0]
    return label.label_end - label.start < 5 and not block.has_address and not block.names[0].has_legal_form


def _is_only_party(block: Block, blocks: list[Block], layout: Layout) -> bool:
    """An address alone may be the customer's on printed stationery, which would also hold the bank details."""
    others = {name.key for each in blocks for name in each.names} - {name.key for name in block.names}
    # A name above the title is a letterhead, even without an address, and the addressee follows the title.
    above = [cell for cell in layout.cells if cell.line.index < block.cells[0].line.index]
    if len(above) > 1 and name_at_start(above[0].text, above[0].line) and words("title").match(above[-1].folded):
        return False
    return not others and (not block.has_address or any(cell.is_contact for cell in layout.cells))


def _has_domain(name: Name, domains: list[str]) -> bool:
    return len(name.key) > 3 and any(name.key[:12] in domain for domain in domains)


def _is_above_addressee(first: Block, blocks: list[Block]) -> bool:
    """A page that starts with two addresses starts with the sender's, unless only the second has contact details."""
    start, end = first.cells[0].line.index, first.cells[-1].line.index
    below = [block for block in blocks if end < block.cells[0].line.index < HEAD_LINES and block.has_address]
    below = [block for block in below if not block.cells[0].in_footer]
    return (
        start < 3
        and bool(below)
        and not any(cell.is_contact for cell in below[0].cells if not words("customers_own").search(cell.folded))
    )


def _is_till_receipt(layout: Layout) -> bool:
    """A till prints narrow lines, and may call its receipt an invoice."""
    return (
        all(cell.line.ocr for cell in layout.cells)
        and median(len(cell.line.text) for cell in layout.cells) < 30
        and max(len(cell.line.text) for cell in layout.cells) < 65
    )


def _is_party(block: Block, domains: list[str]) -> bool:
    first = block.cells[0]
    if first.line.index > 2 and any(words("bank").search(fold_characters(name.text)) for name in block.names):
        return False
    if words("credit_line").match(first.folded):
        return False
    has_contact = any(cell.is_contact for cell in block.cells) or _has_domain(block.names[0], domains)
    is_at_top = first.line.index < 3 and (has_contact or bool(words("trade").search(first.folded)))
    return block.has_address or is_at_top or any(name.has_legal_form for name in block.names)


def _main_name(block: Block, domains: list[str]) -> Name:
    """The company's name is preferred to a brand, a slogan or a person's name above or below it."""
    return min(
        block.names,
        key=lambda name: (
            not name.has_legal_form,
            not _has_domain(name, domains),
            bool(block.role) or not words("trade").search(name.line.folded),
        ),
    )


def _names_in_sentences(layout: Layout) -> Iterator[tuple[Name, str]]:
    groups = {"issued_by": "issued by", "account_holder": "account holder"}
    if any(words("customer_account").search(cell.folded) for cell in layout.cells):
        del groups["account_holder"]  # The account of a direct debit is the customer's.
    for cell, following in zip(layout.cells, [*layout.cells[1:], None], strict=False):
        line = cell.line
        for group, reason in groups.items():
            if label := words(group).search(line.folded, cell.start, cell.end):
                rest = line.text[label.end() : cell.end].lstrip(" .:")
                if not rest and following and following.line is line:
                    rest = following.text
                if name := name_at_start(rest, line):
                    yield name, reason
        if cell.in_footer and not words("bank").search(cell.folded):
            for part in SEPARATOR.split(cell.text)[1:]:
                if (name := name_at_start(part, line)) and name.has_legal_form:
                    yield name, "footer"
