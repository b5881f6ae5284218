"""Takes the browser to Google's or Microsoft's sign-in, and connects the mailbox when it returns.

Both providers return a desktop client's browser only to a loopback address: Google to 127.0.0.1, and Microsoft to `/`
on localhost. If the console is at neither, the user pastes the address of the page that failed to load.
The pending sign-in is kept in an encrypted cookie, so any `serve` of the installation can finish it.
"""

import hmac
import secrets
from datetime import datetime, timedelta
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Form, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import HTTPConnection
from starlette.routing import Match
from starlette.types import Scope

from pipeline.actions.mailboxes.guarded import NewConnection, PendingSignIn
from pipeline.errors import Forbidden, InvalidArgument, NeedsAuth, PostroomError
from pipeline.model import Caller, now
from postroom.web.auth.cookies import delete_cookie, read_cookie, set_cookie
from postroom.web.console.pages import SECURITY_HEADERS, console_router, redirect, redirect_with_notice, render
from postroom.web.console.settings.mailbox_forms import without_terminal_advice
from postroom.web.console.writes import Admin, AdminWriter

PATH = "/settings/mailboxes/sign-in"
TIME_LIMIT = timedelta(minutes=15)

_COOKIE = "mailbox_sign_in"
_MAX_COOKIE_LENGTH = 4000  # browsers drop a cookie of more than 4,096 bytes
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost")


class _Waiting(BaseModel):
    new: NewConnection
    pending: PendingSignIn
    session: str  # the CSRF token of the session that began the sign-in
    expires_at: datetime


class _ProviderRedirectRoute(APIRoute):
    """Leaves every other request for `/` to the search page."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        request = HTTPConnection(scope)
        is_answer = "state" in request.query_params and request.query_params.keys() & {"code", "error"}
        return super().matches(scope) if is_answer and _returns_by_itself(request) else (Match.NONE, {})


router = console_router()
landing_router = APIRouter(route_class=_ProviderRedirectRoute, include_in_schema=False)


def return_port(request: Request) -> int:
    """Through a tunnel, the port that the browser uses is not the one on which the server listens."""
    return (request.url.port or 80) if _returns_by_itself(request) else int(request.scope["server"][1])


def new_state(request: Request) -> str:
    """The state names the loopback host at which the browser has the console's cookies."""
    return f"{'localhost' if request.url.hostname == 'localhost' else '127.0.0.1'}_{secrets.token_urlsafe(24)}"


def await_sign_in(request: Request, new: NewConnection, pending: PendingSignIn) -> Response:
    """Leads to a page with a link, because the content policy lets no form redirect to another site."""
    waiting = _Waiting(
        new=new, pending=pending, session=request.state.session.csrf_token, expires_at=now() + TIME_LIMIT
    )
    sealed = request.app.state.program.vault.seal(waiting.model_dump(mode="json"))
    if len(sealed) > _MAX_COOKIE_LENGTH:
        raise InvalidArgument("That is too much to keep during a sign-in. Name fewer folders, and add the rest later.")
    response = redirect(PATH)
    set_cookie(request, response, _COOKIE, sealed, TIME_LIMIT, PATH)
    return response


def announce_connected(request: Request, new: NewConnection, warnings: list[str]) -> Response:
    notice = " ".join([f"Connected {new.address}. Its mail comes in now.", *map(without_terminal_advice, warnings)])
    return redirect_with_notice(request, "/settings", notice)


@landing_router.get("/")
def forward_to_console(request: Request) -> Response:
    host = "localhost" if request.query_params["state"].startswith("localhost_") else "127.0.0.1"
    response = redirect(f"http://{host}:{request.url.port or 80}{PATH}/done?{request.query_params}")
    response.headers.update(SECURITY_HEADERS)
    return response


@router.get(PATH)
def show_link(request: Request, admin: Admin) -> Response:
    return _render(request, _waiting(request), None)


@router.get(f"{PATH}/done")
def finish_on_return(request: Request, admin: Admin) -> Response:
    """This GET writes. Its protection against forgery is the state, which only this session's own form has set."""
    return _finish(request, admin, dict(request.query_params))


@router.post(PATH)
def finish_with_pasted_address(request: Request, caller: AdminWriter, pasted: Annotated[str, Form()] = "") -> Response:
    return _finish(request, caller, dict(parse_qsl(pasted.strip().partition("?")[2].partition("#")[0])))


def _finish(request: Request, caller: Caller, answer: dict[str, str]) -> Response:
    waiting = _waiting(request)
    if not hmac.compare_digest(answer.get("state", "").encode(), waiting.pending.flow["state"].encode()):
        return _render(request, waiting, "That address is not the answer to this sign-in. Use the link below.")
    try:
        request.app.state.program.guarded_mailboxes.finish_sign_in(caller, waiting.new, waiting.pending, answer)
    except Forbidden:
        raise
    except PostroomError as error:
        return _render(request, waiting, without_terminal_advice(error))
    response = announce_connected(request, waiting.new, [])
    delete_cookie(request, response, _COOKIE, PATH)
    return response


def _waiting(request: Request) -> _Waiting:
    ended = InvalidArgument("No sign-in is waiting in this browser, or it has expired. Start again in Settings.")
    cookie, session = read_cookie(request, _COOKIE), getattr(request.state, "session", None)
    if not (session and cookie.isascii()):
        raise ended
    try:
        waiting = _Waiting.model_validate(request.app.state.program.vault.unseal(cookie))
    except (NeedsAuth, ValueError):
        raise ended from None
    if waiting.session != session.csrf_token or waiting.expires_at < now():
        raise ended
    return waiting


def _returns_by_itself(request: HTTPConnection) -> bool:
    return request.url.scheme == "http" and request.url.hostname in _LOOPBACK_HOSTS


def _render(request: Request, waiting: _Waiting, problem: str | None) -> Response:
    return render(
        request,
        "settings/mailbox_sign_in.html",
        400 if problem else 200,
        address=waiting.new.address,
        provider=waiting.pending.provider,
        link=waiting.pending.flow["auth_uri"],
        returns_by_itself=_returns_by_itself(request),
        problem=problem,
    )
