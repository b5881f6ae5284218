"""Counts an image's pages from its headers, and checks that it can be decoded. OCR adds the text later."""

import errno
import struct
from pathlib import Path

from PIL import Image

from pipeline.extract.image.render import open_image
from pipeline.model import Limits, Page, Reading, Status
from pipeline.unpack.detect.media_types import by_signature
from pipeline.unpack.detect.missing_libraries import missing_library
from pipeline.unpack.spool import HEAD_BYTES

CORRUPT = Reading(Status.CORRUPT, "The file is damaged or is not an image. Ask the sender to send it again.")
CUT_OFF = Reading(Status.CORRUPT, "The image is cut off or damaged. Ask the sender to send it again.")
TOO_SMALL = Reading(Status.NO_TEXT, "The image is too small to hold text.")
SMALLEST_TEXT = (8, 16)  # pixels, the shorter side first
# The exceptions that Pillow's parsers raise on a damaged file.
PARSE_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, RuntimeError, struct.error)


def read(file: Path, charset: str | None, limits: Limits) -> Reading:
    reading = read_headers(file, limits)
    # In a file with several pages, OCR names the damaged ones and reads the others.
    return CUT_OFF if len(reading.pages) == 1 and not _can_decode(file, limits) else reading


def _can_decode(file: Path, limits: Limits) -> bool:
    try:
        with open_image(file, limits) as image:
            image.draft(None, (1, 1))  # a JPEG is then decoded at an eighth of its size
            image.load()
    except MemoryError:
        pass  # this says nothing about the file, and OCR may have more memory
    except (EOFError, *PARSE_ERRORS) as error:
        _raise_if_disk_error(error)
        return False
    return True


def _raise_if_disk_error(error: Exception) -> None:
    if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
        raise error


def read_headers(file: Path, limits: Limits) -> Reading:
    sizes: list[tuple[int, int]] = []
    reason = None
    try:
        with open_image(file, limits) as image:
            sizes.append(image.size)
            if image.format == "HEIF" and getattr(image, "is_animated", False):
                reason = "The file holds several pictures, and only the main one is read. Download it to see them all."
            # Only a TIFF's frames are pages. In other formats they are an animation or a phone's depth map.
            while image.format == "TIFF" and len(sizes) <= limits.pages:
                image.seek(len(sizes))
                sizes.append(image.size)
    except EOFError:
        pass
    except Image.DecompressionBombError:
        return _too_large(limits)
    except PARSE_ERRORS as error:
        _raise_if_disk_error(error)
        reason = f"The file is damaged after page {len(sizes):,}. Ask the sender to send it again."
    if not sizes:
        with file.open("rb") as source:
            missing = missing_library(by_signature(source.read(HEAD_BYTES)))
        return Reading(Status.UNSUPPORTED, missing) if missing else CORRUPT
    if len(sizes) > limits.pages:
        del sizes[limits.pages :]
        reason = f"Only the first {limits.pages:,} pages were read. Download the file to see it all."
    if any(width * height > limits.pixels for width, height in sizes):
        return _too_large(limits)
    if not reason and all(min(size) < SMALLEST_TEXT[0] or max(size) < SMALLEST_TEXT[1] for size in sizes):
        return TOO_SMALL
    numbers = tuple(range(1, len(sizes) + 1))
    return Reading(Status.READY, reason, tuple(Page(n, "") for n in numbers), bool(reason), wants_ocr=numbers)


def _too_large(limits: Limits) -> Reading:
    return Reading(
        Status.TOO_LARGE, f"The image has more than the limit of {limits.pixels:,} pixels. Download it to see it."
    )
