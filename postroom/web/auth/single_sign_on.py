"""Signs people in to the console through OpenID Connect: the authorization code flow with PKCE, state and nonce."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import httpx
import httpx2
from pydantic import BaseModel

from pipeline.errors import Forbidden, Unavailable
from pipeline.minimum_rate import TooSlow
from pipeline.model import Caller, Json, Scope
from pipeline.settings import ProviderUrl, Settings
from postroom.web.auth.issuer_keys import CACHE_SECONDS, discover
from postroom.web.auth.oauth import OAuthTokenVerifier

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

log = logging.getLogger(__name__)

START_PATH = "/login/sso"
CALLBACK_PATH = "/login/sso/callback"
TIMEOUT_SECONDS = 15


class _Endpoints(BaseModel):
    authorization_endpoint: ProviderUrl
    token_endpoint: ProviderUrl
    userinfo_endpoint: ProviderUrl | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


@dataclass(frozen=True)
class Attempt:
    """The secrets of one sign-in, which the browser keeps, encrypted, while it visits the issuer."""

    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    code_verifier: str = field(default_factory=secrets.token_urlsafe)


class SingleSignOn:
    def __init__(self, client_id: str, settings: Settings, verifier: OAuthTokenVerifier) -> None:
        self._client_id, self._settings, self._verifier = client_id, settings, verifier
        self.start_url = f"{settings.public_url}{START_PATH}"
        self._endpoints_in_period = lru_cache(maxsize=1)(
            lambda _: _Endpoints.model_validate(discover(verifier.sign_in.issuer))
        )

    def authorization_url(self, attempt: Attempt) -> str:
        with _reporting_outage(), self._client() as client:
            url, _ = client.create_authorization_url(
                self._endpoints().authorization_endpoint, attempt.state, attempt.code_verifier, nonce=attempt.nonce
            )
        return url

    def caller(self, attempt: Attempt, code: str) -> Caller:
        """Redeems the issuer's code. The route has already compared the state."""
        with _reporting_outage(), self._client() as client:
            grant = client.fetch_token(
                self._endpoints().token_endpoint,
                grant_type="authorization_code",
                code=code,
                code_verifier=attempt.code_verifier,
            )
            claims = self._id_token_claims(str(grant.get("id_token")), attempt)
            if self._settings.oauth_mailboxes_claim not in claims and (url := self._endpoints().userinfo_endpoint):
                profile = client.get(url).raise_for_status().json()
                if not isinstance(profile, dict) or profile.get("sub") != claims["sub"]:
                    raise Forbidden("Your identity provider sent the profile of another person.")
                claims = profile  # not merged, since the token's `email_verified` says nothing about this `email`
        # An ID token names no scopes. The token response names those that were granted.
        claims |= {"scope": grant.get("scope"), "scp": None}
        caller = self._verifier.caller_from_claims(claims)
        if cause := self._verifier.why_no_mailbox(claims):
            raise Forbidden(f"You have no mailbox here: {cause}. Ask whoever runs Postroom for access.")
        return caller

    def _id_token_claims(self, id_token: str, attempt: Attempt) -> Json:
        claims = self._verifier.verified_claims(id_token, self._client_id)
        if not claims or claims.get("nonce") != attempt.nonce or claims.get("azp", self._client_id) != self._client_id:
            raise Forbidden("Your identity provider's answer is not valid for this sign-in. Try again.")
        return claims

    def _endpoints(self) -> _Endpoints:
        return self._endpoints_in_period(time.monotonic() // CACHE_SECONDS)

    def _client(self) -> "OAuth2Client":
        from authlib.integrations.httpx_client import OAuth2Client

        secret = self._settings.oauth_client_secret
        takes_basic = "client_secret_basic" in self._endpoints().token_endpoint_auth_methods_supported
        return OAuth2Client(
            self._client_id,
            secret and secret.get_secret_value(),
            "none" if not secret else "client_secret_basic" if takes_basic else "client_secret_post",
            scope=self._scopes_to_request(),
            redirect_uri=f"{self._settings.public_url}{CALLBACK_PATH}",
            code_challenge_method="S256",
            timeout=TIMEOUT_SECONDS,
        )

    def _scopes_to_request(self) -> list[str]:
        """The console sends no mail, and `admin` is never asked for, as for `/mcp`."""
        listed = self._verifier.sign_in
        names = {"openid", *listed.scope_names_for(Scope.UPLOAD), *listed.scope_names_for(Scope.ORGANIZE)}
        return sorted(names | {"email"} if self._settings.oauth_mailboxes_claim == "email" else names)


@contextmanager
def _reporting_outage() -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError

    try:
        yield
    except AuthlibBaseError as error:
        log.warning("The OAuth issuer refused a console sign-in: %s", error)
        raise Forbidden(f"Your identity provider refused the sign-in ({error.error}). Try again.") from None
    except (TooSlow, httpx.HTTPError, httpx2.HTTPError, OSError, ValueError) as error:
        log.warning("Single sign-on failed at POSTROOM_OAUTH_ISSUER: %s", " ".join(str(error).split()))
        raise Unavailable("Your identity provider gave no usable answer. Postroom's log says why.") from None
