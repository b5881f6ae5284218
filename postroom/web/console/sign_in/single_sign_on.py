"""The routes that send a browser to the OpenID Connect issuer, and that take it back."""

import hmac
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta

from fastapi import Request, Response

from pipeline.errors import Forbidden, NeedsAuth, NotFound, Unavailable
from pipeline.model import now
from postroom.web.auth.cookies import delete_cookie, read_cookie, set_cookie
from postroom.web.auth.single_sign_on import CALLBACK_PATH, START_PATH, Attempt, SingleSignOn
from postroom.web.console.pages import ProgramDependency, console_router, local_path, redirect
from postroom.web.console.sign_in.login import sign_in_page, signed_in

router = console_router()

ATTEMPT_LIFETIME = timedelta(minutes=15)
_ATTEMPT_COOKIE = "sso"


@router.get(START_PATH)
def start(request: Request, program: ProgramDependency, next: str = "/") -> Response:
    """A link leads here, not a form, because the content policy forbids a form to redirect to another site."""
    attempt = Attempt()
    try:
        response = redirect(_single_sign_on(request).authorization_url(attempt))
    except Unavailable as error:
        return sign_in_page(request, next, error)
    kept = {"attempt": asdict(attempt), "next": local_path(next), "until": (now() + ATTEMPT_LIFETIME).timestamp()}
    set_cookie(request, response, _ATTEMPT_COOKIE, program.vault.seal(kept), ATTEMPT_LIFETIME)
    return response


@router.get(CALLBACK_PATH)
def finish(request: Request, program: ProgramDependency, code: str = "", state: str = "", error: str = "") -> Response:
    issuer = _single_sign_on(request)
    if not (started := _started_attempt(request, state)):
        stale = Forbidden("This sign-in took too long, or was not started in this browser. Try again.")
        return sign_in_page(request, "/", stale)
    attempt, next = started
    try:
        if error or not code:
            raise Forbidden(f"Your identity provider did not sign you in ({error[:60] or 'it sent no code'}).")
        response = signed_in(request, program.sign_ins.with_single_sign_on(issuer.caller(attempt, code)), next)
    except (Forbidden, Unavailable) as problem:
        response = sign_in_page(request, next, problem)
    delete_cookie(request, response, _ATTEMPT_COOKIE)
    return response


def _started_attempt(request: Request, state: str) -> tuple[Attempt, str] | None:
    """Returns the attempt with this state that this browser started, and the page to show afterwards."""
    with suppress(NeedsAuth, KeyError, ValueError):  # the cookie is missing, or Postroom did not set it
        kept = request.app.state.program.vault.unseal(read_cookie(request, _ATTEMPT_COOKIE))
        attempt = Attempt(**kept["attempt"])
        if kept["until"] > now().timestamp() and hmac.compare_digest(attempt.state.encode(), state.encode()):
            return attempt, kept["next"]
    return None


def _single_sign_on(request: Request) -> SingleSignOn:
    configured: SingleSignOn | None = request.app.state.single_sign_on
    if configured is None:
        raise NotFound("Single sign-on is not set up here.")
    return configured
