"""Renders one page of a PDF or an image. It opens untrusted files, so call it only in the sandbox."""

import math
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from PIL import AvifImagePlugin, ExifTags, Image, ImageFile, ImageOps

from pipeline.model import Limits
from pipeline.unpack.detect.media_types import HEIC, PDF
from pipeline.unpack.detect.missing_libraries import missing_library

# The formats are listed because Pillow would otherwise also open PostScript, by running Ghostscript.
FORMATS = ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF"]
MAX_PDF_SCALE = 300 / 72  # pixels per point, which is 300 dpi
MAX_STRETCH = 4  # the largest plausible aspect ratio of a pixel; a fax has 2
BAND_ROWS = 32
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

# Each decoder thread reserves address space, which counts against the sandbox's memory limit.
AvifImagePlugin.DEFAULT_MAX_THREADS = 1
if not missing_library(HEIC):
    import pi_heif

    pi_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
    FORMATS.append("HEIF")


@dataclass(frozen=True)
class SizeLimit:
    longest: int
    area: float

    def scale(self, width: float, height: float) -> float:
        return min(self.longest / max(width, height), math.sqrt(self.area / (width * height)))


def render_page(
    file: Path, media_type: str, number: int, limits: Limits, longest: int, area: float = math.inf
) -> Image.Image:
    """Returns page `number` (from 1) in RGB, with at most `longest` pixels a side and about `area` pixels in all."""
    bounds = SizeLimit(longest, area)
    return _render_pdf(file, number, bounds) if media_type == PDF else _decode_image(file, number, limits, bounds)


def open_image(file: Path, limits: Limits) -> ImageFile.ImageFile:
    Image.MAX_IMAGE_PIXELS = limits.pixels  # Pillow warns above this limit, and raises above twice the limit
    return Image.open(file, formats=FORMATS)


def _render_pdf(file: Path, number: int, bounds: SizeLimit) -> Image.Image:
    import pypdfium2

    with closing(pypdfium2.PdfDocument(file)) as document:
        document.init_forms()  # otherwise form values are not drawn
        with closing(document[number - 1]) as page:
            # PDFium rounds sizes up, so the scale stays just below the bound.
            scale = min(MAX_PDF_SCALE, bounds.scale(*page.get_size()) * (1 - 1e-9))
            with closing(page.render(scale=scale)) as bitmap:
                rendered: Image.Image = bitmap.to_pil().convert("RGB")
                return rendered


def _decode_image(file: Path, number: int, limits: Limits, bounds: SizeLimit) -> Image.Image:
    with open_image(file, limits) as image:
        if number > 1:  # a HEIC file opens at its main picture, which need not be its first
            image.seek(number - 1)
        if image.width * image.height > limits.pixels:
            raise Image.DecompressionBombError(f"the image has more than the limit of {limits.pixels:,} pixels")
        width, height = _square_pixel_size(image)
        scale = min(1, bounds.scale(width, height))
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        image.draft(None, size)  # a JPEG is then decoded at a half, a quarter or an eighth
        image.load()  # turns a TIFF upright, and drops its orientation
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        small = _shrink(image, size).convert("RGB")
    small.info.clear()  # otherwise Pillow rewrites the other metadata, and fails if that is damaged
    small.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(small)


def _square_pixel_size(image: Image.Image) -> tuple[float, float]:
    """Returns the size in square pixels. A fax's pixels are twice as high as they are wide."""
    if image.format == "TIFF":  # `info` may still hold the resolution of an earlier page
        tags = image.getexif()
        across, down = (float(tags.get(tag, 0)) for tag in (ExifTags.Base.XResolution, ExifTags.Base.YResolution))
        if tags.get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS:  # Pillow reports a TIFF's size after rotation
            across, down = down, across
    else:
        across, down = map(float, image.info.get("dpi", (0, 0)))
    if not (across > 0 and down > 0 and 1 / MAX_STRETCH <= across / down <= MAX_STRETCH):
        return image.size
    return image.width * max(1, down / across), image.height * max(1, across / down)


def _shrink(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """A huge image is first reduced band by band, since a second copy of it would not fit in memory."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        high_depth = image if image.mode in ("I", "F") else image.convert("I")
        gain = 255 / (cast(float, high_depth.getextrema()[1]) or 1)
        image = high_depth.point(lambda value: value * gain).convert("L")
    factor = min(image.width // size[0], image.height // size[1])
    if factor < 2:
        return _make_opaque(image).resize(size, Image.Resampling.LANCZOS)
    reduced = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, reduced.height, BAND_ROWS):
        band = image.crop((0, top * factor, image.width, min(image.height, (top + BAND_ROWS) * factor)))
        reduced.paste(_make_opaque(band).reduce(factor), (0, top))
    return reduced.resize(size, Image.Resampling.LANCZOS)


def _make_opaque(image: Image.Image) -> Image.Image:
    """Converts the image to a mode that resamples smoothly, and puts white behind transparent areas."""
    if image.has_transparency_data:
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(rgba, mask=rgba)
        return background
    if image.mode in ("L", "RGB", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")
