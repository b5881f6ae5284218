"""Encodes a page as a small PNG or JPEG for a person or a model. Imaging libraries load only in the sandbox."""

import io
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.model import Limits
from pipeline.unpack.detect.media_types import PDF

if TYPE_CHECKING:
    from PIL import Image

MAX_IMAGE_SIDE = 1_500  # pixels; models scale down what is much larger
MAX_BYTES = 500_000  # base64 adds a third, and some clients refuse a result of 1 MB
JPEG_QUALITIES = (85, 70, 55)  # below these, reducing the size harms small print less than reducing the quality


@dataclass(frozen=True)
class PageImage:
    data: bytes
    media_type: str
    width: int
    height: int


def page_as_image(
    file: Path, media_type: str, number: int, limits: Limits, longest: int
) -> tuple[int, PageImage | None]:
    """Returns the page count, and the image of page `number` (from 1) or None if there is no such page."""
    from pipeline.extract.image.render import render_page

    pages = _count_pages(file, media_type, limits)
    if not 1 <= number <= pages:
        return pages, None
    return pages, _encode_within_limit(render_page(file, media_type, number, limits, longest))


def _count_pages(file: Path, media_type: str, limits: Limits) -> int:
    """The catalog's count is not used: it is missing before extraction, and is capped at the page limit."""
    if media_type == PDF:
        import pypdfium2

        with closing(pypdfium2.PdfDocument(file)) as document:
            return len(document)
    from pipeline.extract.image import image_file

    return len(image_file.read_headers(file, limits).pages) or 1  # an image too small for text gives no pages


def _encode_within_limit(image: "Image.Image") -> PageImage:
    """Prefers PNG, which keeps print sharp. Uses JPEG if the PNG is too large, as it is for a photo or grainy scan."""
    image.info.clear()  # otherwise the file's colour profile, which can have any size, would be copied
    lossless = _encode(image, "png")
    if len(lossless.data) <= MAX_BYTES:
        return lossless
    while True:
        for quality in JPEG_QUALITIES:
            lossy = _encode(image, "jpeg", quality=quality)
            if len(lossy.data) <= MAX_BYTES:
                return lossy
        side = max(image.size) * 4 // 5
        image.thumbnail((side, side))


def _encode(image: "Image.Image", format: str, **options: int) -> PageImage:
    file = io.BytesIO()
    image.save(file, format, **options)
    return PageImage(file.getvalue(), f"image/{format}", *image.size)
