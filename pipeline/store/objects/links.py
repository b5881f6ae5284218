"""Expiring links to stored files."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol
from urllib.parse import quote

from pipeline.errors import Forbidden
from pipeline.model import DEFAULT_PORT, Attachment, now
from pipeline.store.secrets.vault import Vault

_DEFAULT_HOST = "127.0.0.1"
_LOCAL_URL = re.compile(r"http://(?P<host>[0-9.]+|\[[0-9a-f:.]+\]):(?P<port>[0-9]{1,5})")


class Links(Protocol):
    def sign(self, sha256: str, attachment: Attachment, expires_at: datetime) -> str: ...

    def warning(self) -> str | None:
        """Returns the reason why a link would not open right now, if there is one."""


@dataclass(frozen=True)
class ServerAddress:
    url: str
    start_command: str | None = None  # set while the server is down: the command that makes it answer at `url`

    @classmethod
    def stopped(cls, last_url: str) -> "ServerAddress":
        """The address at which `serve` last ran, or its default address if `last_url` is empty or damaged."""
        found = _LOCAL_URL.fullmatch(last_url)
        host, port = (found["host"], int(found["port"])) if found else (_DEFAULT_HOST, DEFAULT_PORT)
        command = "postroom serve"
        if host != _DEFAULT_HOST:
            command += f" --host {host.strip('[]')}"
        if port != DEFAULT_PORT:
            command += f" --port {port}"
        return cls(f"http://{host}:{port}", command)

    def warning(self) -> str | None:
        if self.start_command is None:
            return None
        return f"The server is not running. This link works only while `{self.start_command}` runs."


class LocalLinks:
    """Links that Postroom serves itself."""

    def __init__(self, vault: Vault, server: Callable[[], ServerAddress]) -> None:
        self._vault = vault
        self._server = server

    def sign(self, sha256: str, attachment: Attachment, expires_at: datetime) -> str:
        base = self._server().url
        expires = str(math.ceil(expires_at.timestamp()))
        signature = self._vault.sign("link", attachment.id, attachment.filename, expires)
        name = quote(attachment.filename, safe="")
        return f"{base}/files/{attachment.id}/{name}?expires={expires}&signature={signature}"

    def warning(self) -> str | None:
        return self._server().warning()

    def check(self, id: str, filename: str, expires: str, signature: str) -> None:
        if not self._vault.is_valid_signature(signature, "link", id, filename, expires):
            raise Forbidden("This link is not valid. Check that it was copied whole, or ask for a new one.")
        if int(expires) <= now().timestamp():
            raise Forbidden("This link has expired. Ask for a new one.")


def download_headers(attachment: Attachment) -> dict[str, str]:
    """Returns headers that force a download, so that a browser never renders or runs the file."""
    fallback = re.sub(r"[^A-Za-z0-9 ._()+-]", "_", attachment.filename)
    exact = quote(attachment.filename, safe="")
    return {
        "Content-Type": attachment.media_type,
        "Content-Disposition": f"attachment; filename=\"{fallback}\"; filename*=UTF-8''{exact}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "private, no-store",
    }
