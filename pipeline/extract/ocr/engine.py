"""Runs RapidOCR's two models: one detects boxes of text, and the other recognises the text in a box."""

import math
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import compress
from statistics import median
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from rapidocr.ch_ppocr_det.utils import DBPostProcess

from pipeline.extract.ocr.ink import find_letters, letter_size_in, lines_near, marked_lines, outside, small_letter_size

Pixels = NDArray[Any]  # rows, columns, then blue, green and red
Quad = NDArray[Any]  # four corners as x and y, clockwise

# Detection costs time and memory for each pixel, and needs a lower resolution than recognition does.
MAX_SHORT_SIDE = 1280
TARGET_SHORT_SIDE = 640  # smaller pictures are enlarged towards this, by MAX_ZOOM at most
MAX_ZOOM = 2
LETTER_SIZE = 7  # pixels; a page whose smaller letters are larger than this is shrunk further, by MAX_ZOOM at most
MIN_LETTER_SHARE = 0.5  # a mark with less than this share of a small letter's size is a speck
MIN_SHRUNK_LETTER = 5.5  # pixels; a box whose letters were shrunk below this is detected again
MAX_OVERLAP = 0.4  # a box of the second look is dropped if this share of it is in a box of the first
MIN_LINE_HEIGHT = 18  # pixels; single digits are missed in smaller text, so detection is repeated at a larger scale
TILE_AREA = 1280 * 1152
TILE_OVERLAP = 64
SIZE_MULTIPLE = 32  # the model accepts only sizes that are multiples of this
MARGIN = 16  # padding in pixels, since text that touches the edge is detected badly
MAX_BOXES = 100_000  # RapidOCR silently drops the boxes beyond this limit, whose default is 1,000

STRIP_HEIGHT = 48  # the only height that the recognition model accepts
LEAD = 0.12  # in heights: a strip starts this far before its box, since a minus sign at the very edge is missed
STEP_WIDTH = 8  # the model gives one character, or none, for this many columns
TRAINED_WIDTH = 320  # the model was trained on strips padded to this width
MIN_UNPADDED_CONFIDENCE = 0.9  # a number with a character below this is read again with that padding
_SPLIT_NUMBER = re.compile(r"\d[.,]? [.,]?\d")  # so is a number with a space in it
_SEPARATOR = re.compile(r"\d[.,](?=\d)")

cv2.setNumThreads(0)


