"""The dependencies that admit a console request to a write or to the settings."""

import hmac
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request

from pipeline.actions.guard import WriteRequest
from pipeline.errors import Forbidden
from pipeline.model import Caller, Scope
from postroom.web.auth.bearer import console_session
from postroom.web.console.pages import Viewer
from postroom.wiring import Program

_ADMINS_ONLY = "This is only for the operator and for admins with all mailboxes."
_READS_ONLY = "This sign-in is from an earlier version of Postroom and can only read. Sign out and sign in again."


def reject_cross_site_request(request: Request) -> None:
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    hosts = (request.headers.get("Host"), urlsplit(request.app.state.program.settings.public_url or "").netloc)
    # Over plain HTTP, browsers send Origin but not Sec-Fetch-Site.
    same_origin = site in ("same-origin", "none") if site else origin is None or origin.split("://")[-1] in hosts
    if not same_origin:
        raise Forbidden("Another site sent this form. Use the console's own.")


def check_csrf_token(request: Request, sent: str) -> None:
    if not hmac.compare_digest(sent.encode(errors="replace"), request.state.session.csrf_token.encode()):
        raise Forbidden("This form is out of date, so nothing was changed. Go back, reload the page and try again.")


def _signed_in_sender(request: Request) -> Caller:
    reject_cross_site_request(request)
    return console_session(request.app.state.program, request).caller


_SignedInSender = Annotated[Caller, Depends(_signed_in_sender)]


async def _form_sender(request: Request, caller: _SignedInSender) -> Caller:
    check_csrf_token(request, str((await request.form()).get("csrf", "")))
    return caller


_FormSender = Annotated[Caller, Depends(_form_sender)]


def _writer(request: Request, caller: _FormSender) -> Caller:
    is_reader = caller.scopes <= {Scope.READ}
    return _admit(request, caller, "This sign-in may only read." if is_reader else None)


def _streaming_writer(request: Request, caller: _SignedInSender) -> Caller:
    """Leaves the body unread. The route must call `check_csrf_token` before it takes the file."""
    return _writer(request, caller)


def _admin_writer(request: Request, caller: _FormSender) -> Caller:
    return _admit(request, caller, None if caller.is_global_admin else _ADMINS_ONLY)


def _admit(request: Request, caller: Caller, refusal: str | None) -> Caller:
    """A refusal here is audited. An admitted write is audited by its action, which also checks the exact scope."""
    program: Program = request.app.state.program
    refusal = refusal if request.state.session.may_write else _READS_ONLY
    if refusal or program.settings.read_only:
        write = WriteRequest("change anything", request.scope["path"], Scope.READ, rate_limited=False)
        with program.guard.authorize(caller, write):  # in read-only mode, the guard itself refuses
            raise Forbidden(refusal)
    return caller


def _admin(request: Request, viewer: Viewer) -> Caller:
    if not viewer.is_global_admin:
        raise Forbidden(_ADMINS_ONLY)
    if (session := getattr(request.state, "session", None)) and not session.may_write:
        raise Forbidden(_READS_ONLY)
    return viewer


Writer = Annotated[Caller, Depends(_writer)]
StreamingWriter = Annotated[Caller, Depends(_streaming_writer)]
AdminWriter = Annotated[Caller, Depends(_admin_writer)]
Admin = Annotated[Caller, Depends(_admin)]
