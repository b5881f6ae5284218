"""Every setting, read from `POSTROOM_…` variables or from `.env` in the home folder."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from pipeline.env_file import read_env_file
from pipeline.errors import InvalidArgument
from pipeline.model import MB, Limits, Scope


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _url_validator(*schemes: str) -> AfterValidator:
    def check(value: str) -> str:
        parts = urlsplit(value)
        if parts.scheme not in schemes or not (parts.netloc or parts.path):
            raise ValueError("must start with " + " or ".join(f"{scheme}://" for scheme in schemes))
        if parts.scheme == "sqlite":
            if parts.netloc or len(parts.path) < 2:
                raise ValueError("must name a file, as in sqlite:////var/lib/postroom/catalog.db")
        elif parts.scheme.startswith("postgres") and not parts.netloc:
            pass  # a local socket
        elif (
            not parts.hostname
            or not re.fullmatch(r".*\]|[^:]*|.*:\d{1,5}", parts.netloc.rpartition("@")[2])
            or parts.port == 0
        ):
            raise ValueError("must name a host, and a port only as a number")
        return value.rstrip("/")

    return AfterValidator(check)


def _require_https(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("must use https (plain http is accepted for loopback only)")
    return value


def _check_issuer(value: str) -> str:
    """A token's issuer must match exactly, so a trailing slash is kept."""
    TypeAdapter(AnyHttpUrl).validate_python(value)
    return _require_https(value)


def _check_search_url(value: str) -> str:
    parts = urlsplit(value)
    if parts.query or parts.fragment or not re.fullmatch(r"(/[a-z0-9][a-z0-9_-]{0,99})?", parts.path):
        raise ValueError(
            "must look like https://user:password@host:9200/index-name, where the index name has only lower-case "
            "letters, digits, - and _, and any / ? # or @ in the password is percent-encoded"
        )
    return value


def _check_key_length(key: SecretStr) -> SecretStr:
    if len(key) < 16:
        raise ValueError("must have at least 16 characters; `openssl rand -hex 32` makes a key")
    return key


def _split_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _parse_recipients(value: object) -> object:
    if not isinstance(value, str):
        return value
    from pipeline.addresses import parse_allowlist

    return parse_allowlist(value)


def _check_oauth_scopes(names: frozenset[str]) -> frozenset[str]:
    if not all(re.fullmatch(r"[!#-\[\]-~]+", name) for name in names):
        raise ValueError("a scope is printable ASCII without quotation marks or backslashes")
    short_names = {name.rpartition("/")[2] for name in names}
    if short_names & {Scope.UPLOAD, Scope.SEND, Scope.ADMIN} and Scope.READ not in short_names:
        raise ValueError("must also list the read scope, which clients sign in with")
    return names


def _parse_origin(value: str) -> str:
    """Returns the origin as a browser sends it: in lower case, and without a default port."""
    parts = urlsplit(value.lower())
    if parts.path or parts.query or parts.fragment or not re.fullmatch(r"[a-z0-9._:\[\]-]+", parts.netloc):
        raise ValueError("must list origins such as https://agent.example.com, with no path and no wildcard")
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


Key = Annotated[SecretStr, AfterValidator(_check_key_length)]
WebUrl = Annotated[str, _url_validator("https", "http")]
ProviderUrl = Annotated[WebUrl, AfterValidator(_require_https)]
OAuthScopes = Annotated[frozenset[str], NoDecode, BeforeValidator(_split_list), AfterValidator(_check_oauth_scopes)]
Origins = Annotated[frozenset[Annotated[WebUrl, AfterValidator(_parse_origin)]], NoDecode, BeforeValidator(_split_list)]
Recipients = Annotated[frozenset[str], NoDecode, BeforeValidator(_parse_recipients)]


