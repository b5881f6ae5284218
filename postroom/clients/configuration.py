"""The configuration with which a client starts `postroom mcp`, or connects to `postroom serve`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit

from pipeline.model import Scope
from pipeline.operating_system.shell_quoting import join_command
from pipeline.store.catalog.tables.mailboxes import parse_mailbox_name
from postroom.clients.known import Client
from postroom.clients.launch import postroom_command

SERVER_NAME = "postroom"


def mcp_command(mailboxes: Iterable[str] = (), scopes: Iterable[Scope] = ()) -> list[str]:
    command = [*postroom_command(), "mcp"]
    command += [word for name in mailboxes for word in ("--mailbox", parse_mailbox_name(name))]
    command += [word for scope in scopes for word in ("--scope", scope.value)]
    return command


def server_configuration(client: Client, command: list[str], home: Path) -> dict[str, Any]:
    """Returns the content of a client's file that holds only Postroom."""
    server = {"command": command[0], "args": command[1:], "env": {"POSTROOM_HOME": str(home)}}
    return {client.servers_key: {SERVER_NAME: {"type": "stdio", **server} if client.names_transport else server}}


def format_configuration(client: Client, command: list[str], home: Path) -> str:
    """Returns the text to which `client.instruction` refers."""
    if client.name == "claude-code":
        # --env takes any number of values, so the server's name must not come right after it.
        options = ["--env", f"POSTROOM_HOME={home}", "--scope", "user", "--transport", "stdio"]
        return join_command(["claude", "mcp", "add", *options, SERVER_NAME, "--", *command])
    return _serialize(client, server_configuration(client, command, home))


def format_http_configuration(client: Client, url: str) -> str | None:
    """Has the word TOKEN in place of a token. Returns None for a client whose file cannot name a URL."""
    if client.url_key is None:
        return None
    if client.name == "claude-code":
        # --header takes any number of values, so it comes last.
        options = ["--scope", "user", "--transport", "http"]
        return join_command(
            ["claude", "mcp", "add", *options, SERVER_NAME, url, "--header", "Authorization: Bearer TOKEN"]
        )
    server = {client.url_key: url, client.headers_key: {"Authorization": "Bearer TOKEN"}}
    typed = {"type": "http", **server} if client.names_http_transport else server
    return _serialize(client, {client.servers_key: {SERVER_NAME: typed}})


def _serialize(client: Client, configuration: dict[str, Any]) -> str:
    return tomlkit.dumps(configuration).strip() if client.syntax == "TOML" else json.dumps(configuration, indent=2)
