"""Measures the marks on a page without a model, so that detection can skip blank parts and shrink large print."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MIN_CONTRAST = 16  # grey levels of 255 between neighbouring pixels; paper and scanner noise differ by less
BLANK_MARGIN = 16  # the rows and columns kept on each side of a mark
NEIGHBOURHOOD = 31  # the side of the square whose mean brightness counts as the paper's, in pixels
MIN_LETTER = 5  # pixels; a smaller mark is a dot or a speck
MIN_LETTER_WIDTH = 4  # a narrower mark may be punctuation or part of a letter, and does not show the size of the print
MIN_LETTERS = 10
SMALL_PERCENTILE = 20
MAX_LETTER = 64  # a larger mark is a rule, a frame or a picture


def marked_lines(pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the numbers of the rows, and of the columns, that are near a mark of any colour."""
    edges = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return lines_near(edges.max(axis=(1, 2)) >= MIN_CONTRAST), lines_near(edges.max(axis=0).max(axis=1) >= MIN_CONTRAST)


def lines_near(is_marked: NDArray[Any]) -> NDArray[Any]:
    return np.flatnonzero(np.convolve(is_marked, np.ones(2 * BLANK_MARGIN + 1))[BLANK_MARGIN:-BLANK_MARGIN])


def find_letters(pixels: NDArray[Any]) -> NDArray[Any]:
    """Returns the left, top, width and height of each dark mark that has the size of a letter."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    ink = cv2.adaptiveThreshold(grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, NEIGHBOURHOOD, MIN_CONTRAST)
    marks = cv2.connectedComponentsWithStats(ink)[2][1:, :4]
    sizes = marks[:, 2:].max(axis=1)
    letters: NDArray[Any] = marks[(sizes >= MIN_LETTER) & (sizes <= MAX_LETTER) & (marks[:, 2:].min(axis=1) > 1)]
    return letters


def small_letter_size(letters: NDArray[Any]) -> float:
    """Returns the size of the smaller letters, whichever way up they are, or 0 if there are too few to tell."""
    sizes = letters[letters[:, 2:].min(axis=1) >= MIN_LETTER_WIDTH, 2:].max(axis=1)
    return float(np.percentile(sizes, SMALL_PERCENTILE)) if len(sizes) >= MIN_LETTERS else 0


def centres(letters: NDArray[Any]) -> NDArray[Any]:
    points: NDArray[Any] = letters[:, :2] + letters[:, 2:] / 2
    return points


def outside(letters: NDArray[Any], quads: list[NDArray[Any]], pixels: NDArray[Any]) -> NDArray[Any]:
    """Returns the letters whose centres are in none of the boxes."""
    covered = np.zeros(pixels.shape[:2], np.uint8)
    for quad in quads:
        cv2.fillConvexPoly(covered, quad.round().astype(np.int32), 1)
    x, y = np.minimum(centres(letters).astype(int), np.subtract(covered.shape[::-1], 1)).T
    uncovered: NDArray[Any] = letters[covered[y, x] == 0]
    return uncovered


def letter_size_in(quad: NDArray[Any], letters: NDArray[Any]) -> float:
    """Returns the median thickness of the line of letters in a box, or 0 if it holds none."""
    sides = np.array([quad[1] - quad[0], quad[3] - quad[0]])
    lengths = (sides**2).sum(axis=1)
    along = (centres(letters) - quad[0]) @ sides.T
    inside = letters[((along >= 0) & (along <= lengths)).all(axis=1)]
    return float(np.median(inside[:, 3 if lengths[0] > lengths[1] else 2])) if len(inside) else 0
