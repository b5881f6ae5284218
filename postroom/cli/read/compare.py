"""`postroom compare`: what changed between two attachments."""

from typing import Annotated

import typer

from pipeline.model import OPERATOR
from postroom.cli.options import AsJson
from postroom.cli.terminal import open_program, print_json, print_line, print_note, rich_console, sanitize_line


def compare(
    old_id: Annotated[str, typer.Argument(metavar="OLD", help="The earlier file's id: att_...")],
    new_id: Annotated[str, typer.Argument(metavar="NEW", help="The later file's id.")],
    as_json: AsJson = False,
) -> None:
    """Show what changed between two attachments, word by word."""
    from rich.text import Text

    with open_program() as program:
        comparison = program.library.compare(OPERATOR, old_id, new_id)
    if as_json:
        print_json(comparison.record())
        return
    print_line(comparison.summary)
    for note in filter(None, (*comparison.cautions, comparison.order_note)):
        print_note(note)
    if comparison.old_running or comparison.new_running:
        rich_console().print("\nHeader or footer", style="bold")
        for side, lines in (("old", comparison.old_running), ("new", comparison.new_running)):
            print_line(f"  {side}: {sanitize_line(' / '.join(lines)) or '(none)'}")
    for change in comparison.changes:
        rich_console().print(f"\n{change.where.capitalize()}", style="bold")
        for side, excerpt, colour in (("old", change.old, "red"), ("new", change.new, "green")):
            text = Text(f"  {side}: {sanitize_line(excerpt.marked)}")
            text.highlight_regex("⟦.*⟧", colour)
            print_line(text)
