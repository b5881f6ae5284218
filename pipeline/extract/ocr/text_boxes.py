"""Finds the text boxes in an image, and corrects their positions for rotation, skew and perspective."""

import math
import re
import string
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.extract.ocr.engine import Pixels, Quad, detect_boxes, recognise
from pipeline.extract.ocr.ink import outside
from pipeline.extract.ocr.layout import TextBox, group_rows
from pipeline.extract.ocr.lone_digits import lone_digit_boxes

ELONGATED = 1.5  # the least aspect ratio at which a box shows its text's direction; a lone digit is taller than wide
SAMPLE_LINES = 5
SAMPLE_ASPECT_RATIO = 10  # in line heights: how much of a line is recognised to tell whether it is upside down
LINE_ASPECT_RATIO = 3  # only a box this many times as wide as high gives a reliable slope
MAX_SLOPE = 0.1  # a steeper line belongs to a stamp, and says nothing about the page
SLOPE_MULTIPLIERS = (1, 1.5, 2, 3, 4)
HIGH_CONFIDENCE = 0.9
MIN_CONFIDENCE = 0.6
# A page is plainly upright if this many lines, each with this many different letters, are read with this confidence.
UPRIGHT_LINES = 2
UPRIGHT_LETTERS = 5
UPRIGHT_CONFIDENCE = 0.97
_SPLIT_NUMBER = re.compile(r"\d[.,]?\n[.,]\d|\d[.,]\n\d")  # the end of one box, and the start of the next

Reader = Callable[[Quad], tuple[str, float]]


def read_text_boxes(picture: Image.Image) -> list[TextBox]:
    pixels = np.ascontiguousarray(np.asarray(picture)[:, :, ::-1])
    quads, letters = detect_boxes(pixels)
    if not quads:
        return []
    if sum(_width(quad) for quad in quads if _is_wide(quad)) < sum(_height(quad) for quad in quads if _is_tall(quad)):
        quads = [_rotate(quad, 1) for quad in quads]
    read = _remembering_reader(pixels)
    if _is_upside_down(read, quads):
        quads = [_rotate(quad, 2) for quad in quads]
    recognised = [(quad, *_recognise_any_rotation(read, quad)) for quad in quads]
    # Textures such as leaves or bricks give stray characters of low confidence. Real text has some of high confidence.
    if not any(score >= HIGH_CONFIDENCE and sum(map(str.isalnum, text)) > 1 for _, text, score in recognised):
        return []
    deskew = _deskew_matrix(quads)
    found = [(text, quad) for quad, text, score in recognised if _is_legible(text, score)]
    found = _join_split_numbers(read, found)
    legible = [(text, quad @ deskew) for text, quad in _with_lone_digits(pixels, found, letters, deskew)]
    return _correct_perspective([_text_box(text, quad) for text, quad in legible], [quad for _, quad in legible])


def _is_legible(text: str, score: float) -> bool:
    """A speck is often read as one letter, with little confidence."""
    return bool(text) and score >= (HIGH_CONFIDENCE if len(text) == 1 and not text.isdigit() else MIN_CONFIDENCE)


def _remembering_reader(pixels: Pixels) -> Reader:
    """Returns a function that recognises each box only once, so that the test of direction costs little."""
    by_corners = cache(lambda corners: recognise(pixels, np.reshape(corners, (4, 2))))
    return lambda quad: by_corners(tuple(quad.flat))


