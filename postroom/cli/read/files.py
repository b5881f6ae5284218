"""`postroom read`, `get` and `link`: an attachment's text, its bytes, or a URL for them."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import PostroomError
from pipeline.model import OPERATOR, Attachment, Page, timestamp
from postroom.cli.options import AsJson
from postroom.cli.terminal import open_program, print_error, print_json, print_note

if TYPE_CHECKING:
    from pipeline.library.document.find_in_document import PageMatch

Id = Annotated[str, typer.Argument(metavar="ID", help="As `search` and `list` show it: att_...")]


def read(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="As `search` and `list` show them: att_...")],
    pages: Annotated[str | None, typer.Option(metavar="RANGE", help="As in 3 or 1-3,7. Default: all.")] = None,
    find: Annotated[
        str | None, typer.Option(metavar="WORDS", help='Only the places with these words, "a phrase" or a prefix*.')
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the text of attachments, page by page."""
    from postroom.cli.views import show_text

    failed = False
    with open_program() as program:
        for id in ids:
            try:
                found = program.library.attachment(OPERATOR, id)
                chosen = program.library.pages(OPERATOR, id, pages)
                if find is not None:
                    _show_matches(found, list(program.library.find(OPERATOR, id, find, pages)), as_json)
                elif as_json:
                    print_json({"id": id, "pages": [page.record() for page in chosen]})
                else:
                    show_text(found, list(chosen))  # list() ends the transaction, which would block `erase`
                if found.truncated or found.pages_pending:
                    print_note(f"The text of {id} is incomplete. {found.reason or ''}")
                elif found.reason:
                    print_note(f"{id}: {found.reason}")
            except PostroomError as error:
                print_error(error)
                failed = True
    if failed:
        raise typer.Exit(1)


def _show_matches(found: Attachment, places: "list[PageMatch]", as_json: bool) -> None:
    from postroom.cli.views import show_text

    if as_json:
        print_json({"id": found.id, "places": [place.record() for place in places]})
    else:
        show_text(found, [Page(place.page, place.text, ocr=place.ocr) for place in places])
    if not places:
        print_note(f"No place in {found.id} matches. Try fewer or other words, or a prefix such as terminat*.")
    elif places[0].missing:
        print_note(f"No page of {found.id} holds every word, so these are the pages with the most.")


def get(
    id: Id,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A file to write or replace, a folder, or - for standard output. Default: this folder.",
        ),
    ] = None,
) -> None:
    """Save an attachment's original bytes."""
    from pipeline.library.document.verified_copy import copy_verified
    from postroom.cli.read import save_file

    with open_program() as program, program.library.open(OPERATOR, id) as source:
        found = program.library.attachment(OPERATOR, id)
        if output == "-":
            copy_verified(found, source, sys.stdout.buffer)
        elif not output or output.endswith(("/", os.sep)) or Path(output).is_dir():
            print_note(f"Saved {save_file.save_into(found, source, Path(output or '.'))}")
        else:
            save_file.save_as(found, source, Path(output))
            print_note(f"Saved {output}")


def link(
    id: Id,
    expires_in: Annotated[
        int | None, typer.Option(metavar="SECONDS", help="How long it works. Default: 15 minutes; at most 24 hours.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a temporary download URL for an attachment."""
    from pipeline.library import DEFAULT_LINK_SECONDS

    with open_program() as program:
        signed = program.library.link(OPERATOR, id, DEFAULT_LINK_SECONDS if expires_in is None else expires_in)
    if as_json:
        print_json({"id": id, "url": signed.url, "expires_at": timestamp(signed.expires_at)})
    else:
        print(signed.url)
    if signed.warning:
        print_note(signed.warning)
