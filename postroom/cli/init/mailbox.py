"""The first step of `init`: asks for a mailbox and its password, and connects it."""

import os
import ssl
from dataclasses import replace

import typer

from pipeline.actions.mailboxes import DEFAULT_SINCE, parse_address
from pipeline.actions.mailboxes.logins import APP_PASSWORD, parse_port, password_advice, suggested_login
from pipeline.errors import InvalidArgument, NeedsAuth, Unavailable
from pipeline.library.results import MailboxStatus
from pipeline.model import OPERATOR, Json, MailboxState
from pipeline.sources import PROVIDERS
from pipeline.sources.imap.credentials import check_host, obtain_credentials
from pipeline.sources.imap.known_providers import KnownProvider, provider_of_address, provider_of_host
from pipeline.sources.imap.login import ImapLogin
from postroom.cli.dates import parse_since
from postroom.cli.init.dialog import ask, heading, say, warn
from postroom.wiring import Program


def connect_mailbox(program: Program) -> str:
    """Returns the mailbox's name. A mailbox that is connected already keeps its credentials and options."""
    say("Postroom makes the attachments of your mail searchable. Ctrl-C stops this setup at any time.")
    say(f"Your data is kept in {program.settings.home}")
    heading("Your mailbox")
    known = {each.mailbox: each for each in program.library.mailboxes(OPERATOR)}
    if connected := [name for name, each in known.items() if each.connected]:
        count = f" and {len(connected) - 1:,} more" if connected[1:] else ""
        say(f"Connected so far: {connected[0]}{count}. Press Enter to go on with it, or type another address.")
    address = ask("Mail address", parse_address, connected[0] if connected else None)
    if address in known and _is_usable(known[address]):
        say(f"{address} is connected already. To change what it takes, see `postroom mailbox set --help`.")
        return address

    credentials = _log_in(address)
    heading("What to take")
    say("How far back should Postroom go? Give a period or a date, such as 90d, 2 years or 2024-01-31.")
    since = ask("Go back", parse_since, f"{DEFAULT_SINCE.days} days")
    say("\nMail with attachments is always kept. The text of all other mail can be kept too, which takes more space.")
    bodies = typer.confirm("Also keep mail without attachments?", default=False)
    program.mailboxes.connect("imap", address, credentials, since, bodies=bodies)
    say(f"Connected {address}, with mail since {since:%Y-%m-%d}.", "green")
    return address


def _is_usable(mailbox: MailboxStatus) -> bool:
    """Raises if `connect` has to renew the credentials, because it has options, such as --write, that `init` lacks."""
    if mailbox.connected and mailbox.state is MailboxState.NEEDS_AUTH:
        raise NeedsAuth(f"{mailbox.mailbox} needs new credentials. {mailbox.problem}")
    if not mailbox.connected and mailbox.provider and mailbox.provider != "imap":
        command = f"postroom connect {PROVIDERS[mailbox.provider].command}"
        raise InvalidArgument(f"{mailbox.mailbox} was connected with `{command}`. Connect it that way again.")
    return mailbox.connected


def _log_in(address: str) -> Json:
    """Asks until the server accepts the login, and returns the credentials to store."""
    provider = provider_of_address(address)
    login = suggested_login(address)
    if provider is None:
        say(
            "\nPostroom does not know this domain's IMAP server. Your provider's help pages name it. "
            "For Google Workspace it is imap.gmail.com, and for Microsoft 365 it is outlook.office365.com."
        )
        login = _ask_server(login)
        _explain_password(provider_of_host(login.host))
    else:
        _stop_if_oauth(provider, address)
        _explain_password(provider)
        login = login if login.host else _ask_server(login)

    while True:
        say(f"\nThe password goes to {login.host}, port {login.port}, to log in as {login.username}.")
        password = typer.prompt("Password (hidden)", "", hide_input=True, show_default=False)
        if not password:
            login = _ask_server(login)
            login = replace(login, username=ask("Login name", str, login.username))
            continue
        say("Logging in...")
        try:
            credentials = obtain_credentials(replace(login, password=password))
        except (Unavailable, InvalidArgument, OSError) as error:
            login = _explain_failure(error, login)
        else:
            say("The login works.", "green")
            return credentials


def _ask_server(login: ImapLogin) -> ImapLogin:
    host = ask("IMAP server", _parse_host, login.host or None)
    _stop_if_oauth(provider_of_host(host), login.address)
    port = ask("Port", parse_port, str(login.port))
    return replace(login, host=host, port=port, ca_file=None)


def _parse_host(typed: str) -> str:
    check_host(typed, "imap.example.com", "the port")
    return typed


def _stop_if_oauth(provider: KnownProvider | None, address: str) -> None:
    if provider and provider.oauth_command:
        say(f"\n{provider.name} takes no passwords from mail programs. It needs OAuth, a sign-in in your browser.")
        say(f"{provider.advice} Then run:\n\n  {provider.oauth_command.format(address=address)}\n  postroom init\n")
        raise typer.Exit(1)


def _explain_password(provider: KnownProvider | None) -> None:
    heading("Your password")
    say(f"{APP_PASSWORD}\n")
    say(password_advice(provider))


def _explain_failure(error: Exception, login: ImapLogin) -> ImapLogin:
    """Returns the login to try next. The advice about options of `connect imap` is left out of the messages."""
    if isinstance(cause := error.__cause__, ssl.SSLCertVerificationError):
        warn(f"The certificate of {login.host} is not trusted ({cause.verify_message}), so the password was not sent.")
        say("If a private authority signed it, name that authority's PEM file. Otherwise press Enter.")
        ca_file = ask("Certificate file", _parse_file, "")
        return replace(login, ca_file=ca_file) if ca_file else _ask_server(login)
    warn(str(error).partition(" Run: ")[0])
    say("Try again, or press Enter without a password to change the server or the login name.")
    return login


def _parse_file(typed: str) -> str:
    """A terminal puts quotes around the path of a file that is dragged into it."""
    name = typed.strip("'\"")
    if name and not os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113 (Path raises for some names)
        raise InvalidArgument(f"There is no file {name}.")
    return name
