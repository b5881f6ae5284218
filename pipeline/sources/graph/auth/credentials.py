"""Builds the credentials that `connect outlook` stores for a mailbox."""

import re

from pipeline.errors import InvalidArgument
from pipeline.model import Json
from pipeline.operating_system.shell_quoting import join_command, with_variable
from pipeline.settings import Settings

MULTI_TENANT_ALIASES = ("common", "organizations", "consumers")


def obtain_credentials(
    address: str, client_id: str, tenant: str | None, settings: Settings, *, write: bool = False
) -> Json:
    """Builds app-only credentials without a request. `connecting.verify` checks that Microsoft accepts them."""
    app, secret = app_registration(address, client_id, tenant), client_secret(settings)
    if not secret:
        raise InvalidArgument(f"To connect {address}, set POSTROOM_GRAPH_CLIENT_SECRET to the app's client secret.")
    if app["tenant"] in MULTI_TENANT_ALIASES:
        raise _missing_tenant_error(address)
    return app | {"kind": "app", "client_secret": secret, "write": write}


def client_secret(settings: Settings) -> str:
    return settings.graph_client_secret.get_secret_value().strip() if settings.graph_client_secret else ""


def app_registration(address: str, client_id: str, tenant: str | None) -> Json:
    client_id, tenant = client_id.strip(), (tenant or "").strip().lower() or "common"
    if not client_id:
        raise InvalidArgument(f"To connect {address}, give --client-id: the app's Application (client) ID.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", tenant):
        raise _missing_tenant_error(address)
    return {"tenant": tenant, "client_id": client_id}


def read_permission(credentials: Json) -> str:
    return "Mail.Read.Shared" if credentials.get("shared") else "Mail.Read"


def write_permissions(credentials: Json) -> list[str]:
    suffix = ".Shared" if credentials.get("shared") else ""
    return [f"Mail.ReadWrite{suffix}", f"Mail.Send{suffix}"]


def permissions(credentials: Json) -> list[str]:
    return [read_permission(credentials), *(write_permissions(credentials) if credentials.get("write") else [])]


def connect_command(address: str, credentials: Json) -> str:
    words = ["postroom", "connect", "outlook", address, "--client-id", credentials["client_id"]]
    if credentials["tenant"] != "common":
        words += ["--tenant", credentials["tenant"]]
    if credentials.get("user"):
        words += ["--user", credentials["user"]]
    if credentials.get("device_code"):
        words.append("--device-code")
    if credentials.get("write"):
        words.append("--write")
    command = join_command(words)
    if credentials["kind"] == "app":  # without the secret, the command would sign a person in instead
        command = with_variable("POSTROOM_GRAPH_CLIENT_SECRET", "YOUR_CLIENT_SECRET", command)
    return f"`{command}`"


def _missing_tenant_error(address: str) -> InvalidArgument:
    return InvalidArgument(
        f"To connect {address}, give --tenant: your own Directory (tenant) ID, or a domain such as "
        "example.onmicrosoft.com."
    )
