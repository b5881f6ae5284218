"""`postroom import`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from postroom.cli.manage.reindex import finish_indexing
from postroom.cli.options import AsJson
from postroom.cli.terminal import open_program, print_json, print_line, print_note, rich_console

if TYPE_CHECKING:
    from pipeline.jobs.ingestion.file_import import ImportProgress

GC_THRESHOLD = 20_000  # with Python's default, the collector runs hundreds of times while modules load


def import_paths(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", readable=False, help="Mail (.eml, .msg, .emlx, mbox, Maildir), documents or folders."
        ),
    ],
    mailbox: Annotated[str, typer.Option(metavar="NAME", help="The mailbox to file them under.")] = "imported",
    bodies: Annotated[
        bool, typer.Option("--bodies", help="Also keep each message that has no attachment, as a record.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Take in mail files, folders and loose documents. Importing the same again adds nothing."""
    gc.set_threshold(GC_THRESHOLD)
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    from pipeline.jobs.ingestion.file_import import FileImport
    from postroom.logs import start_logging

    start_logging(quiet=True)
    err = rich_console(stderr=True)
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with open_program() as program, Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("Importing", total=None)

        def report(tally: "ImportProgress") -> None:
            doing = f"Reading the last {tally.pending}" if tally.pending else "Importing"
            bar.update(task, description=doing, total=tally.total_bytes, completed=tally.done_bytes)

        importing = FileImport(program.worker(), mailbox, report, bodies)
        gc.freeze()  # the modules stay until the exit, so no collection needs to search them
        with importing.indexing():
            tally = importing.run(paths)
        bar.stop()
        finish_indexing(program)

    for path, cause in tally.unreadable:
        print_note(f"Error: {path} could not be read: {cause}.")
    if waiting := tally.statuses["pending"]:
        fix = "Run `postroom reprocess` or a worker with the `ocr` extra installed and POSTROOM_OCR on."
        print_note(f"Files that wait for OCR, which this command cannot do: {waiting:,}. {fix}")
    if json:
        print_json({"new": tally.new, "known": tally.known, "attachments": dict(tally.statuses)})
    elif tally.new or tally.known or not tally.unreadable:
        print_line(_summary(tally))
    raise typer.Exit(1 if tally.unreadable else 0)


def _summary(tally: "ImportProgress") -> str:
    text = f"Imported {_pluralize(tally.new, 'message or file', 'messages and files')}"
    if tally.statuses:
        statuses = ", ".join(f"{count:,} {status}" for status, count in tally.statuses.most_common())
        text += f" with {_pluralize(tally.statuses.total(), 'attachment', 'attachments')}: {statuses}"
    text += f". {tally.known:,} had been imported before." if tally.known else "."
    if tally.statuses.keys() - {"ready"}:
        text += "\nTo see why a file has no text, run: postroom list -status:ready"
    return text


def _pluralize(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
