"""Identifies the caller from the `Authorization` header or the console's cookie."""

from collections.abc import Callable

from fastapi import Request

from pipeline.actions.access.console_sessions import Session
from pipeline.actions.access.tokens import TOKEN_PREFIX
from pipeline.model import Caller
from postroom.web.auth.cookies import SESSION, read_cookie, session_cookies
from postroom.web.auth.oauth import OAuthTokenVerifier
from postroom.web.error_responses import Unauthenticated
from postroom.wiring import Program


def authenticate(program: Program, request: Request) -> Caller:
    """The cookie is accepted only for GET and HEAD. This queries the database, so call it from a thread."""
    authorization = request.headers.get("Authorization")
    if authorization is None and session_cookies(request) and request.method in ("GET", "HEAD"):
        return console_session(program, request).caller
    scheme, _, secret = (authorization or "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("Send the header `Authorization: Bearer TOKEN`. `postroom token create` makes a token.")
    if caller := program.tokens.caller(secret.strip()):
        return caller
    raise Unauthenticated("The token is unknown, expired or revoked. Ask the operator for a new one.")


def console_session(program: Program, request: Request) -> Session:
    if session := find_session(program, request):
        return session
    raise Unauthenticated(f"{why_signed_out(program, request) or 'You are not signed in.'} Sign in at /login.")


def find_session(program: Program, request: Request) -> Session | None:
    """Also notes the session on the request, for the page that is rendered."""
    for cookie in session_cookies(request).values():
        if session := program.sign_ins.session(cookie):
            request.state.session, request.state.viewer = session, session.caller
            return session
    return None


def why_signed_out(program: Program, request: Request) -> str | None:
    """Takes a request that has no valid session. Returns None if the browser was not signed in here."""
    for cookie in session_cookies(request).values():
        if reason := program.sign_ins.why_ended(cookie):
            return reason
    if read_cookie(request, SESSION):
        return "Your session has ended: it was signed out, or it belongs to another Postroom that had this address."
    return None


def mcp_token_verifier(program: Program, oauth: OAuthTokenVerifier | None) -> Callable[[str], Caller | None]:
    """Returns the token verifier for `/mcp`, which accepts Postroom's own tokens and those of the OAuth issuer."""
    local = program.tokens
    return lambda token: (local if oauth is None or token.startswith(TOKEN_PREFIX) else oauth).caller(token)
