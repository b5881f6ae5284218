"""Groups the cells of an invoice into blocks, each with one party's name, address and numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Literal

from pipeline.invoices.printed.lines import Line
from pipeline.invoices.printed.parties.names import (
    SEPARATOR,
    Name,
    has_postcode,
    is_address,
    is_whole_address,
    legal_forms,
    name_at_start,
    words,
)

Role = Literal["supplier", "customer", "third_party"]
ROLES: tuple[Role, ...] = ("supplier", "customer", "third_party")
MOST_ROWS = 10  # of one block
MOST_COLUMNS = 12
_AMOUNT = re.compile(r"(?<![\d.])\d{1,3}(?:[.,' ]?\d{3}){0,3}[.,]\d\d(?![.,/-]?\d)")
_DATE = re.compile(r"\b\d{1,4}[./-]\d\d?[./-]\d{2,4}\b(?![./-]\d)")


@dataclass(eq=False)
class Cell:
    line: Line
    start: int
    end: int
    column: int
    role: Role | None = None  # set if the cell starts with a label such as "Bill to"
    label_end: int = 0
    in_footer: bool = False  # below the last amount of its page

    @cached_property
    def text(self) -> str:
        return self.line.text[max(self.start, self.label_end) : self.end].strip(" :*")

    @cached_property
    def folded(self) -> str:
        return self.line.folded[max(self.start, self.label_end) : self.end].strip(" :*")

    @cached_property
    def name(self) -> Name | None:
        label = words("name").match(self.folded)
        is_labelled = label and (self.folded[label.end() :].lstrip().startswith(":") or self.is_salutation)
        return name_at_start(self.text[label.end() :].lstrip(" :") if label and is_labelled else self.text, self.line)

    @cached_property
    def is_address(self) -> bool:
        return is_address(self.text)

    @property
    def is_salutation(self) -> bool:
        return bool(words("salutation").match(self.folded)) and not legal_forms().search(self.text)

    @property
    def starts_next_part(self) -> bool:
        """The title and the dates follow the addresses."""
        return bool(words("title").match(self.folded) or _DATE.search(self.text))

    @cached_property
    def is_contact(self) -> bool:
        is_vat_id = re.search(r"(?:\d ?){7}", self.text) and words("vat_id").search(self.folded)
        return bool(is_vat_id or words("contact").search(self.folded) or re.search(r"\w@\w|\+\d\d", self.text))


@dataclass(eq=False)
class Block:
    role: Role | None
    cells: list[Cell]
    # A line that has fewer cells than the block's first line does not show which column its text is in.
    unsure: set[Cell] = field(default_factory=set)

    @cached_property
    def names(self) -> list[Name]:
        """The names above the address, such as a brand, a company and a person."""
        names: list[Name] = []
        for cell in self.cells:
            if (name := cell.name) and names and _continues(names[-1], name):
                start = names.pop()
                name = Name(f"{start.text} {name.text}", start.line, start.key + name.key, name.has_legal_form)
            names += [name] if name else []
            if cell.is_address:
                break
        return names

    @property
    def has_address(self) -> bool:
        return any(cell.is_address for cell in self.cells)

    @property
    def is_one_line(self) -> bool:
        """A sender's line above the addressee, or a footer, has the name and the address in one line."""
        first = self.cells[0]
        if first.name and first.name.has_legal_form and first.is_address and SEPARATOR.search(first.text):
            return True
        return bool(first.name) and is_whole_address(
            ", ".join(cell.text for cell in self.cells if cell.line is first.line)
        )


@dataclass(frozen=True)
class Layout:
    cells: list[Cell]
    blocks: list[Block]


def _continues(start: Name, end: Name) -> bool:
    """A long name is wrapped, and its last line, such as "Trading Ltd", names no company by itself."""
    is_incomplete = start.text.endswith("&") or words("trade").fullmatch(end.key)
    return bool(is_incomplete and not start.has_legal_form and end.line.index == start.line.index + 1)


def find_blocks(lines: Sequence[Line]) -> Layout:
    rows: list[list[Cell]] = []
    for line in lines:
        rows.append(_cells(line, rows[-1] if rows else []))
    _mark_footers(rows)
    blocks, taken = [], set[Cell]()
    for labelled in (True, False):
        for at, row in enumerate(rows):
            for cell in row:
                if cell not in taken and (cell.role if labelled else cell.name or cell.is_salutation):
                    blocks.append(_block(cell, row, rows[at + 1 : at + MOST_ROWS], taken))
                    taken.update(set(blocks[-1].cells) - blocks[-1].unsure if cell.column else blocks[-1].cells)
    blocks.sort(key=lambda block: (block.cells[0].line.index, block.cells[0].start))
    return Layout([cell for row in rows for cell in row], blocks)


def _cells(line: Line, above: list[Cell]) -> list[Cell]:
    spans = [span for start, end in line.cells[:MOST_COLUMNS] for span in _split(line, start, end, above)]
    cells = [Cell(line, *span, column, *_label(line, *span) or (None, 0)) for column, span in enumerate(spans)]
    return [cell for cell in cells if cell.role or cell.text.strip("|- ")]


def _split(line: Line, start: int, end: int, above: list[Cell]) -> list[tuple[int, int]]:
    """Separates two parties that have only a space between them."""
    start = end - len(line.text[start:end].lstrip(" |#*"))
    border = _second_label(line, start, end) or _second_company(line, start, end, above)
    return [(start, border), (border, end)] if border else [(start, end)]


