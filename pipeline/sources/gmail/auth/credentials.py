"""Turns the file given to `connect gmail` into the credentials that are stored for a mailbox."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.errors import InvalidArgument
from pipeline.model import MB, Json
from pipeline.settings import Settings, is_loopback

GOOGLE_TOKEN_URI = "https://oauth2.googleapis.com/token"
GMAIL_SCOPE = "https://www.googleapis.com/auth/gmail.readonly"
COMPOSE_SCOPE = "https://www.googleapis.com/auth/gmail.compose"
MODIFY_SCOPE = "https://www.googleapis.com/auth/gmail.modify"  # does not allow permanent deletion
DRIVE_SCOPE = "https://www.googleapis.com/auth/drive.readonly"
GOOGLE_AUTH_URI = "https://accounts.google.com/o/oauth2/v2/auth"
# The endpoints that Google writes into the files that it issues.
GOOGLE_ENDPOINTS = (
    GOOGLE_TOKEN_URI,
    GOOGLE_AUTH_URI,
    "https://accounts.google.com/o/oauth2/auth",
    "https://accounts.google.com/o/oauth2/token",
    "https://www.googleapis.com/oauth2/v4/token",
)
USER_FIELDS = ("client_id", "client_secret", "refresh_token")
FILE_ADVICE = "Give the JSON file of an OAuth client, of a service account's key or of an authorized user."


def load_credentials(path: Path, address: str, settings: Settings) -> Json:
    """Makes no request. The credentials' owner is checked by `obtain_credentials` and at each use."""
    return _check_suits(read_credentials(path), address)


def load_uploaded_credentials(data: bytes, address: str, settings: Settings) -> Json:
    """A file from a web user must not choose where this server sends requests, or where the browser is sent."""
    stored = _parse_credentials(data, "the file")
    allowed = (*GOOGLE_ENDPOINTS, f"{settings.gmail_api_url}/token", f"{settings.gmail_api_url}/auth")
    for name in ("token_uri", "auth_uri"):
        if name in stored and stored[name] not in allowed:
            raise InvalidArgument(f"The {name} in the file is not Google's. Upload the file as Google issued it.")
    return _check_suits(stored, address)


def _check_suits(stored: Json, address: str) -> Json:
    if stored["type"] == "service_account" and address.lower().endswith(("@gmail.com", "@googlemail.com")):
        raise InvalidArgument(f"A service account reads only Workspace mailboxes. For {address}, give an OAuth client.")
    return stored


def chosen_scopes(stored: Json) -> list[str]:
    extra = {"drive": DRIVE_SCOPE, "write": COMPOSE_SCOPE}
    return [GMAIL_SCOPE, *(scope for option, scope in extra.items() if stored.get(option))]


def read_credentials(path: Path) -> Json:
    """The result's `type` is `client` (a user must still sign in), `service_account` or `authorized_user`."""
    try:
        with path.open("rb") as file:
            return _parse_credentials(file.read(MB + 1), str(path))
    except OSError as error:
        raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None


def _parse_credentials(data: bytes, source: str) -> Json:
    """Keeps only known fields. Other kinds of Google credentials can name URLs to fetch, files and commands."""
    content = _parse_json(data, source)
    if "web" in content:
        raise InvalidArgument(f"{source} is an OAuth client for a web application. Create one of the type Desktop app.")
    if isinstance(client := content.get("installed"), dict):
        auth_uri = _endpoint(source, client, "auth_uri", GOOGLE_AUTH_URI)
        return _required_fields(source, client, "client", ("client_id", "client_secret")) | {"auth_uri": auth_uri}
    if content.get("type") != "service_account":
        return _required_fields(source, content, "authorized_user", USER_FIELDS)

    from google.auth.crypt import RSASigner

    stored = _required_fields(source, content, "service_account", ("client_email", "private_key"))
    try:
        RSASigner.from_string(stored["private_key"])
    except (ValueError, TypeError):
        raise InvalidArgument(f"The private_key in {source} is damaged. Download a new key.") from None
    return stored | {name: str(content[name]) for name in ("private_key_id", "client_id") if name in content}


def _required_fields(source: str, content: Json, type: str, names: tuple[str, ...]) -> Json:
    if missing := [name for name in names if not (isinstance(content.get(name), str) and content[name].strip())]:
        raise InvalidArgument(f"{source} has no {' and no '.join(missing)}. {FILE_ADVICE}")
    token_uri = _endpoint(source, content, "token_uri", GOOGLE_TOKEN_URI)
    return {"type": type, "token_uri": token_uri} | {name: content[name].strip() for name in names}


def _endpoint(source: str, content: Json, name: str, default: str) -> str:
    url: str = content.get(name) or default
    if not _is_safe_for_secrets(url):
        raise InvalidArgument(f"The {name} in {source} must be an https URL (plain http is for loopback only).")
    return url


def _parse_json(data: bytes, source: str) -> Json:
    if len(data) > MB:
        raise InvalidArgument(f"{source} is too large to be a credentials file. {FILE_ADVICE}")
    try:
        content = json.loads(data)  # given bytes, it reads UTF-8 and UTF-16, with or without a BOM
    except (ValueError, RecursionError):
        raise InvalidArgument(f"{source} is not valid JSON. {FILE_ADVICE}") from None
    if not isinstance(content, dict):
        raise InvalidArgument(f"{source} is not a JSON object. {FILE_ADVICE}")
    return content


def _is_safe_for_secrets(url: object) -> bool:
    if not isinstance(url, str):
        return False
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname)))
