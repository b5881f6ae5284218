"""Adds Postroom to a client's own file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from pipeline.errors import InvalidArgument, Unavailable
from pipeline.operating_system import wsl
from pipeline.operating_system.user_folders import user_folders
from postroom.clients import edit_json, edit_toml
from postroom.clients.configuration import SERVER_NAME, server_configuration
from postroom.clients.known import CLIENTS, Client
from postroom.clients.replace_file import read_if_present, replace_file

_BYTE_ORDER_MARK = "\ufeff"
_windows_user_folders = cache(wsl.windows_user_folders)


def client_file(client: Client) -> Path:
    on_windows = client.is_desktop_application and wsl.wsl_distribution()
    return client.locate(_windows_user_folders() if on_windows else user_folders())


def installed_clients() -> list[Client]:
    """Lists the clients that have left their file, or a folder of their own, on this machine."""
    found = []
    for client in CLIENTS.values():
        with suppress(Unavailable, OSError):
            path = client_file(client)
            if path.exists() or (path.parent != Path.home() and path.parent.exists()):
                found.append(client)
    return found


def write_configuration(client: Client, command: list[str], home: Path) -> list[str]:
    """Returns sentences that tell the user what was done. After an error, the client's file is unchanged."""
    if client.is_desktop_application and (distribution := wsl.wsl_distribution()):
        command = wsl.command_from_windows(distribution, command, {"POSTROOM_HOME": str(home)})
    path = client_file(client)
    old = read_if_present(path)
    try:
        text = (old or b"").decode()
        earlier = _parse(client, text)
        edited = _merge_text(client, text, server_configuration(client, command, home))
        server = (earlier.get(client.servers_key) or {}).get(SERVER_NAME) or {}
        if server.keys() & {"url", "httpUrl"}:
            raise ValueError(f"its server {SERVER_NAME!r} has a URL, so remove or rename that server")
        new = edited.encode()
    except (ValueError, RecursionError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
        raise InvalidArgument(
            f"{path} was not changed: {reason}. Correct the file, or run setup without --write and add its output."
        ) from None
    if new == old:
        return [f"{client.title} is already set up in {path}."]

    backup = replace_file(path, old, new)
    report = [f"Updated Postroom in {path}." if server else f"Added Postroom to {path}."]
    if backup:
        report.append(f"The earlier file is saved as {backup}.")
    if dropped := [option for option in _access_options(server.get("args")) if option not in _access_options(command)]:
        report.append(f"Warning: the entry no longer has {' '.join(dropped)}. To keep that, run setup again with it.")
    return [*report, f"Quit {client.title} and start it again."]


def _parse(client: Client, text: str) -> Any:
    text = text.removeprefix(_BYTE_ORDER_MARK)
    try:
        if client.syntax == "TOML":
            return edit_toml.parse(text)
        return edit_json.parse(text, allow_comments=client.syntax == "JSONC")
    except ValueError as error:
        raise ValueError(f"it is not valid {client.syntax} ({error})") from None


def _merge_text(client: Client, text: str, wanted: dict[str, Any]) -> str:
    """Sets the values that differ. The result is parsed again, to prove that nothing else has changed."""
    expected = _parse(client, text)
    changes = list(_merge(expected, wanted))
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    newline = "\r\n" if "\r\n" in text and not re.search(r"(?<!\r)\n", text) else "\n"
    text = text.removeprefix(mark).replace(newline, "\n")
    with suppress(TOMLKitError, ValueError):
        for keys, value in changes:
            text = (edit_toml if client.syntax == "TOML" else edit_json).set_value(text, keys, value)
        text = mark + text.replace("\n", newline)
        if _parse(client, text) == expected:
            return text
    raise ValueError("its layout cannot be edited safely")


def _merge(present: Any, wanted: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Merges `wanted` into `present`, and yields the keys and the value of each change."""
    if not isinstance(present, dict):
        raise ValueError(f"{'.'.join(keys) or 'its top level'} does not hold keys and values")
    for key, value in wanted.items():
        if isinstance(value, dict) and present.get(key) is not None:
            yield from _merge(present[key], value, (*keys, key))
        elif present.get(key) != value:
            present[key] = value
            yield (*keys, key), value


def _access_options(words: Any) -> list[str]:
    """Other arguments are never shown, because they may hold a secret."""
    parts = [part for word in words for part in str(word).split("=", 1)] if isinstance(words, list) else []
    return [f"{option} {value}" for option, value in pairwise(parts) if option in ("--mailbox", "--scope")]
