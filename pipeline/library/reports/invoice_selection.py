"""Says which invoices a table shows, and in which order."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

MISSING = "-"  # as a filter's value, it selects the invoices that lack the field
PAID_TAG = "paid"

SortColumn = Literal["supplier", "number", "date", "due", "total", "warnings", "tags"]
Copies = Literal["listed", "first", "duplicate"]  # "listed" are the first copies, and the duplicates that differ


@dataclass(frozen=True)
class InvoiceSelection:
    """An invoice must pass every filter. An empty value does not filter."""

    query: str = ""
    supplier: str = ""  # a key of the totals by supplier, or MISSING
    dated: str = ""  # the month of the invoice's own date, such as "2026-03", or MISSING
    received: str = ""  # the month of its arrival, in UTC
    currency: str = ""  # of the total, or MISSING for a total that has none
    without_total: bool = False
    warned: bool = False
    overdue_on: date | None = None  # selects bills that were due before this day and lack PAID_TAG
    copies: Copies = "listed"
    sort: SortColumn = "date"
    descending: bool = True
