"""The OAuth issuer's signing keys."""

from urllib.parse import urlsplit

from pydantic import BaseModel, TypeAdapter

from pipeline.model import Json
from pipeline.settings import ProviderUrl
from pipeline.signing_keys import SigningKeys, fetch_key_document, key_server_client

CACHE_SECONDS = 600  # a key that the issuer has withdrawn may be trusted for this long


class _Discovery(BaseModel, extra="allow"):
    issuer: str


class _KeyLocation(BaseModel):
    jwks_uri: str


class _KeySet(BaseModel):
    keys: list[Json]


class IssuerKeys(SigningKeys):
    def __init__(self, issuer: str, jwks_url: str | None, refetch_seconds: float) -> None:
        super().__init__(
            lambda: _fetch_signing_keys(jwks_url or _discover_jwks_url(issuer)),
            keep_seconds=CACHE_SECONDS,
            refetch_seconds=refetch_seconds,
            setting="POSTROOM_OAUTH_ISSUER",
            outage="The OAuth issuer's keys cannot be fetched, so the token cannot be checked. Try again.",
        )


def _fetch_signing_keys(url: str) -> list[Json]:
    return [key for key in _KeySet.model_validate(fetch_key_document(url)).keys if key.get("use", "sig") == "sig"]


def _discover_jwks_url(issuer: str) -> str:
    url = _KeyLocation.model_validate(discover(issuer)).jwks_uri
    TypeAdapter(ProviderUrl).validate_python(url)  # requires https, except on loopback
    return url


def discover(issuer: str) -> Json:
    """OpenID Connect puts `.well-known` after the issuer's path, and RFC 8414 before it."""
    base = urlsplit(issuer.rstrip("/"))
    with key_server_client() as http:
        reply = http.get(f"{base.geturl()}/.well-known/openid-configuration")
        if not reply.is_success:
            reply = http.get(f"{base.scheme}://{base.netloc}/.well-known/oauth-authorization-server{base.path}")
    document = _Discovery.model_validate_json(reply.raise_for_status().content)
    if document.issuer != issuer:
        raise ValueError(f"it calls itself {document.issuer!r}, and the setting must match that exactly")
    return document.model_dump()
