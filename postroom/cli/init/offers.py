"""The last steps of `init`. They are optional, so a failure is shown and the setup goes on."""

import typer

from pipeline.errors import NotSupported, PostroomError
from postroom.cli.init.dialog import ask, heading, say, warn
from postroom.cli.init.first_mail import has_backlog, mailbox_status
from postroom.clients.configuration import mcp_command
from postroom.clients.install import installed_clients, write_configuration
from postroom.clients.known import CLIENTS, find_client
from postroom.clients.launch import unsaved_settings_warnings
from postroom.service import control
from postroom.wiring import Program


def offer_clients(program: Program) -> None:
    heading("Give an agent access")
    say(
        "Postroom can add itself to an MCP client's configuration, after a backup. The agent can then search and read "
        "every mailbox in Postroom. It cannot send or change mail."
    )
    say(f"Clients: {', '.join(CLIENTS)}.")
    if found := installed_clients():
        say(f"Found on this computer: {', '.join(each.name for each in found)}.")
    while client := ask("Client, or Enter to go on", lambda name: find_client(name) if name else None, ""):
        try:
            say("\n".join(write_configuration(client, mcp_command(), program.settings.home)))
        except (PostroomError, OSError) as error:
            warn(f"{error}\nTo print the configuration, run: postroom setup {client.name}")
        else:
            for warning in unsaved_settings_warnings(program.settings):
                warn(warning)


def offer_service(program: Program) -> None:
    heading("Keep it running")
    try:
        _offer_service(program)
    except NotSupported as error:
        say(f"Postroom cannot start by itself at login. {error}")
    except (PostroomError, OSError) as error:
        warn(f"{error}\nTo try again, run: postroom service install")


def _offer_service(program: Program) -> None:
    control.service_manager().check_session()
    home, status = program.settings.home, control.status()
    if status and status.service.home == home:
        state = "is running" if status.running else "is not running. See `postroom service status`"
        say(f"The service that starts Postroom at login is installed, and {state}.")
    elif program.serve_lock.url():
        say("`postroom serve` is running. To start it at each login, stop it and run `postroom service install`.")
    else:
        say("A background service fetches new mail and serves the web console, from now on and after each login.")
        if typer.confirm("Start Postroom at login?", default=False):
            service = control.install(home)
            for warning in unsaved_settings_warnings(program.settings, "the service"):
                warn(warning)
            say("Starting...")
            say(f"The service runs at {control.wait_for_answer(service)}. Its log is {service.log_file}", "green")


def show_next_steps(program: Program, name: str) -> None:
    heading("Postroom is set up")
    is_serving = program.serve_lock.url() is not None
    subject = "Not all mail is in yet. The rest" if has_backlog(mailbox_status(program, name)) else "New mail"
    if program.settings.broker_url:
        say(f"{subject} arrives while `postroom worker` runs.")
    elif is_serving:
        say(f"{subject} arrives in the background.")
    else:
        say(f"{subject} arrives only while `postroom serve` runs, or while an MCP client has Postroom open.")
    server = (
        ("console", "signs you in to the web console")
        if is_serving
        else ("serve", "fetches mail, and serves the web console")
    )
    say("")
    for command, purpose in (server, ("search WORDS", "finds files"), ("status", "shows how much mail is in")):
        say(f"  postroom {command:<14}# {purpose}")
