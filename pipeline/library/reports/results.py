"""The counts and sums of a report, and the sentences that say what a sum leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from pipeline.model import Json

GroupField = Literal["sender", "domain", "mailbox", "type", "month", "dated", "tag", "supplier"]


@dataclass
class Group:
    """The records that share a key. The key is None for those that have no value for the field."""

    key: str | None = None
    count: int = 0  # every record, also duplicates and files that are no invoices
    sums: dict[str, Decimal] = field(default_factory=dict)  # by currency; credit notes are subtracted
    invoices: int = 0  # each counts once, whether or not it is in `sums`
    duplicates: int = 0
    without_total: int = 0
    without_currency: int = 0  # invoices that have a total, which no sum can take
    unreadable: int = 0  # files that have no text, so that nobody knows whether they are invoices
    decorations: int = 0

    @classmethod
    def merge(cls, groups: Iterable["Group"], key: str | None = None) -> "Group":
        merged = cls(key)
        for group in groups:
            for name in ("count", *_DETAILS):
                setattr(merged, name, getattr(merged, name) + getattr(group, name))
            for currency, amount in group.sums.items():
                merged.sums[currency] = merged.sums.get(currency, Decimal()) + amount
        return merged

    @property
    def written_sums(self) -> str:
        return ", ".join(f"{amount} {currency}" for currency, amount in self.amounts().items())

    @property
    def remarks(self) -> str:
        """Names the records that add nothing to the sums, as in "2 without total, 1 unreadable"."""
        return self._describe(*_DETAILS[1:])

    @property
    def summary(self) -> str:
        sentences = [f"Invoices: {self.invoices:,}."]
        if self.sums:
            sentences.append(f"Sum, less credit notes: {self.written_sums}.")
        if left_out := self._describe("without_total", "without_currency", "duplicates"):
            sentences.append(f"Left out of the sum: {left_out}.")
        return " ".join(sentences)

    def record(self) -> Json:
        details = {name: getattr(self, name) for name in _DETAILS if getattr(self, name)}
        return {"key": self.key, "count": self.count, "sums": self.amounts()} | details

    def _describe(self, *names: str) -> str:
        return ", ".join(_counted(name, count) for name in names if (count := getattr(self, name)))

    def amounts(self) -> dict[str, str]:
        """Each sum has two decimals, or more if it needs them."""
        return {
            currency: f"{amount:.2f}" if amount == round(amount, 2) else f"{amount.normalize():f}"
            for currency, amount in sorted(self.sums.items())
        }


_DETAILS = ("invoices", "duplicates", "without_total", "without_currency", "unreadable", "decorations")


def _counted(name: str, count: int) -> str:
    return f"{count:,} {(name.removesuffix('s') if count == 1 else name).replace('_', ' ')}"


@dataclass(frozen=True)
class Totals:
    groups: tuple[Group, ...]  # the one with most records first
    notes: tuple[str, ...] = ()
    each_once: Group | None = None  # all records, if the groups overlap

    @property
    def overall(self) -> Group:
        return self.each_once or Group.merge(self.groups)
