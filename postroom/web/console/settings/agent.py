"""The settings page that shows each MCP client's configuration."""

from typing import Annotated

from fastapi import Query, Request, Response

from pipeline.model import Scope
from postroom.clients.configuration import format_configuration, format_http_configuration, mcp_command
from postroom.clients.known import CLIENTS
from postroom.clients.launch import unsaved_settings_warnings
from postroom.web.console.pages import ProgramDependency, console_router, render
from postroom.web.console.settings.choices import SCOPE_DESCRIPTIONS, grantable_mailboxes
from postroom.web.console.writes import Admin

router = console_router()


@router.get("/settings/agent")
def show_configurations(
    request: Request,
    admin: Admin,
    program: ProgramDependency,
    mailbox: Annotated[list[str] | None, Query()] = None,
    scope: Annotated[list[Scope] | None, Query()] = None,
) -> Response:
    settings = program.settings
    command = mcp_command(mailbox or (), scope or ())
    # Without a public URL, the address in the browser is the one that is known to work, also through a tunnel.
    mcp_url = f"{settings.public_url or str(request.base_url).removesuffix('/')}/mcp"
    clients = [
        (each, format_configuration(each, command, settings.home), format_http_configuration(each, mcp_url))
        for each in CLIENTS.values()
    ]
    return render(
        request,
        "settings/agent.html",
        clients=clients,
        mcp_url=mcp_url,
        mailboxes=grantable_mailboxes(program.library, admin),
        scopes=SCOPE_DESCRIPTIONS,
        chosen_mailboxes=mailbox or [],
        chosen_scopes=scope or [Scope.READ],
        warnings=unsaved_settings_warnings(settings),
    )
