"""`postroom invoices` and `postroom totals`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pipeline.model import OPERATOR
from postroom.cli.options import AsJson
from postroom.cli.query_arguments import join_query
from postroom.cli.read.search import QueryArgument
from postroom.cli.terminal import open_program, print_json, print_note

_DUPLICATES_ADVICE = "A duplicate is listed only if its IBAN or total differs. For all, run: postroom list is:duplicate"


def invoices(
    query: QueryArgument = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write a .csv or .xlsx file.", dir_okay=False)
    ] = None,
    sort: Annotated[
        Literal["due", "date", "supplier", "number", "total"] | None,
        typer.Option(help="Sort by this column, lowest first. By default the newest mail is first."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List each invoice once, with its fields and warnings."""
    from pipeline.library.reports.invoice_selection import InvoiceSelection
    from postroom.cli.read.invoice_views import show_invoices
    from postroom.invoice_files import save_invoices

    if output and as_json:
        raise typer.BadParameter("give either --json or -o, not both.")
    typed = join_query(query)
    with open_program() as program:
        if sort:
            found = program.library.selected_invoices(OPERATOR, InvoiceSelection(typed, sort=sort, descending=False))
        else:
            found = program.library.invoices(OPERATOR, typed)
        if output:
            save_invoices(found, output)
            print_note(f"Wrote {output}.")
        elif as_json:
            for each in found:
                print_json(each.record())
        else:
            show_invoices(found, lambda id: program.library.invoice_with_other_iban(OPERATOR, id))
        sums = program.library.invoice_sums(OPERATOR, typed)
        advice = [_DUPLICATES_ADVICE] if sums.overall.duplicates else []
        for note in (sums.overall.summary, *advice, *sums.notes):
            print_note(note)


def totals(
    by: Annotated[
        str, typer.Option(metavar="FIELD", help="sender, domain, mailbox, type, month, dated, tag or supplier.")
    ],
    query: QueryArgument = None,
    as_json: AsJson = False,
) -> None:
    """Count files by a field, and add up their invoices. Each currency has its own sum."""
    from postroom.cli.read.invoice_views import show_groups

    typed = join_query(query)
    with open_program() as program:
        found = program.library.totals(OPERATOR, typed, by)
    if as_json:
        for group in found.groups:
            print_json(group.record())
    elif found.groups:
        show_groups(found.groups, by)
    overall = found.overall
    for note in (f"Files: {overall.count:,}. {overall.summary}", *found.notes):
        print_note(note)
