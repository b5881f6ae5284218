"""`postroom setup`: the configuration with which a client starts `postroom mcp`."""

from typing import Annotated

import typer

from postroom.cli.options import MailboxesOption, ScopesOption
from postroom.cli.terminal import print_note

# The names are repeated here because `--help` must not import the table of clients. A test compares the two.
CLIENT_HELP = "One of claude-desktop, claude-code, cursor, vscode, codex, gemini-cli."


def setup(
    client: Annotated[str, typer.Argument(metavar="CLIENT", help=CLIENT_HELP)],
    mailboxes: MailboxesOption = None,
    scopes: ScopesOption = None,
    write: Annotated[bool, typer.Option("--write", help="Edit the client's file, after making a backup.")] = False,
) -> None:
    """Print or write the MCP configuration for a client."""
    from pipeline.settings import load_settings
    from postroom.clients.configuration import format_configuration, mcp_command
    from postroom.clients.install import write_configuration
    from postroom.clients.known import find_client
    from postroom.clients.launch import unsaved_settings_warnings

    known = find_client(client)
    settings = load_settings()
    command = mcp_command(mailboxes or (), scopes or ())
    if write:
        for sentence in write_configuration(known, command, settings.home):
            print_note(sentence)
    else:
        print_note(known.instruction)
        print(format_configuration(known, command, settings.home), flush=True)
    for warning in unsaved_settings_warnings(settings):
        print_note(warning)
