"""Decides which of two versions is the later one. Marks in their names count for more than their arrival."""

from enum import StrEnum
from itertools import product
from typing import Any, NamedTuple

from pipeline.library.versions.evidence import Evidence
from pipeline.library.versions.names import VersionName


class SideOrder(StrEnum):
    """Whether the first of two files is the earlier one."""

    AS_GIVEN = "as_given"
    REVERSED = "reversed"
    UNSURE = "unsure"


class Order(NamedTuple):
    direction: int  # 1 if the second file is the later one, -1 if the first is, and 0 if nothing tells
    sure: bool

    @property
    def sides(self) -> SideOrder:
        if not self.sure:
            return SideOrder.UNSURE
        return SideOrder.AS_GIVEN if self.direction > 0 else SideOrder.REVERSED


def order_of(first: Evidence, second: Evidence) -> Order:
    arrival = _direction(first.first_arrival, second.first_arrival)
    same_name = first.name.key == second.name.key
    marks = _directions_of_marks(first.name, second.name)
    if marks and same_name:
        return Order(marks[0], len(set(marks)) == 1)
    # A mark that only one name has, or marks on different names, decide nothing against the arrival.
    if hint := marks[0] if marks else _direction(_maturity(first.name), _maturity(second.name)):
        return Order(arrival or hint, hint == arrival or (same_name and not arrival))
    return Order(arrival, bool(arrival) and not (second if arrival > 0 else first).forwarded)


def _directions_of_marks(first: VersionName, second: VersionName) -> list[int]:
    """Compares the marks that both names have. A date such as 03-04-2026 counts only if all its readings agree."""
    if not (first.is_marked and second.is_marked):
        return []
    dates = {_date_direction(*pair) for pair in product(first.dates, second.dates)}
    directions = (
        _direction(first.number, second.number) if first.number and second.number else 0,
        dates.pop() if len(dates) == 1 else 0,
        _direction(first.stage, second.stage) if first.stage and second.stage else 0,
    )
    return [each for each in directions if each]


def _date_direction(first: tuple[int, int, int], second: tuple[int, int, int]) -> int:
    """Without a year, January may come before or after December, so only days of one month are compared."""
    if not (first[0] and second[0]):
        return _direction(first[2], second[2]) if first[1] == second[1] and first[2] and second[2] else 0
    return _direction(first, second) if first[2] and second[2] else _direction(first[:2], second[:2])


def _maturity(name: VersionName) -> int:
    """Places a name before or after one without marks: a draft is before it, and v2 or a final version after it."""
    if name.stage > 1:
        return 2
    return 1 if name.revised or name.number > (1,) else -name.stage


def _direction(first: Any, second: Any) -> int:
    return int(second > first) - int(second < first)
