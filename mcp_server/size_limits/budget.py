"""Measures and truncates text. Requested budgets are estimated in bytes; MAX_TOKENS is a worst-case hard cap.

By GPT-2's tokenizer, text that fills the cap had 8,409 tokens for English prose, 11,980 for random digits, 14,672 for
emoji, 18,095 for Chinese characters and 19,967 for Ethiopic ones.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import Self

BYTES_PER_TOKEN = 3
MIN_TOKENS = 200
DEFAULT_TOKENS = 4_000
MAX_TOKENS = 20_000

# Tokenizers merge these pairs of characters: a space and a letter, or a common consonant and a vowel.
_MERGED_PAIRS = re.compile(r" [A-Za-z]|[bcdfghlmnprstvw][aeiou]|[aeiou][bcdglmnprst]")


def budget_bytes(tokens: int) -> int:
    return min(max(tokens, MIN_TOKENS), MAX_TOKENS) * BYTES_PER_TOKEN


def byte_size(text: str) -> int:
    return len(text.encode())


def take_prefix(text: str, max_bytes: int) -> str:
    """Returns the longest prefix within `max_bytes`, cut back to a line or word break in its second half, if any."""
    max_bytes = max(max_bytes, 0)
    fitting = text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")
    if len(fitting) == len(text):
        return text
    for separator in "\n ":
        if (end := fitting.rfind(separator, len(fitting) // 2)) >= 0:
            return fitting[: end + 1]
    return fitting


def shorten(text: str, max_bytes: int) -> str:
    return text if byte_size(text) <= max_bytes else take_prefix(text, max_bytes - byte_size("…")).rstrip() + "…"


def worst_case_tokens(text: str) -> int:
    """Counts one token per byte (as digits, emoji and rare scripts can need), minus the pairs that tokenizers merge."""
    return byte_size(text) - len(_MERGED_PAIRS.findall(text))


@dataclass(frozen=True)
class SpaceLeft:
    """The space left in an answer: bytes of the requested budget, and worst-case tokens under the hard cap."""

    bytes: int
    tokens: int = MAX_TOKENS

    def after(self, text: str) -> Self:
        return type(self)(self.bytes - byte_size(text), self.tokens - worst_case_tokens(text))

    def fits(self, text: str) -> bool:
        return byte_size(text) <= self.bytes and worst_case_tokens(text) <= self.tokens

    def take_prefix(self, text: str) -> str:
        piece = take_prefix(text, self.bytes)
        if self.fits(piece):
            return piece
        length = bisect_right(range(1, len(piece)), self.tokens, key=lambda end: worst_case_tokens(piece[:end]))
        return take_prefix(text, byte_size(piece[:length]))
