"""`postroom connect outlook`."""

from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.model import Json
from postroom.cli.connect.request import (
    Address,
    Bodies,
    ConnectRequest,
    Exclude,
    FromFile,
    Include,
    NoBrowser,
    Since,
    Write,
)
from postroom.cli.terminal import print_note

if TYPE_CHECKING:
    from pipeline.settings import Settings
    from pipeline.sources.graph.auth.sign_in import DelegatedSignIn


def outlook(
    client_id: Annotated[str, typer.Option(metavar="ID", help="The application (client) id in Microsoft Entra.")],
    address: Address = None,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="The directory (tenant) id or domain.")] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Sign in as this person, with whom the mailbox is shared.")
    ] = None,
    device_code: Annotated[bool, typer.Option("--device-code", help="Sign in by typing a code elsewhere.")] = False,
    no_browser: NoBrowser = False,
    write: Write = False,
    from_file: FromFile = None,
    since: Since = None,
    include: Include = None,
    exclude: Exclude = None,
    bodies: Bodies = None,
) -> None:
    """Connect an Outlook mailbox, or renew its credentials.

    You sign in with a browser. Where POSTROOM_GRAPH_CLIENT_SECRET is set, the application signs in by itself.
    """
    from pipeline.actions.mailboxes import parse_address
    from pipeline.actions.mailboxes.logins import microsoft_app_credentials
    from pipeline.sources.graph.auth.credentials import client_secret
    from postroom.cli.connect.browser import terminal_sign_in

    with ExitStack() as stack:

        @cache
        def delegated_sign_in() -> "DelegatedSignIn":
            from pipeline.sources.graph.auth.sign_in import DelegatedSignIn

            prompt = stack.enter_context(terminal_sign_in(open_browser=not no_browser))
            return DelegatedSignIn(prompt, client_id, tenant, user and parse_address(user), device_code, write)

        def obtain(mailbox: str, settings: "Settings") -> Json:
            if client_secret(settings) and not (user or device_code):
                return microsoft_app_credentials(mailbox, client_id, tenant, settings, write, print_note)
            return delegated_sign_in().credentials(mailbox, settings)

        ConnectRequest(address, from_file, since, include, exclude, bodies).connect("graph", obtain)
