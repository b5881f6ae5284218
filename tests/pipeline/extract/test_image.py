import struct
import zlib
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from pipeline.extract import read
from pipeline.extract.image.render import render_page
from pipeline.model import Limits, Status
from pipeline.sandbox import Sandbox
from pipeline.unpack.detect.media_types import AVIF, HEIC, detect

FILES = Path(__file__).parent / "files"
LIMITS = Limits(pages=3)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(LIMITS) as sandbox:
        yield sandbox


def save_frames(file, count, size=(60, 40)):
    first, *rest = (Image.new("RGB", size, (50 * n, 0, 0)) for n in range(count))
    first.save(file, save_all=True, append_images=rest)
    return file


def render(file, number=1, longest=1000):
    return render_page(file, "application/pdf" if file.suffix == ".pdf" else "image/png", number, LIMITS, longest)


@pytest.mark.parametrize(("suffix", "pages"), [("tiff", 3), ("gif", 1), ("png", 1), ("webp", 1), ("mpo", 1)])
def test_only_the_frames_of_a_tiff_are_pages(tmp_path, sandbox, suffix, pages):
    reading = read(save_frames(tmp_path / f"a.{suffix}", 3), "image/tiff", None, sandbox)
    assert (reading.status, reading.reason, reading.truncated) == (Status.READY, None, False)
    assert reading.wants_ocr == tuple(page.number for page in reading.pages) == tuple(range(1, pages + 1))


def test_a_tiff_past_the_page_limit_is_truncated(tmp_path, sandbox):
    reading = read(save_frames(tmp_path / "a.tiff", 4), "image/tiff", None, sandbox)
    assert (len(reading.pages), reading.truncated) == (3, True)
    assert "first 3 pages" in reading.reason


def test_a_tiff_that_is_cut_short_keeps_its_first_pages_and_says_so(tmp_path, sandbox):
    file = save_frames(tmp_path / "a.tiff", 3)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    reading = read(file, "image/tiff", None, sandbox)
    assert (reading.wants_ocr, reading.truncated) == ((1, 2), True)
    assert "damaged after page 2" in reading.reason


@pytest.mark.parametrize("side", [15_000, 50_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, sandbox, side):
    data = save_frames(tmp_path / "a.png", 1).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    reading = read(tmp_path / "a.png", "image/png", None, sandbox)
    assert reading.status == Status.TOO_LARGE
    assert "200,000,000 pixels" in reading.reason


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n and no more", b"%!PS-Adobe-3.0\n%%BoundingBox: 0 0 99 99\n"])
def test_what_is_no_image_is_corrupt(tmp_path, sandbox, data):
    (tmp_path / "a").write_bytes(data)
    assert read(tmp_path / "a", "image/png", None, sandbox).status == Status.CORRUPT


@pytest.mark.parametrize("size", [(1, 1), (600, 2)])
def test_a_pixel_or_a_rule_has_no_text(tmp_path, sandbox, size):
    reading = read(save_frames(tmp_path / "a.png", 1, size), "image/png", None, sandbox)
    assert (reading.status, reading.wants_ocr) == (Status.NO_TEXT, ())


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_a_picture_is_turned_as_the_camera_noted(tmp_path, suffix):
    image = Image.new("RGB", (800, 400), "white")
    image.paste("black", (0, 0, 200, 200))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(tmp_path / f"a.{suffix}", exif=exif)
    upright = render(tmp_path / f"a.{suffix}", longest=100)
    assert upright.size == (50, 100)
    assert upright.getpixel((45, 5)) == pytest.approx(BLACK, abs=8)


@pytest.mark.parametrize(
    ("mode", "value", "suffix", "colour"),
    [
        ("RGBA", (0, 0, 0, 0), "png", WHITE),
        ("LA", (0, 0), "png", WHITE),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("1", 1, "tiff", WHITE),
    ],
)
def test_a_picture_has_the_colours_that_a_viewer_shows(tmp_path, mode, value, suffix, colour):
    Image.new(mode, (40, 40), value).save(tmp_path / f"a.{suffix}")
    assert render(tmp_path / f"a.{suffix}").getpixel((5, 5)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize(("mode", "order"), [("I;16", "<"), ("I;16B", ">")])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(tmp_path, mode, order):
    Image.frombytes(mode, (2, 1), struct.pack(f"{order}HH", 0x4040, 0xFFFF)).save(tmp_path / "a.tiff")
    assert list(render(tmp_path / "a.tiff").convert("L").tobytes()) == pytest.approx([64, 255], abs=1)


def test_a_fax_is_stretched_to_its_true_shape(tmp_path):
    Image.new("1", (408, 98), 1).save(tmp_path / "a.tiff", compression="group3", dpi=(204, 98))
    assert render(tmp_path / "a.tiff").size == (408, 204)


def test_a_huge_pdf_page_is_drawn_within_bounds(tmp_path):
    Image.new("RGB", (200, 100), "black").save(tmp_path / "a.pdf", resolution=0.1)
    page = render(tmp_path / "a.pdf", longest=300)
    assert (page.size, page.getpixel((150, 75))) == ((300, 150), BLACK)


def test_the_value_of_a_form_field_is_drawn(tmp_path):
    (tmp_path / "a.pdf").write_bytes(
        b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/NeedAppearances true>>>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 100 40]/Annots[4 0 R]>>endobj\n"
        b"4 0 obj<</Type/Annot/Subtype/Widget/FT/Tx/T(sum)/V(84.20)/F 4/Rect[5 5 95 35]/DA(/Helv 18 Tf 0 g)>>endobj\n"
        b"trailer<</Root 1 0 R>>"
    )
    assert render(tmp_path / "a.pdf").convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize("media_type", [HEIC, AVIF])
def test_a_phone_photo_is_detected_and_turned_upright(tmp_path, sandbox, media_type):
    pytest.importorskip("pi_heif")
    file = FILES / "turned.heic"
    if media_type == AVIF:
        photo, exif = Image.new("RGB", (128, 64), WHITE), Image.Exif()
        photo.paste(BLACK, (0, 0, 32, 32))
        exif[ExifTags.Base.Orientation] = 6
        photo.save(file := tmp_path / "a.avif", exif=exif, speed=10)
    assert detect(file.read_bytes(), "photo.jpg", "image/jpeg") == media_type
    reading = read(file, media_type, None, sandbox)
    assert (reading.status, reading.reason, reading.wants_ocr) == (Status.READY, None, (1,))
    upright = sandbox.call(render_page, file, media_type, 1, LIMITS, 1000).convert("L")
    assert upright.size == (64, 128)
    assert upright.getpixel((50, 10)) < 50 < upright.getpixel((10, 10))
    (tmp_path / "cut").write_bytes(file.read_bytes()[:100])
    assert read(tmp_path / "cut", media_type, None, sandbox).status == Status.CORRUPT


def test_a_heic_file_with_several_pictures_shows_the_main_one_and_says_so(sandbox):
    pytest.importorskip("pi_heif")
    assert "several pictures" in read(FILES / "two_pictures.heic", HEIC, None, sandbox).reason
    assert render(FILES / "two_pictures.heic").size == (128, 64)
