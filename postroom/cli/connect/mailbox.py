"""`postroom mailbox set` and `postroom mailbox remove`."""

from typing import Annotated

import typer

from pipeline.errors import InvalidArgument
from pipeline.model import OPERATOR
from postroom.cli.connect.request import Bodies, Exclude, Include
from postroom.cli.terminal import open_program, print_note

app = typer.Typer(help="Change or remove a mailbox.", no_args_is_help=True)


@app.command("set")
def set_options(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="As `status` shows it.")],
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help='Take mail from then on: 2026-03-02, "2 March 2026", 90d.')
    ] = None,
    include: Include = None,
    exclude: Exclude = None,
    default_folders: Annotated[
        bool, typer.Option("--default-folders", help="Forget every earlier --include and --exclude.")
    ] = False,
    bodies: Bodies = None,
) -> None:
    """Change the start date, the folders or whether bodies are kept, with no new sign-in.

    --include and --exclude add to the earlier choice. What is stored already stays.
    """
    from pipeline.sources.folder_choice import FolderChoice
    from postroom.cli.dates import parse_since

    if since is None and bodies is None and not (include or exclude or default_folders):
        raise InvalidArgument("Say what to change: --since, --include, --exclude, --default-folders or --[no-]bodies.")
    start = None if since is None else parse_since(since)
    folders = FolderChoice(tuple(include or ()), tuple(exclude or ()))
    with open_program() as program:
        now = program.mailboxes.change(address, start, folders, default_folders, bodies)
    print_note(f"{now.name} takes mail since {now.since:%Y-%m-%d}, and keeps {'' if now.bodies else 'no '}bodies.")
    for label, names in (("Included", now.folders.include), ("Excluded", now.folders.exclude)):
        if names:
            print_note(f"{label} folders: {', '.join(names)}.")
    if now.backfills:
        print_note("Mail that was passed over comes in while `postroom serve` runs; `postroom status` shows how far.")
    if bodies is False:
        print_note(f"Stored bodies stay. To remove them, run: postroom erase is:body mailbox:{now.name}")


@app.command()
def remove(address: Annotated[str, typer.Argument(metavar="ADDRESS", help="As `status` shows it.")]) -> None:
    """Remove a disconnected mailbox whose mail is all erased.

    Its options and folder names go. Erased mail stays erased, even if you connect or import it again.
    """
    from pipeline.actions.mailboxes.removal import remove_mailbox

    with open_program() as program:
        name = remove_mailbox(program.worker().context, program.guard, OPERATOR, address, print_note)
    print_note(f"Removed {name}, with its options and folder names.")
