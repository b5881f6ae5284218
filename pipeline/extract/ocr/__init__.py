"""Recognises text in the image of a page. The engine comes with the `ocr` extra, and loads only in the sandbox."""

import hashlib
import os
from importlib import metadata
from pathlib import Path

from pipeline.model import Limits
from pipeline.sandbox import Sandbox
from pipeline.unpack.charsets import sanitize

__all__ = ["engine_version", "read_page"]

VERSION = 2  # increase it when a change makes the same image give different text
# The main limit is on area, so that a long receipt keeps its detail. A4 at 300 dpi is 8.7 million pixels.
MAX_AREA = 16_000_000
MAX_SIDE = 30_000  # OpenCV cannot warp an image with a side longer than 32,767
# Libraries read these on import. Each thread of a pool would reserve address space, which the memory limit counts.
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
REMEMBERED_PAGES = 256

# Different files can hold the same picture, such as a supplier's scanned terms behind each of its invoices.
_text_by_pixels: dict[tuple[tuple[int, int], bytes], str] = {}


def engine_version() -> str | None:
    """The version changes when OCR is worth running again. Returns None if the `ocr` extra is not installed."""
    try:
        metadata.version("onnxruntime")
        return f"ocr-{VERSION}-rapidocr-{metadata.version('rapidocr')}"
    except metadata.PackageNotFoundError:
        return None


def read_page(file: Path, media_type: str, number: int, sandbox: Sandbox) -> str:
    """Returns the text of page `number` (from 1) of a PDF or an image. A bad file raises SandboxFailure."""
    return sandbox.call(_read_page_in_sandbox, file.absolute(), media_type, number, sandbox.limits)


def _read_page_in_sandbox(file: Path, media_type: str, number: int, limits: Limits) -> str:
    os.environ.update(ENVIRONMENT)
    from pipeline.extract.image.render import render_page
    from pipeline.extract.ocr.layout import arrange_text
    from pipeline.extract.ocr.text_boxes import read_text_boxes

    picture = render_page(file, media_type, number, limits, MAX_SIDE, MAX_AREA)
    key = picture.size, hashlib.sha256(picture.tobytes()).digest()
    if key not in _text_by_pixels:
        if len(_text_by_pixels) >= REMEMBERED_PAGES:
            del _text_by_pixels[next(iter(_text_by_pixels))]
        _text_by_pixels[key] = sanitize(arrange_text(read_text_boxes(picture)))
    return _text_by_pixels[key]
