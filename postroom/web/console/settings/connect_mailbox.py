"""The settings pages that connect a mailbox, or renew its credentials."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.actions.mailboxes import DEFAULT_SINCE, parse_address
from pipeline.actions.mailboxes.guarded import NewConnection, PendingSignIn
from pipeline.actions.mailboxes.logins import APP_PASSWORD, password_advice, suggested_login
from pipeline.errors import Forbidden, InvalidArgument, PostroomError
from pipeline.library.results import MailboxStatus
from pipeline.model import Caller, Json, now
from pipeline.sources import PROVIDERS
from pipeline.sources.imap.known_providers import provider_of_address, provider_of_host
from postroom.web.console.pages import ProgramDependency, console_router, render
from postroom.web.console.settings import provider_sign_in
from postroom.web.console.settings.mailbox_forms import ConnectForm, without_terminal_advice
from postroom.web.console.writes import Admin, AdminWriter
from postroom.wiring import Program

router = console_router()


@router.get("/settings/mailboxes/new")
def ask_address(request: Request, admin: Admin) -> Response:
    return render(request, "settings/mailbox_address.html", address="", problem=None)


@router.get("/settings/mailboxes/connect")
def show_form(
    request: Request, admin: Admin, program: ProgramDependency, address: str = "", provider: str = ""
) -> Response:
    try:
        address = parse_address(address)
    except InvalidArgument as error:
        return render(request, "settings/mailbox_address.html", 400, address=address, problem=error)
    if provider not in PROVIDERS:
        known = provider_of_address(address)
        provider = "graph" if known and known.oauth_command else "imap"
    status, stored = _find(program, admin, address)
    form = ConnectForm(
        address=address,
        provider=(status and status.provider) or provider,
        has_options=not (status and status.provider),
        since=(now() - DEFAULT_SINCE).date().isoformat(),
        host=suggested_login(address).host,
        username=address,
    )
    form.fill_in(stored)
    return _render_form(request, form, status, stored, None)


@router.post("/settings/mailboxes/connect")
def connect(
    request: Request, caller: AdminWriter, program: ProgramDependency, form: Annotated[ConnectForm, Form()]
) -> Response:
    if form.provider not in PROVIDERS:
        raise InvalidArgument("This form is damaged. Go back, reload the page and try again.")
    status, stored = _find(program, caller, parse_address(form.address))
    try:
        form.keep_only_certificates()
        new = form.new_connection()
        outcome = _log_in(request, caller, form, new, stored)
    except Forbidden:
        raise
    except PostroomError as error:
        return _render_form(request, form, status, stored, without_terminal_advice(error))
    if isinstance(outcome, PendingSignIn):
        return provider_sign_in.await_sign_in(request, new, outcome)
    return provider_sign_in.announce_connected(request, new, outcome)


def _log_in(
    request: Request, caller: Caller, form: ConnectForm, new: NewConnection, stored: Json
) -> PendingSignIn | list[str]:
    """Returns the sign-in that the browser has to do or, once the mailbox is connected, any warnings."""
    program: Program = request.app.state.program
    mailboxes = program.guarded_mailboxes
    if form.provider == "imap":
        implicit_tls = {"tls": True, "starttls": False}.get(form.security)
        mailboxes.connect_imap(caller, new, form.imap_login(new.address, stored), implicit_tls)
        return []
    port, state = provider_sign_in.return_port(request), provider_sign_in.new_state(request)
    if form.provider == "gmail":
        if not (file := form.credentials.file.read() if form.credentials else b""):
            raise InvalidArgument("Choose the JSON file that Google issued.")
        return mailboxes.connect_google(caller, new, file, {"drive": form.drive, "write": form.write}, port, state)
    if secret := form.client_secret.get_secret_value().strip():
        return mailboxes.connect_microsoft_app(caller, new, form.client_id, form.tenant, secret, form.write)
    return mailboxes.begin_microsoft_sign_in(
        caller, new.address, form.client_id, form.tenant, form.user.strip(), form.write, port, state
    )


def _find(program: Program, admin: Caller, address: str) -> tuple[MailboxStatus | None, Json]:
    """Returns the mailbox, if Postroom has it, and its login details, if it is connected."""
    status = next((each for each in program.library.mailboxes(admin) if each.mailbox == address), None)
    return status, program.guarded_mailboxes.login_details(admin, address) if status and status.connected else {}


def _render_form(
    request: Request, form: ConnectForm, status: MailboxStatus | None, stored: Json, problem: str | None
) -> Response:
    known = provider_of_host(form.host) or provider_of_address(form.address)
    return render(
        request,
        "settings/mailbox_connect.html",
        400 if problem else 200,
        form=form,
        renews=bool(status and status.connected),
        app_only=stored.get("kind") == "app",
        needs_oauth=bool(known and known.oauth_command),
        advice=(APP_PASSWORD, without_terminal_advice(password_advice(known))),
        problem=problem,
    )
