"""Joins accents that are drawn as glyphs of their own, as TeX draws them, to the letters that they stand on."""

import re
import unicodedata
from collections.abc import Callable
from math import hypot

from pypdfium2 import raw

from pipeline.extract.pdf.glyphs.characters import Box, Character, advance_box, em_vector, ink_centre, is_drawn

_COMBINING = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
ACCENT = re.compile(f"[{re.escape(''.join([*_COMBINING, *_COMBINING.values()]))}]")
ASCII_ACCENTS = [accent for accent in _COMBINING if accent.isascii()]
_BELOW_LETTER = "\u0327\u0328"
_DOTTED = {"ı": "i", "ȷ": "j"}
LETTER_DISTANCE = 0.35  # from the centre of an accent to a point inside its letter, in font sizes
WORD_GAP = 0.15  # the narrowest space between words, in font sizes


def find_letter(page: raw.FPDF_TEXTPAGE, accent: Character) -> int | None:
    """Returns the position of the letter that the accent stands on, in whatever order the two were drawn."""
    (x, y), (up_x, up_y) = ink_centre(page, accent.position), em_vector(page, accent.position)
    step = LETTER_DISTANCE if _COMBINING.get(accent.text, accent.text) in _BELOW_LETTER else -LETTER_DISTANCE
    found = int(raw.FPDFText_GetCharIndexAtPos(page, x + step * up_x, y + step * up_y, 0, 0))
    if found < 0 or unicodedata.category(chr(raw.FPDFText_GetUnicode(page, found) & 0xFFFF)) not in ("Ll", "Lu"):
        return None
    # An italic letter can reach under the sign beside it, but its own centre is then far from that sign.
    letter_x, letter_y = ink_centre(page, found)
    beside = abs((letter_x - x) * up_y - (letter_y - y) * up_x)
    return found if beside <= 0.25 * (up_x**2 + up_y**2) else None


def join_accents(
    page: raw.FPDF_TEXTPAGE, characters: list[Character], letters: dict[int, int], upright: Callable[..., Box]
) -> list[Character]:
    """`letters` maps the position of each accent to the position of its letter."""
    marks: dict[int, str] = {}
    for text, position in characters:
        if position in letters:
            marks[letters[position]] = marks.get(letters[position], "") + _COMBINING.get(text, text)
    joined: list[Character] = []
    spaces: list[Character] = []
    near_accent = False
    for character in characters:
        text, position = character
        if position in letters:
            near_accent = True
        elif text.isspace():
            spaces.append(character)
        elif not (spaces or position in marks):
            joined.append(character)
            near_accent = False
        else:
            # PDFium takes the jump to an accent and back for a space or a line break.
            if spaces and joined and (near_accent or position in marks):
                spaces = _true_spaces(page, joined[-1], spaces, character, upright)
            if near_accent := position in marks:
                text = unicodedata.normalize("NFC", _DOTTED.get(text, text) + marks[position])
            joined += [*spaces, *(Character(unit, position) for unit in text)]
            spaces = []
    return joined + spaces


def _true_spaces(
    page: raw.FPDF_TEXTPAGE, before: Character, spaces: list[Character], after: Character, upright: Callable[..., Box]
) -> list[Character]:
    one, other = (upright(*advance_box(page, character.position)) for character in (before, after))
    size = hypot(*em_vector(page, after.position))
    if abs(one[3] - other[3]) > size / 2 or other[0] < one[0]:
        return spaces
    drawn = any(is_drawn(page, space.position) for space in spaces)
    return [Character(" ", spaces[0].position)] if drawn or other[0] - one[2] > WORD_GAP * size else []
