"""`postroom search` and `postroom list`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.model import OPERATOR
from postroom.cli.options import AsJson
from postroom.cli.query_arguments import join_query, join_search_query
from postroom.cli.terminal import open_program, print_json, print_note

if TYPE_CHECKING:
    from pipeline.library import Library

QueryArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="QUERY",
        help='Words, "phrases", prefix*, -word, OR, from:, type:, after: and more.',
        show_default=False,
    ),
]

_NO_MATCH_NOTE = "Nothing matches. `list` needs every word; `postroom search` also finds files that hold most of them."


def search(
    query: QueryArgument = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most hits to show.")] = 10,
    cursor: Annotated[str | None, typer.Option(help="Go on where the last search stopped.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find attachments, best first, with page-cited passages. The query may be a whole question."""
    from postroom.cli.views import show_hit

    typed = join_search_query(query)
    with open_program() as program:
        results = program.library.search(OPERATOR, typed, limit, cursor)
        for hit in results.hits:
            if as_json:
                print_json(hit.record())
            else:
                show_hit(hit)
        for note in results.notes if results.hits else _empty_notes(program.library) or results.notes:
            print_note(note)
        if results.hits and (results.next_cursor or not as_json):
            hits = "hit" if results.total == 1 else "hits"
            print_note(f"Shown: {len(results.hits)} of {results.written_total} {hits}.")
        if results.next_cursor and not as_json:
            print_note(f"There are more. Raise --limit, or add --cursor {shlex.quote(results.next_cursor)}")


def list_attachments(query: QueryArgument = None, as_json: AsJson = False) -> None:
    """List every matching attachment, newest first."""
    from postroom.cli.views import show_attachments

    typed = join_query(query)
    warn_about_unknown_operators(typed)
    with open_program() as program:
        matches = program.library.attachments(OPERATOR, typed)
        if as_json:
            for found in matches:
                print_json(found.record())
        elif not show_attachments(matches):
            for note in _empty_notes(program.library) or [_NO_MATCH_NOTE]:
                print_note(note)


def warn_about_unknown_operators(query: str) -> None:
    from pipeline.library.search.listing import operator_notes
    from pipeline.search.query.parser import parse

    for note in operator_notes(parse(query)):
        print_note(note)


def _empty_notes(library: "Library") -> list[str]:
    """Says why there are no attachments at all, and what to do. Returns nothing if there are some."""
    from pipeline.library.monitoring.empty_mailboxes import why_empty

    mailboxes = library.mailboxes(OPERATOR)
    if any(mailbox.attachments for mailbox in mailboxes):
        return []
    advice = why_empty(mailboxes) or ["Add some with `postroom init` or `postroom import PATH`."]
    return [f"There are no attachments yet. {advice[0]}", *advice[1:]]
