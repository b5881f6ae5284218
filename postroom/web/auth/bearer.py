"""Identifies the caller from the `Authorization` header or the console's cookie."""

from collections.abc import Callable

from fastapi import Request

from pipeline.actions.access.console_sessions import Session
from pipeline.actions.access.tokens import TOKEN_PREFIX
from pipeline.model import Caller
from postroom.web.auth.oauth import OAuthTokenVerifier
from postroom.web.error_responses import Unauthenticated
from postroom.wiring import Program

SESSION_COOKIE = "postroom"


def authenticate(program: Program, request: Request) -> Caller:
    """The cookie is accepted only for GET and HEAD. This queries the database, so call it from a thread."""
    authorization, cookie = request.headers.get("Authorization"), request.cookies.get(SESSION_COOKIE)
    if authorization is None and cookie and request.method in ("GET", "HEAD"):
        return console_session(program, request).caller
    scheme, _, secret = (authorization or "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("Send the header `Authorization: Bearer TOKEN`. `postroom token create` makes a token.")
    if caller := program.tokens.caller(secret.strip()):
        return caller
    raise Unauthenticated("The token is unknown, expired or revoked. Ask the operator for a new one.")


def console_session(program: Program, request: Request) -> Session:
    session = program.sign_ins.session(request.cookies.get(SESSION_COOKIE, ""))
    if session is None:
        raise Unauthenticated("The sign-in has ended. Sign in again at /login.")
    request.state.session = session
    return session


def mcp_token_verifier(program: Program, oauth: OAuthTokenVerifier | None) -> Callable[[str], Caller | None]:
    """Returns the token verifier for `/mcp`, which accepts Postroom's own tokens and those of the OAuth issuer."""
    local = program.tokens
    return lambda token: (local if oauth is None or token.startswith(TOKEN_PREFIX) else oauth).caller(token)
