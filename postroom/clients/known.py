"""The clients that Postroom can set up. A new client is one entry in CLIENTS."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pipeline.errors import InvalidArgument
from pipeline.operating_system.user_folders import UserFolders


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    instruction: str  # what to do with the printed configuration
    locate: Callable[[UserFolders], Path]  # the file that applies to all of the user's projects
    syntax: Literal["JSON", "JSONC", "TOML"]
    servers_key: str = "mcpServers"
    names_transport: bool = False  # whether an entry says "type": "stdio"
    is_desktop_application: bool = False  # such a client runs on Windows when Postroom runs inside WSL
    url_key: str | None = "url"  # of a server over HTTP; None if the client's file cannot name one
    headers_key: str = "headers"
    names_http_transport: bool = False  # whether such an entry says "type": "http"


def _claude_desktop_file(folders: UserFolders) -> Path:
    """The MSIX package reads its private copy of the file if there is one, and otherwise the ordinary file."""
    name = "Claude/claude_desktop_config.json"
    packages = sorted(folders.packages.glob("Claude_*")) if folders.packages else []
    candidates = [*(package / "LocalCache/Roaming" / name for package in packages), folders.applications / name]
    return next((path for path in candidates if path.exists()), candidates[0])


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).absolute()


CLIENTS = {
    client.name: client
    for client in (
        Client(
            "claude-desktop",
            "Claude Desktop",
            "Add this to claude_desktop_config.json (Settings > Developer > Edit Config). Restart Claude.",
            _claude_desktop_file,
            "JSON",
            is_desktop_application=True,
            url_key=None,
        ),
        Client(
            "claude-code",
            "Claude Code",
            "Run this command. It adds Postroom to Claude Code for all your projects.",
            lambda folders: _folder("CLAUDE_CONFIG_DIR", folders.home) / ".claude.json",
            "JSON",
            names_transport=True,
        ),
        Client(
            "cursor",
            "Cursor",
            "Add this to ~/.cursor/mcp.json, or to .cursor/mcp.json for one project.",
            lambda folders: folders.home / ".cursor/mcp.json",
            "JSONC",
            names_transport=True,
            is_desktop_application=True,
        ),
        Client(
            "vscode",
            "VS Code",
            "Add this to the file that 'MCP: Open User Configuration' opens, or to .vscode/mcp.json for one project.",
            lambda folders: folders.applications / "Code/User/mcp.json",
            "JSONC",
            servers_key="servers",
            names_http_transport=True,
            names_transport=True,
            is_desktop_application=True,
        ),
        Client(
            "codex",
            "Codex",
            "Add this to ~/.codex/config.toml.",
            lambda folders: _folder("CODEX_HOME", folders.home / ".codex") / "config.toml",
            "TOML",
            servers_key="mcp_servers",
            headers_key="http_headers",
        ),
        Client(
            "gemini-cli",
            "Gemini CLI",
            "Add this to ~/.gemini/settings.json, or to .gemini/settings.json for one project.",
            lambda folders: _folder("GEMINI_CLI_HOME", folders.home) / ".gemini/settings.json",
            "JSONC",
            url_key="httpUrl",
        ),
    )
}


def find_client(name: str) -> Client:
    """Ignores case, spaces and punctuation. "CLI" at the end is optional."""
    for client in CLIENTS.values():
        if _normalize(client.name) == _normalize(name):
            return client
    raise InvalidArgument(f"There is no setup for {name!r}. Choose one of {', '.join(CLIENTS)}.")


def _normalize(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("cli")
