"""Sets one value in JSON that may have comments and trailing commas, and changes no other text.

Comments and trailing commas are replaced by spaces, so the positions that `json` reports apply to the original text.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])", re.DOTALL)
_SEPARATOR = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class _Member:
    key: str
    key_start: int
    start: int
    end: int


def parse(text: str, *, allow_comments: bool) -> Any:
    """Raises ValueError for invalid text. A file without any value counts as an empty object."""
    plain = _blank(_TRAILING_COMMA, _blank(_COMMENT, text)) if allow_comments else text
    return json.loads(plain, parse_constant=_refuse_constant) if plain.strip() else {}


def set_value(text: str, keys: Sequence[str], value: Any) -> str:
    """Every key but the last must name an object that exists."""
    if not _blank(_COMMENT, text).strip():
        text += "{}\n" if not text or text.endswith("\n") else "\n{}\n"
    uncommented = _blank(_COMMENT, text)
    plain = _blank(_TRAILING_COMMA, uncommented)
    start, end = plain.index("{"), plain.rindex("}") + 1
    step = next(iter(re.findall(r'^([ \t]+)"', plain, re.MULTILINE)), "  ")
    for key in keys:
        members = list(_members(plain, start))
        found = {member.key: member for member in members}.get(key)  # clients obey the last of two equal keys
        if found is None:
            break
        start, end = found.start, found.end
    margin = _margin(text, start)
    if found:
        comments = "".join(f"{comment}\n{margin}" for comment in _COMMENT.findall(text[start:end]) if comment)
        return text[:start] + comments + _format(value, step, margin) + text[end:]

    inner_margin = max(_margin(text, members[-1].key_start), margin, key=len) if members else margin
    if inner_margin == margin:
        inner_margin += step
    body = text[: end - 1].rstrip()
    closing = text[len(body) :] if "\n" in text[len(body) : end] else f"\n{margin}{text[end - 1 :]}"
    if members and "," not in uncommented[members[-1].end : end]:
        body = f"{body[: members[-1].end]},{body[members[-1].end :]}"
    return f"{body}\n{inner_margin}{json.dumps(key)}: {_format(value, step, inner_margin)}{closing}"


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Replaces what the pattern's group matches by spaces, and keeps line breaks."""
    return pattern.sub(lambda match: re.sub(r"[^\n]", " ", match[1]) if match[1] else match[0], text)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not allowed")


def _members(plain: str, opening_brace: int) -> Iterator[_Member]:
    decoder, end = json.JSONDecoder(), opening_brace + 1
    while plain[key_start := _skip_separator(plain, end)] != "}":
        key, key_end = decoder.raw_decode(plain, key_start)
        start = _skip_separator(plain, key_end)
        end = decoder.raw_decode(plain, start)[1]
        yield _Member(key, key_start, start, end)


def _skip_separator(plain: str, position: int) -> int:
    return next(_SEPARATOR.finditer(plain, position)).end()


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line.removesuffix(line.lstrip(" \t"))


def _format(value: Any, step: str, margin: str) -> str:
    return json.dumps(value, indent=step).replace("\n", f"\n{margin}")
