"""Decodes encoded words (RFC 2047) and parameters (RFC 2231) in headers, tolerating the mistakes of mail programs.

Values stay Latin-1 strings, one character for each byte, until they are decoded here.
"""

import binascii
import re
from collections.abc import Sequence
from itertools import groupby
from urllib.parse import unquote_to_bytes

from pipeline.unpack.charsets import decode, decode_leniently, sanitize

ENCODED_WORD = re.compile(
    # Senders leave question marks unescaped, and cut off the end of the last word.
    r"=\? ?([\w.:-]*) ?(?:\*[\w-]*)?\?([bq])\?((?:[^?]|\?(?!=)){0,4096}?)(?:\?=|\??$)",
    re.IGNORECASE | re.ASCII,
)
# A quoted value ends at the last quote before the next parameter, since senders fail to escape inner quotes.
PARAMETER = re.compile(
    r"""(?:^|(?<=[;\s"]))([\w*.-]+)\s*=\s*
        (?:"((?:\\.|[^\\]){0,4096}?)"(?=\s*(?:;|$|\(|[\w*.-]+\s*=))
          |([^;]*?)(?=;|$|\s(?:file)?name\*?=|\s(?:charset|boundary)=))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
RFC2231_SUFFIX = re.compile(r"\*(\d{1,4})?(\*)?")
CHARSET_PREFIX = re.compile(r"([\w.:-]*)'[\w-]*'", re.ASCII)
# These labels do not identify the charset of bytes that are not valid UTF-8.
UNINFORMATIVE_CHARSETS = {"", "utf-8", "utf8", "us-ascii", "ascii", "unknown-8bit", "x-unknown", "unknown", "default"}


def decode_text(value: str, hints: Sequence[str] = ()) -> str:
    """Decodes unstructured text, such as a subject. `hints` are the charsets that the message declares elsewhere."""
    if value.isascii() and value.isprintable() and "=?" not in value:
        return value.strip()
    pieces: list[tuple[str | None, bytes]] = []
    end, rest = 0, b""
    for word in ENCODED_WORD.finditer(value):
        between = value[end : word.start()]
        if between.strip(" \t"):
            pieces.append((None, between.encode("latin-1")))
        data = word[3].encode("latin-1")
        if word[2] in "bB":
            data, rest = rest + data.replace(b" ", b""), b""
            # Some senders split one base64 string between encoded words at any character.
            if (odd := len(data) % 4) and b"=" not in data and _base64_continues(value, word):
                data, rest = data[:-odd], data[-odd:]
        pieces.append((word[1].lower(), _word_bytes(word[2], data)))
        end = word.end()
    pieces.append((None, value[end:].encode("latin-1")))
    # Adjacent words are joined before decoding, because senders split a character's bytes between two words.
    runs = groupby(pieces, key=lambda piece: piece[0])
    return "".join(decode_bytes(b"".join(data for _, data in run), charset, hints) for charset, run in runs).strip()


def decode_bytes(data: bytes, charset: str | None, hints: Sequence[str]) -> str:
    """A name is too short for charset detection, so the charsets in `hints` are preferred."""
    if (charset or "").lower() not in UNINFORMATIVE_CHARSETS:
        return decode_leniently(data, charset)
    if b"\x1b$" in data:
        return decode_leniently(data, "iso-2022-jp")
    if data.decode(errors="ignore").encode() == data:
        return sanitize(data.decode("utf-8-sig"))
    usable = (hint for hint in hints if hint not in UNINFORMATIVE_CHARSETS and not hint.startswith(("utf", "iso-2022")))
    return decode(data, next(usable, None) or "utf-8") or decode_leniently(data)


def encoded_word_charsets(value: str) -> list[str]:
    return [word[1].lower() for word in ENCODED_WORD.finditer(value)]


def keyword(value: str) -> str:
    """Returns the value before the parameters, in lower case: `text/plain`, `attachment`, `base64`."""
    return re.split(r"[;\s(,]", value.strip(), maxsplit=1)[0].strip("\"'").lower()


def parameters(value: str) -> dict[str, str]:
    """Returns the parameters undecoded. If a name is repeated, its first non-empty value is used."""
    found: dict[str, str] = {}
    for match in PARAMETER.finditer(value):
        content = match[3].strip(' \t"') if match[2] is None else re.sub(r'\\(["\\])', r"\1", match[2])
        if content:
            found.setdefault(match[1].lower(), content)
    return found


def parameter_text(found: dict[str, str], name: str, hints: Sequence[str] = ()) -> str | None:
    sections = sorted(
        (int(match[1] or 0), key.endswith("*"), value)
        for key, value in found.items()
        if key.startswith(name) and (match := RFC2231_SUFFIX.fullmatch(key, len(name)))
    )
    if not sections:
        return decode_text(found.get(name, ""), hints) or None
    if not any(escaped for _, escaped, _ in sections):
        return decode_text("".join(value for _, _, value in sections), hints) or None
    charset, data = None, {}
    for number, escaped, value in sections:
        prefix = CHARSET_PREFIX.match(value) if escaped else None
        if prefix and (number == sections[0][0] or prefix[1] == charset):  # some senders repeat the prefix
            charset, value = prefix[1], value[prefix.end() :]
        raw = value.encode("latin-1")
        data[number] = unquote_to_bytes(raw) if escaped else raw
    whole = b"".join(data.values())
    if ENCODED_WORD.match(whole.decode("latin-1")):  # encoded with both RFC 2047 and RFC 2231
        return decode_text(whole.decode("latin-1"), hints) or None
    return decode_bytes(whole, charset, hints).strip() or decode_text(found.get(name, ""), hints) or None


def _base64_continues(value: str, word: re.Match[str]) -> bool:
    """Returns True if the next word continues this word's base64, and False if this word only lacks padding."""
    following = ENCODED_WORD.search(value, word.end())
    if not following or following[2] not in "bB" or value[word.end() : following.start()].strip():
        return False
    # In a complete base64 string, the unused bits of the last character are zero.
    letters = word[3].encode("latin-1")
    ends_cleanly = binascii.b2a_base64(_word_bytes("b", letters)).rstrip(b"=\n") == letters
    return not ends_cleanly or ("=" in following[3] and len(following[3]) % 4 != 0)


def _word_bytes(encoding: str, data: bytes) -> bytes:
    if encoding in "qQ":
        return binascii.a2b_qp(data, header=True)
    try:
        return binascii.a2b_base64(data + b"==")
    except binascii.Error:
        return data
