"""The MCP tools that answer questions about many files. A model sees their docstrings."""

from collections.abc import Callable

from mcp.types import CallToolResult

from mcp_server.tools.reading_tools import Query
from mcp_server.wording import tool_result
from mcp_server.wording.reports.groups import format_groups
from mcp_server.wording.reports.invoices import MAX_ROWS, format_invoices
from mcp_server.wording.reports.threads import format_threads
from pipeline.library import Library
from pipeline.library.reports.results import GroupField
from pipeline.library.reports.thread_report import ThreadRequest
from pipeline.model import Caller


def report_tools(library: Library, caller: Callable[[], Caller]) -> list[Callable[..., CallToolResult]]:
    def list_invoices(query: Query = "", cursor: str = "") -> CallToolResult:
        """List each invoice once, with supplier, number, dates, total and warnings, and the sum of all matches.
        The query is as in search, strict, with supplier:acme total:>500 is:warned due:2026-03-02..2026-03-08 and
        dated: (the invoice's date; after: is the mail's)."""
        page = library.invoice_listing(caller(), query, MAX_ROWS, cursor or None)
        return tool_result(format_invoices(page, None if cursor else library.invoice_sums(caller(), query), query))

    def count_attachments(by: GroupField, query: Query = "", cursor: str = "") -> CallToolResult:
        """Count files by a field, and sum their invoices by currency. For spending: by supplier, with
        is:invoice dated:2026-01-01..2026-03-31. month is when the mail came, dated the invoice's month."""
        return tool_result(format_groups(library.totals(caller(), query, by), by, cursor))

    def list_threads(person: str = "", waiting: bool = False, query: Query = "", cursor: str = "") -> CallToolResult:
        """List recent threads. person (address, domain or name) adds a profile. waiting: a file came in and no
        reply went out."""
        request = ThreadRequest(person, query, waiting, cursor=cursor or None)
        return tool_result(format_threads(library.threads(caller(), request)))

    return [list_invoices, count_attachments, list_threads]
