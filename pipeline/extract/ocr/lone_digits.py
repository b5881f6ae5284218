"""Finds marks that may be digits on their own, such as quantities. The detection model often misses those."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.extract.ocr.engine import Quad
from pipeline.extract.ocr.ink import centres

DIGIT_WIDTH = (0.25, 0.9)  # in heights of the digit; a narrower mark is a piece of a ruled line
DIGIT_HEIGHT = (0.35, 0.9)  # in heights of a box of text in the same row
ROW_TOLERANCE = 0.4  # in heights of that box
MIN_GAP = 1.2  # in heights of the digit; a mark with a nearer neighbour is part of a word, a number or a picture
BOX = np.array([(-0.7, -0.8), (0.7, -0.8), (0.7, 0.8), (-0.7, 0.8)])  # in heights of the digit, from its centre


def lone_digit_boxes(marks: NDArray[Any], lines: list[Quad], deskew: NDArray[Any]) -> Iterator[Quad]:
    """Yields a box around each mark that has the shape of a digit, stands alone, and is level with one of the lines."""
    level = np.array(lines).reshape(-1, 4, 2) @ deskew
    middles, line_heights = level[:, :, 1].mean(axis=1), np.abs(level[:, 3, 1] - level[:, 0, 1])
    places = centres(marks) @ deskew
    sizes = marks[:, 2:] if abs(deskew[0, 0]) > abs(deskew[0, 1]) else marks[:, :1:-1]
    for place, (width, height) in zip(places, sizes, strict=True):
        if not DIGIT_WIDTH[0] <= width / height <= DIGIT_WIDTH[1]:
            continue
        fits = (height >= DIGIT_HEIGHT[0] * line_heights) & (height <= DIGIT_HEIGHT[1] * line_heights)
        is_in_row = (fits & (np.abs(middles - place[1]) < ROW_TOLERANCE * line_heights)).any()
        if is_in_row and (np.abs(places - place) < (MIN_GAP * height, height)).all(axis=1).sum() == 1:
            yield (place + BOX * height) @ deskew.T
