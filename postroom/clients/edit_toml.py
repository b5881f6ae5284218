"""Sets one value in TOML, and keeps its comments and layout."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError


def parse(text: str) -> Any:
    """Raises ValueError for invalid text. Floats stay text, because nan does not equal itself."""
    return tomllib.loads(text, parse_float=str)


def set_value(text: str, keys: Sequence[str], value: Any) -> str:
    """Every key but the last must name a table that exists."""
    inline = _set(text, keys, _inline(value))
    # A [section] is easier to read, but tomlkit may put it among dotted keys, where it takes in the keys below it.
    with suppress(ValueError, TOMLKitError):
        if parse(section := _set(text, keys, value)) == parse(inline):
            return section
    return inline


def _set(text: str, keys: Sequence[str], value: Any) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table[key]
    if isinstance(value, list) and isinstance(array := table.get(keys[-1]), list):
        # Replacing the items one by one keeps the comments between them.
        for index, item in enumerate(value[: len(array)]):
            array[index] = item
        while len(array) > len(value):
            array.pop()
        array.extend(value[len(array) :])
    else:
        table[keys[-1]] = value
    return tomlkit.dumps(document)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