def _is_upside_down(read: Reader, quads: list[Quad]) -> bool:
    """Compares the model's confidence both ways up. It samples long lines, since 600 upside down is a clear 009."""
    lines = sorted(quads, key=lambda quad: _width(quad) / _height(quad), reverse=True)
    lines = lines[: max(SAMPLE_LINES, len(lines) // 2)]
    lines = lines[:: math.ceil(len(lines) / SAMPLE_LINES)]
    upright = 0
    for text, score in map(read, reversed(lines)):
        if score < HIGH_CONFIDENCE:
            break
        upright += score >= UPRIGHT_CONFIDENCE and len(set(filter(str.isalpha, text))) >= UPRIGHT_LETTERS
        if upright == UPRIGHT_LINES:
            return False
    samples = [_leading_part(quad) for quad in lines]
    as_is, turned = (sum(read(_rotate(quad, turns))[1] for quad in samples) for turns in (0, 2))
    return turned > as_is + 0.02 * len(samples)  # if the scores are close, the page is not turned


def _recognise_any_rotation(read: Reader, quad: Quad) -> tuple[str, float]:
    """Tries other rotations for a box of low confidence, since a note in the margin may run in another direction."""
    best = read(quad)
    if best[1] < HIGH_CONFIDENCE or _height(quad) > 2 * ELONGATED * _width(quad):
        for turns in (1, 3) if _is_tall(quad) else (2,):
            text, score = read(_rotate(quad, turns))
            # Only words show the direction: digits such as 6 and 9 are recognised either way up.
            if score >= HIGH_CONFIDENCE and len(text) > 3 and (_is_tall(quad) or sum(map(str.isalpha, text)) > 3):
                return text, score
    return best


def _join_split_numbers(read: Reader, found: list[tuple[str, Quad]]) -> list[tuple[str, Quad]]:
    """In widely spaced print, detection may end a box at a number's comma or point. Both parts are read as one."""
    for first, (start, left) in enumerate(found):
        for second, (end, right) in enumerate(found):
            if first != second and _SPLIT_NUMBER.search(f"{start[-2:]}\n{end[:2]}") and _continues(left, right):
                whole = np.array([left[0], right[1], right[2], left[3]])
                others = [each for index, each in enumerate(found) if index not in (first, second)]
                return _join_split_numbers(read, [*others, (read(whole)[0], whole)])
    return found


def _continues(left: Quad, right: Quad) -> bool:
    """Whether the second box starts where the first one ends, on the same line."""
    gap = (right[0] + right[3] - left[1] - left[2]) / 2
    along, across = gap @ (left[1] - left[0]) / _width(left), gap @ (left[3] - left[0]) / _height(left)
    return bool(-_height(left) < along < 0 and abs(across) < _height(left) / 4)


def _with_lone_digits(
    pixels: Pixels, found: list[tuple[str, Quad]], letters: NDArray[Any], deskew: Quad
) -> list[tuple[str, Quad]]:
    """Adds the digits that are in no box. A column of digits that was taken for one sideways line is split."""
    columns = [(text, quad) for text, quad in found if _is_tall(quad) and len(text) > 1]
    lines = [(text, quad) for text, quad in found if not (_is_tall(quad) and len(text) > 1)]
    quads = [quad for _, quad in lines]
    digits = []
    for quad in lone_digit_boxes(outside(letters, quads, pixels), quads, deskew):
        text, score = recognise(pixels, quad)
        if len(text) == 1 and text in string.digits and score >= HIGH_CONFIDENCE:
            digits.append((text, quad))
    places = np.array([(*quad.mean(axis=0), 0, 0) for _, quad in digits]).reshape(-1, 4)
    kept = [(text, quad) for text, quad in columns if len(places) - len(outside(places, [quad], pixels)) < 2]
    return lines + kept + digits


def _deskew_matrix(quads: list[Quad]) -> Quad:
    """Returns the rotation matrix that makes lines horizontal. Long boxes show their slope best, so they weigh most."""
    runs = np.array([quad[1] - quad[0] + quad[2] - quad[3] for quad in quads])
    weights = np.hypot(*runs.T) ** 2
    x, y = weights @ runs
    rough = math.atan2(y, x)
    offsets = (np.arctan2(runs[:, 1], runs[:, 0]) - rough + math.pi) % math.tau - math.pi
    order = np.argsort(offsets)
    angle = rough + offsets[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _correct_perspective(boxes: list[TextBox], quads: list[Quad]) -> list[TextBox]:
    """In a photo taken at an angle, the slope of the lines changes from the top of the page to the bottom."""
    lines = [
        (box.middle, (quad[1, 1] - quad[0, 1]) / _width(quad), _width(quad))
        for box, quad in zip(boxes, quads, strict=True)
        if quad[1, 0] - quad[0, 0] > LINE_ASPECT_RATIO * _height(quad)
    ]
    lines = [line for line in lines if abs(line[1]) < MAX_SLOPE]
    if len(lines) < SAMPLE_LINES:
        return boxes
    middles, slopes, widths = np.array(lines).T
    if np.ptp(middles) < SAMPLE_LINES * np.median([box.height for box in boxes]):
        return boxes
    slope = np.polynomial.Polynomial.fit(middles, slopes, 1, w=widths)
    mean = float(slope(middles.mean()))
    centre = (min(box.left for box in boxes) + max(box.right for box in boxes)) / 2

    def levelled(box: TextBox, gain: float) -> TextBox:
        tilt = mean + gain * (float(slope(box.middle)) - mean)
        return replace(box, middle=box.middle - tilt * ((box.left + box.right) / 2 - centre))

    # The boxes of short lines understate the change in slope. The multiplier that gives the fewest rows is used.
    return min(([levelled(box, gain) for box in boxes] for gain in SLOPE_MULTIPLIERS), key=lambda p: len(group_rows(p)))


def _text_box(text: str, quad: Quad) -> TextBox:
    (left, _), (right, _) = quad.min(axis=0), quad.max(axis=0)
    return TextBox(text, float(left), float(right), float(quad[:, 1].mean()), min(_height(quad), 2 * _width(quad)))


def _leading_part(quad: Quad) -> Quad:
    share = min(1, SAMPLE_ASPECT_RATIO * _height(quad) / _width(quad))
    return np.array([quad[0], quad[0] + (quad[1] - quad[0]) * share, quad[3] + (quad[2] - quad[3]) * share, quad[3]])


def _rotate(quad: Quad, quarters: int) -> Quad:
    return np.roll(quad, -quarters, axis=0)


def _width(quad: Quad) -> float:
    return max(1, math.dist(quad[0], quad[1]))


def _height(quad: Quad) -> float:
    return max(1, math.dist(quad[0], quad[3]))


def _is_wide(quad: Quad) -> bool:
    return _width(quad) > ELONGATED * _height(quad)


def _is_tall(quad: Quad) -> bool:
    return _height(quad) > ELONGATED * _width(quad)
