"""Recognizes the rows in which a sheet adds up its other rows."""

import re
from collections.abc import Set
from decimal import Decimal

from pipeline.extract.spreadsheet.grid import SheetRow
from pipeline.library.tables.values import date_readings
from pipeline.text.folding import fold

_WORDS = (
    r"(?:grand|sub|sous|sotto)?[ -]?(?:totals?|totaux|totale[ns]?|totali|totaal)|(?:eind|tussen)totaal|sum|suma|somme"
    r"|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt(?:ergebnis|betrag)?|ergebnis|(?:carried|brought) forward|ubertrag"
)
_LABEL = re.compile(rf"\W*(?:{_WORDS})\b|.*\b(?:{_WORDS})\W*$")
_BARE_LABEL = re.compile(rf"\W*(?:{_WORDS})\W*")
_HINT = re.compile("tot|s[uo]m|gesamt|ergeb|forw|bertr", re.IGNORECASE)  # a fast test that every label passes
_WORD = re.compile(r"[^\W\d_]{4}")
_ROUNDING = Decimal("0.02")  # displayed values are rounded, so their sum can differ a little from the sheet's


class TotalRows:
    """Give it every row in order. A label alone proves nothing, since a supplier can be called Total Office.

    A subtotal can have any label, such as Direct cost, but an ordinary row can also equal the sum of those above it.
    Such a row is `possible` until a labelled total settles it. It becomes `confirmed` if that total leaves it out.
    By then it was counted, so start again, with the confirmed row numbers as `known`.
    """

    def __init__(self, width: int, known: Set[int] = frozenset()) -> None:
        self.possible: set[int] = set()
        self.confirmed: set[int] = set()
        self._known = known
        self._possible_sum = self._run = Decimal(0)  # a run is the rows since the last total, possible or sure
        self._run_rows = 0
        self._usual_cells = width
        self._has_words = False
        self._all = self._section = Decimal(0)
        self._rows = 0

    def is_total(self, row: SheetRow, amount: Decimal | None) -> bool:
        if row.number in self._known:
            return True
        labels = [fold(text) for text in row.cells.values() if len(text) < 80 and _HINT.search(text)]
        is_sparse = len(row.cells) < self._usual_cells
        with_possible = self._adds_up(amount, Decimal(0))
        adds_up = with_possible or bool(self.possible and self._adds_up(amount, self._possible_sum))
        if labels or is_sparse:
            words = [text for text in row.cells.values() if _WORD.search(text)]
            if any(map(_LABEL.match, labels)):
                only_label = len(words) <= 1
                is_bare = any(map(_BARE_LABEL.fullmatch, labels))
                found = (adds_up and (is_sparse or only_label)) or (is_sparse and (only_label or is_bare))
                found = found or (is_bare and only_label and not any(map(date_readings, row.cells.values())))
            else:
                found = adds_up and is_sparse and self._rows > 1 and not words and self._has_words
            if found:
                if adds_up:
                    self._settle_possible(are_totals=not with_possible)
                self._section, self._run, self._run_rows = Decimal(0), Decimal(0), 0
                return True
        if len(row.cells) > 1 or amount is not None:
            self._usual_cells = len(row.cells)
        self._has_words = self._has_words or any(map(_WORD.search, row.cells.values()))
        if amount:
            self._note_if_possible(row, amount)
        if amount is not None:
            self._all, self._section, self._rows = self._all + amount, self._section + amount, self._rows + 1
        return False

    def _adds_up(self, amount: Decimal | None, without: Decimal) -> bool:
        sums = (self._all - without, self._section - without)
        return bool(amount and self._rows and any(abs(amount - each) <= _ROUNDING for each in sums))

    def _note_if_possible(self, row: SheetRow, amount: Decimal) -> None:
        sums = [self._run] * (self._run_rows > 1) + [self._all - self._possible_sum] * bool(self.possible)
        tolerance = min(_ROUNDING, abs(amount) / 1000)
        if any(abs(amount - each) <= tolerance for each in sums) and not any(map(date_readings, row.cells.values())):
            self.possible.add(row.number)
            self._possible_sum, self._run, self._run_rows = self._possible_sum + amount, Decimal(0), 0
        else:
            self._run, self._run_rows = self._run + amount, self._run_rows + 1

    def _settle_possible(self, are_totals: bool) -> None:
        if are_totals:
            self.confirmed |= self.possible
            self._all -= self._possible_sum
        self.possible, self._possible_sum = set(), Decimal(0)
