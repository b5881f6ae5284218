"""The query parameters of `/invoices`. They hold the whole state of the page, so that Back and bookmarks work."""

from typing import Literal

from pydantic import BaseModel, Field

from pipeline.library.reports.invoice_selection import Copies, InvoiceSelection, SortColumn
from pipeline.model import now
from postroom.web.console.template_filters import url

_MONTH = r"^(|-|[0-9]{4}-(0[1-9]|1[0-2]))$"
_LARGEST_FIRST = ("date", "total")  # columns that the first click sorts in descending order


class InvoicesAddress(BaseModel):
    q: str = ""
    supplier: str = ""
    dated: str = Field("", pattern=_MONTH)
    received: str = Field("", pattern=_MONTH)
    currency: str = ""
    without_total: bool = False
    warned: bool = False
    overdue: bool = False
    copies: Copies = "listed"
    sort: SortColumn = "date"
    order: Literal["asc", "desc"] = "desc"
    by: Literal["supplier", "dated", "month"] | None = None  # shows totals in place of the invoices
    page: int = Field(1, ge=1)

    @property
    def selection(self) -> InvoiceSelection:
        return InvoiceSelection(
            query=self.q,
            **self.model_dump(exclude={"q", "overdue", "order", "by", "page"}),
            overdue_on=now().date() if self.overdue else None,
            descending=self.order == "desc",
        )

    def parameters(self, **changes: object) -> dict[str, object]:
        """Returns the parameters that differ from their defaults. The page is the first, unless `changes` sets it."""
        return self.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True)

    def url(self, path: str = "/invoices", /, **changes: object) -> str:
        return url(path, **self.parameters(**changes))

    def sorted_url(self, column: SortColumn) -> str:
        """Sorts by the column, or reverses the order if the table is already sorted by it."""
        descending = self.order == "asc" if column == self.sort else column in _LARGEST_FIRST
        return self.url(sort=column, order="desc" if descending else "asc")
