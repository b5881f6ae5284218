"""Sets one value in TOML, and keeps its comments and layout."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import tomlkit


def parse(text: str) -> Any:
    """Raises ValueError for invalid text. Floats stay text, because nan does not equal itself."""
    return tomllib.loads(text, parse_float=str)


def set_value(text: str, keys: Sequence[str], value: Any) -> str:
    """Every key but the last must name a table that exists."""
    inline = _set(text, keys, _inline(value))
    nested = reduce(lambda inner, key: {key: inner}, reversed(keys), value)
    # A [section] is easier to read, and at the end it separates no comment from its table. It does not fit everywhere:
    # an inline table cannot be continued, and among dotted keys a section takes in the keys below it.
    with suppress(ValueError):
        if parse(appended := (f"{text}\n" if text else "") + tomlkit.dumps(nested)) == parse(inline):
            return appended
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
