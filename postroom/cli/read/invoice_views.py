"""Prints invoices and totals to the terminal."""

from collections.abc import Callable, Iterable

from rich.table import Table
from rich.text import Text

from pipeline.invoice_fields import Invoice
from pipeline.library.reports.results import Group
from pipeline.model import Attachment
from postroom.cli.terminal import print_line, rich_console, sanitize_line

_MIN_WIDTH = 80


def show_invoices(attachments: Iterable[Attachment], with_other_iban: Callable[[str], Attachment | None]) -> None:
    """Prints a row for each invoice as it arrives, and under it a line with its id and one for each warning.

    `with_other_iban` takes an invoice's id, and gives the earlier invoice that causes its `iban_changed` warning.
    """
    console = rich_console()
    console.width = max(console.width, _MIN_WIDTH)
    for index, found in enumerate(attachments):
        if invoice := found.invoice:
            console.print(_invoice_row(invoice, with_header=not index))
            facts = [found.id, invoice.kind.replace("_", " "), sanitize_line(found.display_name)]
            print_line(f"  {' | '.join(facts)}", style="dim")
            if invoice.duplicate_of:
                print_line(f"  Not in the sum: a duplicate of {invoice.duplicate_of}, with other values.", "yellow")
            for warning in invoice.warnings:
                print_line(f"  {warning.code}: {sanitize_line(warning.message)}", style="red")
                if warning.code == "iban_changed" and (other := with_other_iban(found.id)) and other.invoice:
                    earlier = f"{other.invoice.iban} on {other.id}, from {other.invoice.supplier or '?'}"
                    print_line(f"    {sanitize_line(f'Now {invoice.iban}. Earlier {earlier}')}", style="red")


def _invoice_row(invoice: Invoice, with_header: bool) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True, show_header=with_header)
    table.add_column("Supplier", ratio=3, overflow="fold")
    table.add_column("Number", ratio=2, overflow="fold")
    table.add_column("Date", width=10)
    table.add_column("Due", width=10)
    table.add_column("Total", width=18, justify="right", overflow="fold")
    total = invoice.total and f"{invoice.total} {invoice.currency or '?'}"
    values = (invoice.supplier, invoice.number, invoice.date, invoice.due_date, total)
    table.add_row(*(Text(sanitize_line(value or "?")) for value in values))
    return table


def show_groups(groups: Iterable[Group], by: str) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column(by.title(), overflow="fold")
    for heading in ("Files", "Invoices", "Sum"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Remarks", overflow="fold")
    for group in groups:
        key = Text(sanitize_line(group.key)) if group.key else Text(f"(no {by})", style="dim")
        sums = sanitize_line(group.written_sums).replace(", ", "\n")
        table.add_row(key, f"{group.count:,}", f"{group.invoices:,}", sums, group.remarks)
    rich_console().print(table)