def _second_label(line: Line, start: int, end: int) -> int | None:
    """Finds a label that follows the other party's label or name, as in "From Bill to" or "Wren Ltd Bill to"."""
    first = words(*ROLES).match(line.folded, start, end)
    for label in words(*ROLES).finditer(line.folded, first.end() if first else start + 1, end):
        before, after = line.text[start : label.start()], line.text[label.end() : end].strip()
        if first and not before[len(first[0]) :].strip(" :"):
            if _role(first[0]) != _role(label[0]) and _label(line, label.start(), end):
                return label.start()
        elif (
            len(label[0]) > 5 and line.text[label.start()].isupper() and before.endswith(" ") and after[:1] in ("", ":")
        ):
            name = name_at_start(before.split(":")[-1], line)
            if name and before.rstrip().endswith(name.text) and (name.has_legal_form or _label(line, start, end)):
                return label.start()
    return None


def _second_company(line: Line, start: int, end: int, above: list[Cell]) -> int | None:
    form = legal_forms().search(line.text, start + 1, end)
    if not form or len(line.cells) > 1 or not re.match(r" \w", line.text[form.end() : end]):
        return None
    name = name_at_start(line.text[form.end() : end], line)
    follows_two_labels = sum(bool(cell.role) for cell in above) > 1
    return form.end() + 1 if name and (name.has_legal_form or follows_two_labels) else None


def _role(label: str) -> Role:
    return next(role for role in ROLES if words(role).fullmatch(label))


def _label(line: Line, start: int, end: int) -> tuple[Role, int] | None:
    """Returns the role and the end of a label that fills its cell, ends with a colon or precedes a company's name."""
    folded = line.folded
    if not (label := words(*ROLES).match(folded, start, end)):
        return None
    at = label.end()
    if folded[at : at + 3].strip().startswith("/") and (synonym := words(*ROLES).search(folded, at, end)):
        at = synonym.end()
    if ending := words("label_ending").match(folded, at + 1, end):
        at = ending.end()
    rest = folded[at:end].strip(" *")
    is_phrase = len(label[0]) > 5 and re.search("[ .]", label[0])  # A phrase such as "Bill to" needs no colon.
    starts_name = is_phrase and not words("not_name").match(rest) and not words("title").match(label[0])
    is_heading = len(label[0]) > 9 and words("not_name").match(rest) and not words("vat_id").search(rest)
    name = name_at_start(line.text[at:end], line) if len(label[0]) > 4 and folded[at : at + 1] == " " else None
    starts_company = name and (name.has_legal_form or is_whole_address(line.text[at:end]))
    if rest and not (rest.startswith(":") or starts_name or starts_company or is_heading):
        return None
    return _role(label[0]), at


def _mark_footers(rows: list[list[Cell]]) -> None:
    below: list[Cell] = []
    page, is_done = None, False
    for row in reversed([row for row in rows if row]):
        line = row[0].line
        if line.page != page:
            page, below, is_done = line.page, [], False
        if not is_done and _AMOUNT.search(line.text) and not words("contact").search(line.folded):
            is_done = True
            for cell in below:
                cell.in_footer = True
        below += row


def _block(first: Cell, row: list[Cell], rows_below: list[list[Cell]], taken: set[Cell]) -> Block:
    block, column = Block(first.role, [first]), first.column
    beside = row[row.index(first) + 1 :]
    rest_of_line = list(takewhile(lambda cell: not cell.role and not (cell.name and cell.name.has_legal_form), beside))
    address = [cell for cell in rest_of_line if not cell.name]
    if first.name and not first.is_address and is_whole_address(", ".join(cell.text for cell in address[:2])):
        return Block(first.role, [first, *rest_of_line])
    below = [cell for cells in rows_below[:1] for cell in cells if cell.column == column]
    if first.role and not first.text and beside and not beside[0].role and beside[0].name:
        name_below = below[0].name if below and not below[0].role else None
        if not name_below or (beside[0].name.has_legal_form and not name_below.has_legal_form):
            block.cells.append(beside[0])
            column += any(len(cells) > 1 for cells in rows_below[:1])
    parties_in_row = sum(bool(cell.role or (cell.name and cell.name.has_legal_form)) for cell in row)
    for cells in rows_below:
        cell = next((cell for cell in cells if cell.column == column), None)
        is_unsure = parties_in_row > 1 and len(cells) == 1 and cells[0].column == 0
        if is_unsure:
            cell = cells[0]
        if any(each.role and each.column == first.column for each in cells):
            break
        if cell is None and column and cells:
            break
        if cell is None:
            continue
        if (cell in taken and not is_unsure) or cell.line.page != first.line.page or _ends(block, cell):
            break
        block.cells.append(cell)
        block.unsure.update([cell] if is_unsure else [])
    return block


def _ends(block: Block, cell: Cell) -> bool:
    """Says whether the cell is past the end of the block."""
    if cell.in_footer != block.cells[0].in_footer and not block.role and not block.has_address:
        return True
    if cell.role or (_AMOUNT.search(cell.text) and not cell.is_contact and not cell.is_address):
        return True
    if not block.has_address:
        is_title = words("title").match(cell.folded) and not cell.is_contact
        is_sender_line = not block.role and cell.name and cell.is_address and SEPARATOR.search(cell.text)
        is_second_company = (
            cell.name
            and cell.name.has_legal_form
            and any(each.name and each.name.has_legal_form for each in block.cells)
        )
        return bool(
            is_title
            or is_sender_line
            or is_second_company
            or (cell.is_salutation and not block.role and not cell.is_address and len(block.cells) > 2)
        )
    if cell.name and cell.name.has_legal_form:
        return True
    if cell.is_contact or words("country").match(cell.folded):
        return False
    is_complete = block.is_one_line or any(has_postcode(each.text) for each in block.cells)
    return bool(cell.starts_next_part or cell.is_salutation or (is_complete and (cell.name or not cell.is_address)))