class Settings(BaseSettings):
    """URLs are kept without a trailing slash, except for `oauth_issuer`."""

    model_config = SettingsConfigDict(env_prefix="POSTROOM_", env_ignore_empty=True, extra="ignore", frozen=True)

    home: Path
    database_url: Annotated[str, _url_validator("sqlite", "postgresql", "postgres")] | None = Field(None, repr=False)
    broker_url: Annotated[str, _url_validator("redis", "rediss")] | None = Field(None, repr=False)
    store_url: Annotated[str, _url_validator("s3")] | None = None
    search_url: Annotated[WebUrl, AfterValidator(_check_search_url)] | None = Field(None, repr=False)
    s3_public_url: WebUrl | None = None
    public_url: WebUrl | None = None
    secret_key: Key | None = None

    download_dir: Path | None = None
    read_only: bool = False
    writes_per_hour: Annotated[int, Field(gt=0, le=10**9)] = 20_000

    allow_drafts: bool = False
    allow_organize: bool = False
    send_to: Recipients = frozenset()
    mails_per_hour: Annotated[int, Field(gt=0, le=10**9)] = 500
    max_recipients: PositiveInt = 500
    max_attachments: PositiveInt = 250
    max_messages: PositiveInt = 250

    max_upload_mb: PositiveInt = 100
    upload_quota_mb: PositiveInt = 1024
    upload_days: PositiveFloat = 7

    previous_secret_key: Key | None = None
    retention_days: PositiveInt | None = None
    log_format: Literal["text", "json"] = "text"

    oauth_issuer: Annotated[str, AfterValidator(_check_issuer)] | None = None
    oauth_jwks_url: ProviderUrl | None = None
    oauth_audience: str | None = None
    oauth_mailboxes_claim: str = "email"
    oauth_scopes: OAuthScopes = frozenset()
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    mcp_origins: Origins = frozenset()

    poll_seconds: PositiveFloat = 60
    lease_seconds: PositiveFloat = 20
    concurrency: PositiveInt = min(os.cpu_count() or 1, 4)

    gmail_topic: str | None = None
    gmail_push_account: str | None = None
    gmail_subscription: str | None = None
    gmail_pull_credentials: Path | None = None
    gmail_units_per_minute: Annotated[int, Field(ge=500)] = 6_000
    gmail_fetch_units: PositiveInt = 60
    gmail_imap_mb_per_day: PositiveInt = 2_500
    pubsub_api_url: ProviderUrl = "https://pubsub.googleapis.com"
    drive_api_url: ProviderUrl = "https://www.googleapis.com"
    gmail_api_url: ProviderUrl = "https://gmail.googleapis.com"
    google_certs_url: ProviderUrl = "https://www.googleapis.com/oauth2/v1/certs"

    graph_api_url: ProviderUrl = "https://graph.microsoft.com/v1.0"
    microsoft_login_url: ProviderUrl = "https://login.microsoftonline.com"
    graph_client_secret: SecretStr | None = None
    graph_requests_per_10_minutes: Annotated[int, Field(ge=100)] = 10_000

    imap_password: SecretStr | None = None
    file_password: SecretStr | None = None

    max_file_seconds: PositiveFloat = Limits.seconds
    max_memory_mb: Annotated[int, Field(ge=256)] = Limits.memory_bytes // MB
    max_pages: Annotated[int, Field(gt=0, le=1_000_000)] = Limits.pages
    max_message_mb: PositiveInt = Limits.message_bytes // MB
    max_file_mb: PositiveInt = Limits.file_bytes // MB
    max_depth: Annotated[int, Field(gt=0, le=100)] = Limits.depth
    max_parts: PositiveInt = Limits.parts
    max_unpacked_mb: PositiveInt = Limits.unpacked_bytes // MB
    max_megapixels: PositiveInt = Limits.pixels // 10**6
    ocr: bool = True
    semantic: bool = False
    embedding_model: str = "ibm-granite/granite-embedding-107m-multilingual"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """`load_settings` reads `.env` itself. Each further source would take time at every start."""
        return init_settings, env_settings

    @property
    def limits(self) -> Limits:
        return Limits(
            seconds=self.max_file_seconds,
            memory_bytes=self.max_memory_mb * MB,
            pages=self.max_pages,
            message_bytes=self.max_message_mb * MB,
            file_bytes=self.max_file_mb * MB,
            depth=self.max_depth,
            parts=self.max_parts,
            unpacked_bytes=self.max_unpacked_mb * MB,
            pixels=self.max_megapixels * 10**6,
        )

    @property
    def on_postgresql(self) -> bool:
        return (self.database_url or "").startswith("postgres")

    def hook_url(self, provider: str) -> str | None:
        return f"{self.public_url}/hooks/{provider}" if self.public_url else None


def load_settings(**overrides: Any) -> Settings:
    home_path = overrides.pop("home", None) or os.environ.get("POSTROOM_HOME") or platformdirs.user_data_dir("postroom")
    home = Path(home_path).expanduser().resolve()
    in_environment = {name.upper() for name, value in os.environ.items() if value}
    saved = {name: value for name, value in read_env_file(home / ".env").items() if name not in in_environment}
    from_file = {field: value for field in Settings.model_fields if (value := saved.get(f"POSTROOM_{field.upper()}"))}
    values: dict[str, Any] = from_file | overrides | {"home": home}
    try:
        return Settings(**values)
    except ValidationError as error:
        # The value is left out: it may hold a password.
        problem = error.errors()[0]
        name, cause = str(problem["loc"][0]).upper(), problem["msg"].removeprefix("Value error, ")
        raise InvalidArgument(f"The setting POSTROOM_{name} is wrong: {cause}.") from None
