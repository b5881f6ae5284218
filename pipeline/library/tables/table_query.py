"""Answers a query over a table. A query is data: nothing in it is run as code or SQL."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import sqlalchemy as sa

from pipeline.errors import InvalidArgument, TooLarge
from pipeline.extract.spreadsheet.grid import SheetRow
from pipeline.library.tables.rows import Table, choose_sheet, list_sheets
from pipeline.library.tables.total_rows import TotalRows
from pipeline.library.tables.values import ColumnReader, Number, date_readings, number_readings
from pipeline.model import Page
from pipeline.store.catalog.database import stream_rows
from pipeline.store.catalog.schema import PAGES_PER_BLOB, page
from pipeline.store.catalog.tables.records import pages_of, to_page
from pipeline.text.folding import fold

MAX_CONDITIONS = 20
MAX_GROUPS = 200_000
SHOWN_ROWS = 10
SHOWN_EXAMPLES = 3

_CONDITION = re.compile(r"(.{1,200}?) ?(!=|>=|<=|=|>|<| contains )(.{0,200})", re.DOTALL)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le,
}  # fmt: skip
_PERIODS: dict[str, Callable[[date], str]] = {
    "month": lambda day: f"{day:%Y-%m}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}
_CURRENCY_HEADINGS = {"currency", "ccy", "cur", "curr", "wahrung", "waehrung", "devise", "moneda", "divisa", "valuta"}
_BLANK = re.compile(r"[-–—$€£\s]*")  # as an accounting format shows zero


@dataclass(frozen=True)
class TableQuery:
    sheet: str = ""
    where: Sequence[str] = ()  # each is a column, a comparison and a value, such as "Amount > 100"
    group_by: str = ""  # a column, or a column of dates with :month, :quarter or :year
    sum: str = ""
    decimal_mark: Literal["", ".", ","] = ""
    date_order: Literal["", "day", "month"] = ""  # which of the two comes first


@dataclass
class Group:
    rows: int = 0
    sums: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))  # by currency


@dataclass
class TableAnswer:
    columns: list[str]
    sheets: list[str] = field(default_factory=list)  # all the named sheets of the file
    incomplete: bool = False  # true if the stored text ends before the file does
    all_rows: int = 0  # under the header, without rows of totals
    matched: Group = field(default_factory=Group)
    groups: dict[str, Group] = field(default_factory=dict)  # largest first
    first_rows: list[list[str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of the rows that need a remark, by that remark
    examples: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by remark

    def remark(self, remark: str, example: str) -> None:
        self.counts[remark] += 1
        if self.counts[remark] <= SHOWN_EXAMPLES:
            self.examples[remark].append(example)


def query_table(db: sa.Connection, file: sa.Row[Any], query: TableQuery) -> TableAnswer:
    """`file` is a row of `attachment`. A query without arguments describes the first sheet."""
    titles = sa.select(page.c.key % PAGES_PER_BLOB, page.c.title).where(pages_of(file.blob_key), page.c.kind == "sheet")
    sheets = list_sheets((number, title) for number, title in db.execute(titles.order_by(page.c.key)).all())
    sheet = sheets[0] if query == TableQuery() else choose_sheet(sheets, query.sheet)

    def pages() -> Generator[Page]:
        chosen = sa.select(page).where(pages_of(file.blob_key, sheet.first, sheet.last)).order_by(page.c.key)
        with stream_rows(db, chosen) as rows:
            yield from map(to_page, rows)

    # Postroom writes a workbook's numbers with a decimal point. In a CSV file they are as they were typed.
    answer = _Evaluation(Table(pages), query, is_workbook=bool(sheet.name)).run()
    answer.sheets = [each.name for each in sheets if each.name]
    answer.incomplete = file.truncated and sheet == sheets[-1]
    return answer


class _Evaluation:
    def __init__(self, table: Table, query: TableQuery, is_workbook: bool) -> None:
        if len(query.where) > MAX_CONDITIONS:
            raise InvalidArgument(f"A query has at most {MAX_CONDITIONS} conditions.")
        self._table = table
        self._answer = TableAnswer(list(table.columns.values()))
        self._numbers: defaultdict[int, ColumnReader[Number]] = defaultdict(
            lambda: ColumnReader(
                number_readings, query.decimal_mark, "." * is_workbook, 'Give decimal_mark, "." or ",".'
            )
        )
        self._dates: defaultdict[int, ColumnReader[date]] = defaultdict(
            lambda: ColumnReader(date_readings, query.date_order, "", 'Give date_order, "day" or "month" first.')
        )
        self._conditions = [self._condition(each) for each in query.where]
        self._group_name = self._grouping(query.group_by) if query.group_by else None
        self._summed = table.column(query.sum) if query.sum else None
        self._amounts = None if self._summed is None else self._numbers[self._summed]
        self._currency = next((at for at, name in table.columns.items() if fold(name) in _CURRENCY_HEADINGS), None)

    def run(self) -> TableAnswer:
        readers: list[tuple[int, ColumnReader[Any]]] = [*self._numbers.items(), *self._dates.items()]
        for row in self._table if readers else ():
            for column, reader in readers:
                reader.observe(row.cells.get(column, ""))
        width = len(self._table.columns)
        self._evaluate(totals := TotalRows(width))
        if totals.confirmed:
            self._answer = TableAnswer(self._answer.columns)
            self._evaluate(TotalRows(width, known=totals.confirmed))
        return self._answer

    def _evaluate(self, totals: TotalRows) -> None:
        answer, names, possible_totals = self._answer, dict[str, str](), dict[int, str]()
        for row in self._table:
            cell = "" if self._summed is None else row.cells.get(self._summed, "")
            amount = self._amounts.read(cell) if self._amounts else None
            if totals.is_total(row, amount and amount.value):
                answer.remark("left out as rows of totals", " | ".join(row.cells.values()))
                continue
            answer.all_rows += 1
            if not all(condition(row) for condition in self._conditions):
                continue
            if row.number in totals.possible:
                possible_totals[row.number] = " | ".join(row.cells.values())
            groups = [answer.matched]
            if self._group_name:
                name = self._group_name(row)
                groups.append(answer.groups.setdefault(names.setdefault(name.casefold(), name), Group()))
                if len(names) > MAX_GROUPS:
                    raise TooLarge(f"That column has more than {MAX_GROUPS:,} values. Group by another.")
            self._add(row, groups, cell, amount)
        for number in sorted(possible_totals.keys() & totals.possible):
            answer.remark(
                "included, but equal to the sum of rows above, so perhaps a subtotal", possible_totals[number]
            )
        ranked = sorted(answer.groups.items(), key=lambda each: (-sum(map(abs, each[1].sums.values())), -each[1].rows))
        answer.groups = dict(ranked)

    def _add(self, row: SheetRow, groups: list[Group], cell: str, amount: Number | None) -> None:
        answer = self._answer
        for group in groups:
            group.rows += 1
            if amount:
                currency = "" if self._currency is None else row.cells.get(self._currency, "").upper()
                group.sums[currency or amount.unit] += amount.value
        if self._amounts and not amount:
            is_blank = _BLANK.fullmatch(cell)
            remark = "with no amount" if is_blank else "not summed, because the cell is no number"
            answer.remark(remark, " | ".join(row.cells.values()) if is_blank else cell)
        if row.hidden:
            answer.remark("hidden in the sheet, and included", " | ".join(row.cells.values()))
        if len(answer.first_rows) < SHOWN_ROWS:
            answer.first_rows.append([row.cells.get(column, "") for column in self._table.columns])

    def _condition(self, written: str) -> Callable[[SheetRow], bool]:
        if not (parts := _CONDITION.fullmatch(written)):
            raise InvalidArgument("A condition is a column, one of = != > >= < <= contains, and a value.")
        column, comparison, value = self._table.column(parts[1]), parts[2].strip(), parts[3].strip().strip("\"'")
        text = fold(value)
        if comparison == "contains":
            return lambda row: text in fold(row.cells.get(column, ""))
        compare = _COMPARISONS[comparison]
        if re.fullmatch(r"\d{4}-\d\d-\d\d", value) and (day := date_readings(value).get("day")):
            return self._comparing(column, self._dates[column].read, compare, day, "date")
        if re.fullmatch(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", value):
            numbers = self._numbers[column]
            return self._comparing(
                column, lambda cell: (found := numbers.read(cell)) and found.value, compare, Decimal(value), "number"
            )
        if comparison not in ("=", "!="):
            raise InvalidArgument(f"{comparison} needs a number such as 1234.56 or a date such as 2026-03-31.")
        return lambda row: compare(fold(row.cells.get(column, "")), text)

    def _comparing(
        self, column: int, read: Callable[[str], object], compare: Callable[[Any, Any], bool], value: object, kind: str
    ) -> Callable[[SheetRow], bool]:
        def holds(row: SheetRow) -> bool:
            if (found := read(cell := row.cells.get(column, ""))) is not None:
                return compare(found, value)
            if cell and compare not in (operator.eq, operator.ne):
                self._answer.remark(f"left out, because the compared cell is no {kind}", cell)
            return compare is operator.ne

        return holds

    def _grouping(self, written: str) -> Callable[[SheetRow], str]:
        name, _, period = written.rpartition(":")
        if not (name and (period_of := _PERIODS.get(period.strip().lower()))):
            column = self._table.column(written)
            return lambda row: row.cells.get(column, "(blank)")
        column = self._table.column(name)
        dates = self._dates[column]
        return lambda row: period_of(day) if (day := dates.read(row.cells.get(column, ""))) else "(no date)"