@cache
def _model(task: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # the arena would keep the memory of the largest input
    options.log_severity_level = 4
    path = files("rapidocr") / "models" / f"PP-OCRv6_{task}_small.onnx"
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _run(task: str, pixels: Pixels, right_padding: int = 0) -> NDArray[Any]:
    planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 127.5 - 1
    if right_padding:
        planes = np.pad(planes, ((0, 0), (0, 0), (0, right_padding)))
    output: NDArray[Any] = _model(task).run(None, {"x": planes[np.newaxis]})[0][0]
    return output


@cache
def _alphabet() -> list[str]:
    return ["", *_model("rec").get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


def detect_boxes(pixels: Pixels) -> tuple[list[Quad], NDArray[Any]]:
    """Returns the boxes of text, and the left, top, width and height of each mark that has the size of a letter."""
    short = min(pixels.shape[:2])
    scale = min(MAX_SHORT_SIDE / short, max(1, min(MAX_ZOOM, TARGET_SHORT_SIDE / short)))
    page = _resize(pixels, scale)
    marks = find_letters(page)
    size = small_letter_size(marks)
    letters = marks[marks[:, 2:].max(axis=1) >= MIN_LETTER_SHARE * min(size, MAX_ZOOM * LETTER_SIZE)]
    if size > LETTER_SIZE:
        shrink = max(1 / MAX_ZOOM, LETTER_SIZE / size)
        quads = _detect_at_scale(page, shrink)
        # The box of small print is too loose at this scale, and the recognition model then drops characters.
        is_small = [0 < letter_size_in(quad, marks) * shrink < MIN_SHRUNK_LETTER for quad in quads]
        small = list(compress(quads, is_small))
        quads = [quad for quad, again in zip(quads, is_small, strict=True) if not again]
        quads += _detect_missed(page, letters, quads, small)
    else:
        quads = _detect_at_scale(page, 1)
        if quads and scale < 1 and median(map(_line_height, quads)) < MIN_LINE_HEIGHT:
            return _detect_at_scale(pixels, min(1, scale * MAX_ZOOM)), letters / scale
    return _rescale(quads, page, pixels), letters / scale


def _line_height(quad: Quad) -> float:
    return min(math.dist(quad[0], quad[1]), math.dist(quad[0], quad[3]))


def _resize(pixels: Pixels, scale: float) -> Pixels:
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _rescale(quads: list[Quad], source: Pixels, target: Pixels) -> list[Quad]:
    return [quad * np.divide(target.shape[1::-1], source.shape[1::-1]) for quad in quads]


def _detect_at_scale(pixels: Pixels, scale: float) -> list[Quad]:
    small = _resize(pixels, scale)
    return _rescale(_detect_in(small, *marked_lines(small)), small, pixels)


def _detect_missed(pixels: Pixels, letters: NDArray[Any], found: list[Quad], small: list[Quad]) -> list[Quad]:
    """Looks again, without shrinking, at the `small` boxes and around the letters that are in no box."""
    rows, columns = np.zeros(pixels.shape[0], bool), np.zeros(pixels.shape[1], bool)
    for left, top, width, height in outside(letters, found, pixels):
        rows[top : top + height] = columns[left : left + width] = True
    for quad in small:
        (left, top), (right, bottom) = np.maximum(0, [quad.min(axis=0), quad.max(axis=0)]).astype(int)
        rows[top:bottom] = columns[left:right] = True

    more = _not_overlapping(_detect_in(pixels, lines_near(rows), lines_near(columns)), found)
    return more + _not_overlapping(small, more)


def _not_overlapping(quads: list[Quad], others: list[Quad]) -> list[Quad]:
    """Only the middle of a box counts, since the boxes of closely set lines overlap at their edges."""

    def overlap(quad: Quad) -> float:
        opposite = quad[::-1] if math.dist(quad[0], quad[1]) > math.dist(quad[0], quad[3]) else quad[[1, 0, 3, 2]]
        corners = (0.6 * quad + 0.4 * opposite).astype(np.float32)
        shared = sum(cv2.intersectConvexConvex(corners, other.astype(np.float32))[0] for other in others)
        return shared / max(1, cv2.contourArea(corners))

    return [quad for quad in quads if overlap(quad) < MAX_OVERLAP]


def _detect_in(pixels: Pixels, rows: NDArray[Any], columns: NDArray[Any]) -> list[Quad]:
    """The model sees only these rows and columns. The others are put back, as blank, before boxes are found."""
    if not rows.size:
        return []
    shape = (pixels.shape[0] + 2 * MARGIN, pixels.shape[1] + 2 * MARGIN)
    scores = np.zeros(shape, np.float32)
    scores[np.ix_(rows + MARGIN, columns + MARGIN)] = _text_scores(pixels.take(rows, axis=0).take(columns, axis=1))
    find_boxes = DBPostProcess(box_thresh=0.5, max_candidates=MAX_BOXES, unclip_ratio=1.6, use_dilation=True)
    return [quad - MARGIN for quad in find_boxes(scores[np.newaxis, np.newaxis], shape)[0]]


def _text_scores(pixels: Pixels) -> NDArray[Any]:
    """Returns each pixel's probability of being text. A long image is run in tiles, whose outputs are joined."""
    height, width = pixels.shape[:2]
    right, bottom = (MARGIN + -(side + 2 * MARGIN) % SIZE_MULTIPLE for side in (width, height))
    background = np.median(pixels[::8, ::8], axis=(0, 1)).tolist()
    padded = cv2.copyMakeBorder(pixels, MARGIN, bottom, MARGIN, right, cv2.BORDER_CONSTANT, value=background)
    axis = int(width > height)
    maps = []
    for tile, kept in _tiles(padded.shape[axis], padded.shape[1 - axis]):
        found = _run("det", padded[:, tile] if axis else padded[tile])[0]
        maps.append(found[:, kept] if axis else found[kept])
    return np.concatenate(maps, axis=axis)[MARGIN:-bottom, MARGIN:-right]


def _tiles(length: int, breadth: int) -> Iterator[tuple[slice, slice]]:
    """Yields the slice of each tile, and the slice within that tile that excludes its overlap with its neighbours."""
    stride = math.ceil(length / math.ceil(length * breadth / TILE_AREA) / SIZE_MULTIPLE) * SIZE_MULTIPLE
    for start in range(0, length, stride):
        before = min(start, TILE_OVERLAP)
        yield slice(start - before, start + stride + TILE_OVERLAP), slice(before, before + stride)


def recognise(pixels: Pixels, quad: Quad) -> tuple[str, float]:
    """Returns the text that runs from the first corner to the second, and the model's confidence, from 0 to 1."""
    lead = (quad[0] - quad[1]) * LEAD * math.dist(quad[0], quad[3]) / max(1, math.dist(quad[0], quad[1]))
    quad = quad + np.outer((1, 0, 0, 1), lead)
    width, height = (max(1, round(math.dist(quad[0], quad[corner]))) for corner in (1, 3))
    level = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    transform = cv2.getPerspectiveTransform(quad.astype(np.float32), level)
    strip = cv2.warpPerspective(
        pixels, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    columns = math.ceil(STRIP_HEIGHT * width / height / STEP_WIDTH) * STEP_WIDTH
    strip = cv2.resize(strip, (columns, STRIP_HEIGHT))
    text, mean, least = _read_strip(strip, 0)
    is_doubtful = least < MIN_UNPADDED_CONFIDENCE or _SPLIT_NUMBER.search(text)
    if columns < TRAINED_WIDTH and is_doubtful and any(map(str.isdigit, text)):
        again, its_mean, _ = _read_strip(strip, TRAINED_WIDTH - columns)
        # The model misses a faint decimal point more often than it invents one.
        if len(_SEPARATOR.findall(again)) >= len(_SEPARATOR.findall(text)):
            return again, its_mean
    return text, mean


def _read_strip(strip: Pixels, padding: int) -> tuple[str, float, float]:
    """Returns the text, the mean confidence in its characters, and the least confidence in a character or a gap."""
    steps = _run("rec", strip, padding)
    best, scores = steps.argmax(axis=1), steps.max(axis=1)
    starts = (best != 0) & (np.diff(best, prepend=0) != 0)  # steps in a row with one character give it once
    text = "".join(_alphabet()[index] for index in best[starts]).strip()
    if not text:
        return "", 0, 0
    # A gap may hide a faint minus sign or decimal point. Its next best reading is then not that of a neighbour.
    hidden = [
        scores[step]
        for step in np.flatnonzero((best == 0) & (scores < MIN_UNPADDED_CONFIDENCE))
        if steps[step, 1:].argmax() + 1 not in best[max(0, step - 1) : step + 2]
    ]
    return text, float(scores[starts].mean()), float(min([*scores[starts], *hidden]))
