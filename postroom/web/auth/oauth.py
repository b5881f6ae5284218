"""Verifies tokens from the configured OAuth issuer, and maps their claims to a caller."""

import logging
from contextlib import suppress
from functools import lru_cache

import jwt

from mcp_server.oauth import OAuthCaller, OAuthConfig
from pipeline.errors import InvalidArgument
from pipeline.library import Library
from pipeline.model import Caller, Json, Scope
from pipeline.settings import Settings
from pipeline.store.catalog.tables.mailboxes import parse_mailbox_name
from postroom.web.auth.issuer_keys import IssuerKeys

log = logging.getLogger(__name__)

# With a symmetric algorithm, anyone who can read the issuer's keys could sign.
ALGORITHMS = (*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
CLOCK_SKEW_SECONDS = 30


class OAuthTokenVerifier:
    def __init__(self, issuer: str, settings: Settings, library: Library, *, refetch_seconds: float = 10) -> None:
        if not settings.public_url:
            raise InvalidArgument(
                "POSTROOM_OAUTH_ISSUER needs POSTROOM_PUBLIC_URL, the address that agents sign in to."
            )
        self._issuer = issuer
        self._library = library
        self.sign_in = OAuthConfig(issuer, f"{settings.public_url}/mcp", settings.oauth_scopes)
        self._audience = settings.oauth_audience or self.sign_in.resource
        self._mailboxes_claim = settings.oauth_mailboxes_claim
        self._keys = IssuerKeys(issuer, settings.oauth_jwks_url, refetch_seconds)
        self._warn_once = lru_cache(maxsize=4096)(log.warning)

    def caller(self, token: str) -> OAuthCaller | None:
        """Returns None for an invalid token. Raises `Unavailable` if the issuer's keys cannot be fetched."""
        claims = self.verified_claims(token, self._audience)
        return self.caller_from_claims(claims) if claims else None

    def verified_claims(self, token: str, audience: str) -> Json | None:
        try:
            header = jwt.get_unverified_header(token)
            # Check the claims before the signature, so that a token with invalid claims causes no key fetch.
            claims = self._decode_claims(token, audience, None)
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError) as error:
            log.info("An OAuth token was refused: %s", type(error).__name__)
            return None
        if (algorithm := header.get("alg")) not in ALGORITHMS or not claims["sub"].isprintable():
            return None
        for key in self._keys.find(header.get("kid")):
            if key.get("alg", algorithm) == algorithm:
                try:
                    return self._decode_claims(token, audience, jwt.PyJWK(key, algorithm))
                except (jwt.PyJWTError, ValueError, TypeError):
                    continue
        log.info("An OAuth token was refused: no key of the issuer signed it")
        return None

    def caller_from_claims(self, claims: Json) -> OAuthCaller:
        name, mailboxes, notice = f"oauth:{claims['sub']}", self._mailboxes(claims), None
        if cause := self.why_no_mailbox(claims):
            self._warn_once("%s sees no mailbox: %s. Check POSTROOM_OAUTH_MAILBOXES_CLAIM.", name, cause)
            notice = (
                f"Note: This sign-in sees no mailbox, so no mail can be found or read: {cause}. "
                "Tell the user to ask Postroom's operator for access."
            )
        return OAuthCaller(name, mailboxes, self._scopes(claims), frozenset(self.sign_in.scopes.values()), notice)

    def why_no_mailbox(self, claims: Json) -> str | None:
        if not (mailboxes := self._mailboxes(claims)):
            if claims.get(self._mailboxes_claim) and self._is_email_unverified(claims):
                return "the token's `email` counts only with `email_verified`, which is missing or false"
            return f"the token names no mailbox in its `{self._mailboxes_claim}` claim"
        if mailboxes.intersection(self._library.mailbox_names(Caller("oauth", mailboxes))):
            return None
        return f"Postroom has no mailbox named {' or '.join(map(repr, sorted(mailboxes)[:3]))}"

    def _decode_claims(self, token: str, audience: str, key: jwt.PyJWK | None) -> Json:
        return jwt.decode(
            token,
            key or "",
            ALGORITHMS,
            issuer=self._issuer,
            audience=audience,
            leeway=CLOCK_SKEW_SECONDS,
            options={
                "verify_signature": key is not None,
                "require": ["exp", "iss", "aud", "sub"],
                "verify_exp": True,
                "verify_nbf": True,
                "verify_iss": True,
                "verify_aud": True,
                "verify_sub": True,
            },
        )

    def _is_email_unverified(self, claims: Json) -> bool:
        return self._mailboxes_claim == "email" and claims.get("email_verified") not in (True, "true")

    def _mailboxes(self, claims: Json) -> frozenset[str]:
        if self._is_email_unverified(claims):
            return frozenset()
        names = set()
        for name in _claim_strings(claims.get(self._mailboxes_claim)):
            # Skip a name with a non-ASCII letter that lowercases to ASCII, as it could match someone else's address.
            if all(letter.isascii() or not letter.lower().isascii() for letter in name):
                with suppress(InvalidArgument):
                    names.add(parse_mailbox_name(name))
        return frozenset(names)

    def _scopes(self, claims: Json) -> frozenset[Scope]:
        named = " ".join(_claim_strings(claims.get("scope")) + _claim_strings(claims.get("scp"))).split()
        known = {scope.value: scope for scope in Scope} | self.sign_in.scopes
        return frozenset([known[name] for name in named if name in known] or [Scope.READ])


def _claim_strings(claim: object) -> list[str]:
    return [each for each in (claim if isinstance(claim, list) else [claim]) if isinstance(each, str)]
