"""Google's sign-in for installed applications: an authorization code, with PKCE, sent to loopback."""

import os
import secrets
from typing import Any

from google_auth_oauthlib.flow import Flow
from oauthlib.oauth2 import OAuth2Error

from pipeline.errors import InvalidArgument, NeedsAuth, Unavailable
from pipeline.model import Json
from pipeline.sources.gmail.failures import one_line
from pipeline.sources.protocol import SignInPrompt

TIMEOUT_SECONDS = 60
RERUN = "Run the command again"


def sign_in(client: Json, address: str, scopes: list[str], optional: list[str], person: SignInPrompt) -> Json:
    begun = begin_sign_in(client, address, scopes, optional, person.port)
    person.tell(f"Sign in to Google as {address}.")
    return finish_sign_in(client, begun, person.visit(begun["auth_uri"]))


def begin_sign_in(
    client: Json, address: str, scopes: list[str], optional: list[str], port: int, state: str | None = None
) -> Json:
    """The user opens the result's `auth_uri`. That page also asks for the `optional` scopes, which may be refused."""
    redirect_uri = f"http://127.0.0.1:{port}/"
    flow = _flow(client, scopes + optional, redirect_uri=redirect_uri)
    # Without prompt="consent", a second sign-in gives no refresh token.
    url, state = flow.authorization_url(prompt="consent", login_hint=address, state=state)
    begun = {"auth_uri": url, "state": state, "redirect_uri": redirect_uri}
    return begun | {"code_verifier": flow.code_verifier, "scopes": scopes}


def finish_sign_in(client: Json, begun: Json, answer: dict[str, str]) -> Json:
    """`answer` holds the query parameters of Google's redirect."""
    scopes: list[str] = begun["scopes"]
    if not secrets.compare_digest(answer.get("state", "").encode(), begun["state"].encode()):
        raise InvalidArgument(f"That answer belongs to another sign-in. {RERUN}, and use the address that it prints.")
    if "code" not in answer:
        raise InvalidArgument(f"Google gave no access ({one_line(answer.get('error', ''))}). {RERUN}, and allow it.")
    flow = _flow(client, scopes, redirect_uri=begun["redirect_uri"], code_verifier=begun["code_verifier"])
    tokens = _fetch_tokens(flow, answer["code"])
    if missing := [scope for scope in scopes if scope not in tokens.get("scope", scopes)]:
        raise InvalidArgument(f"The sign-in did not grant {' or '.join(missing)}. {RERUN}, and tick every box.")
    if not tokens.get("refresh_token"):
        raise InvalidArgument("Google gave no lasting access. Use an OAuth client of the type Desktop app.")
    kept = {name: client[name] for name in ("client_id", "client_secret", "token_uri")}
    return kept | {"type": "authorized_user", "refresh_token": tokens["refresh_token"], "signed_in": True}


def _flow(client: Json, scopes: list[str], **options: str) -> Flow:
    # Otherwise oauthlib refuses plain http, which `read_credentials` allows for loopback, and raises a bare Warning
    # when the granted scopes differ from those asked for, which is checked above. It has no arguments for either.
    os.environ.update(OAUTHLIB_INSECURE_TRANSPORT="1", OAUTHLIB_RELAX_TOKEN_SCOPE="1")
    return Flow.from_client_config({"installed": client}, scopes, **options)


def _fetch_tokens(flow: Flow, code: str) -> Json:
    with flow.oauth2session as session:
        session.hooks["response"].append(_check_status)
        try:
            return dict(flow.fetch_token(code=code, include_client_id=True, timeout=TIMEOUT_SECONDS))
        except (OSError, OAuth2Error, ValueError, TypeError, AttributeError):
            raise Unavailable("Cannot reach Google's sign-in service. Check the network.") from None


def _check_status(reply: Any, **_: Any) -> None:
    """oauthlib ignores the HTTP status and would mistake an outage for a refusal. This also blocks redirects."""
    content = dict(reply.json())
    if reply.status_code in (400, 401):
        code = one_line(str(content.get("error")))
        raise NeedsAuth(f"Google refused the sign-in ({code}). Check that the OAuth client's file is current.")
    if reply.status_code >= 300:
        raise Unavailable("Google's sign-in service is not available.")
