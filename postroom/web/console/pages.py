"""What all console pages share: authentication, templates, security headers and the error page."""

import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import quote, urlencode, urlsplit

import jinja2
import jwt
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from pipeline.actions.access.console_sessions import Session
from pipeline.errors import InvalidArgument, PostroomError
from pipeline.library import Library
from pipeline.model import Caller, Scope
from postroom.web.auth.bearer import authenticate
from postroom.web.auth.cookies import delete_cookie, read_cookie, set_cookie
from postroom.web.console import template_filters
from postroom.web.error_responses import HTTP_STATUS, Unauthenticated
from postroom.wiring import Program

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# Matches a path on this site. Browsers treat `//host` and `/\host` as another site, and ignore tabs and line breaks.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")

_NOTICE_COOKIE = "notice"
_MAX_NOTICE_BYTES = 2000  # browsers drop a cookie of more than 4,096 bytes

# Unicode bidirectional controls are removed. A sender could use them to reverse text, even outside a <bdi> element.
_DIRECTION_CONTROLS = dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A)])

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=lambda value: value.translate(_DIRECTION_CONTROLS) if isinstance(value, str) else value,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(template_filters.FILTERS)
_templates.globals.update(template_filters.GLOBALS)


@dataclass(frozen=True)
class Permissions:
    """Which forms a page offers. This decides only what is shown; `writes.py` and the guard decide what is done."""

    upload: bool = False
    organize: bool = False
    admin: bool = False  # has the admin scope, perhaps for only some mailboxes
    configure: bool = False  # is the operator or an admin with all mailboxes
    why_not: str | None = None  # why a viewer whose scopes allow writes cannot write now


def _permissions(program: Program, session: Session | None) -> Permissions:
    if session is None or session.caller.scopes <= {Scope.READ}:
        return Permissions()
    if program.settings.read_only:
        return Permissions(why_not="POSTROOM_READ_ONLY is on, so nothing can be changed here.")
    if not session.may_write:
        return Permissions(why_not="This sign-in can only read. To make changes, sign out and sign in again.")
    has = session.caller.has_scope
    return Permissions(has(Scope.UPLOAD), has(Scope.ORGANIZE), has(Scope.ADMIN), session.caller.is_global_admin)


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    session: Session | None = getattr(request.state, "session", None)
    notice = _pending_notice(request, session)
    page = _templates.get_template(template).render(
        values,
        viewer=getattr(request.state, "viewer", None),
        may=_permissions(request.app.state.program, session),
        csrf_token=session.csrf_token if session else "",
        notice_after_redirect=notice,
    )
    response = HTMLResponse(page, status)
    if notice:
        delete_cookie(request, response, _NOTICE_COOKIE)
    return response


def redirect(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def local_path(address: str) -> str:
    """Returns the home page in place of an address that could lead to another site."""
    return address if _LOCAL_PATH.fullmatch(address) else "/"


def requested_address(request: Request) -> str:
    return f"{quote(request.scope['path'])}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")


def page_with_form(request: Request) -> str:
    """Returns the address of the page that sent this request, or else the home page."""
    with suppress(ValueError):
        return local_path(urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl())
    return "/"


def redirect_with_notice(request: Request, url: str, notice: str) -> RedirectResponse:
    """The next page shows the notice once. It is signed for this session, so no one else can put words on a page."""
    signed = jwt.PyJWS().encode(notice.encode()[:_MAX_NOTICE_BYTES], request.state.session.cookie, "HS256")
    response = redirect(url)
    set_cookie(request, response, _NOTICE_COOKIE, signed, timedelta(minutes=5))
    return response


def _pending_notice(request: Request, session: Session | None) -> str | None:
    if session and (signed := read_cookie(request, _NOTICE_COOKIE)):
        with suppress(jwt.PyJWTError):
            notice: bytes = jwt.PyJWS().decode(signed, session.cookie, ["HS256"])
            return notice.decode(errors="ignore")
    return None


def _viewer(request: Request) -> Caller:
    request.state.viewer = caller = authenticate(request.app.state.program, request)
    return caller


async def _library(request: Request) -> Library:
    library: Library = request.app.state.program.library
    return library


async def _program(request: Request) -> Program:
    program: Program = request.app.state.program
    return program


ProgramDependency = Annotated[Program, Depends(_program)]
Viewer = Annotated[Caller, Depends(_viewer)]
LibraryDependency = Annotated[Library, Depends(_library)]


class _ConsoleRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_error_page(request: Request) -> Response:
            try:
                response = await handle(request)
            except RequestValidationError:
                response = _error_page(request, InvalidArgument("This address is not complete. Was it copied whole?"))
            except PostroomError as error:
                response = _error_page(request, error)
            for name, value in SECURITY_HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return handle_with_error_page


def console_router() -> APIRouter:
    return APIRouter(route_class=_ConsoleRoute, include_in_schema=False)


def _error_page(request: Request, error: PostroomError) -> Response:
    if isinstance(error, Unauthenticated) and "Authorization" not in request.headers:
        target = page_with_form(request) if request.method == "POST" else requested_address(request)
        return redirect("/login" if target == "/" else f"/login?{urlencode({'next': target})}")
    return render(request, "refusal.html", HTTP_STATUS[error.code], error=error)
