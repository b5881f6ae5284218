import os
import random
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from pipeline.extract import ocr
from pipeline.extract.ocr import engine_version, read_page
from pipeline.model import Limits
from pipeline.sandbox import Sandbox, SandboxFailure

pytestmark = pytest.mark.skipif(not engine_version() and not os.environ.get("CI"), reason="needs the extra `ocr`")

FEES = [("Roof survey", "$1,869.00"), ("Courier service", "-96.05"), ("Total due", "$1,772.95")]
TEXT = "\n".join(" ".join(row) for row in FEES)
CJK_FONT = Path("/usr/share/fonts/truetype/wqy/wqy-microhei.ttc")


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(Limits()) as sandbox:
        yield sandbox


def sheet(rows, size=(700, 260), step=45):
    image = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(26)
    for index, (label, amount) in enumerate(rows):
        draw.text((40, 60 + index * step), label, "black", font)
        draw.text((size[0] - 40, 60 + index * step), amount, "black", font, anchor="ra")
    return image


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.slow
def test_a_scan_is_read_whichever_way_up_it_lay(tmp_path, sandbox, degrees):
    sheet(FEES).rotate(degrees, expand=True).save(tmp_path / "a.tiff")
    assert read_page(tmp_path / "a.tiff", "image/tiff", 1, sandbox) == TEXT


def test_a_scanned_pdf_is_read(tmp_path, sandbox):
    sheet(FEES).save(tmp_path / "a.pdf", resolution=300)
    assert read_page(tmp_path / "a.pdf", "application/pdf", 1, sandbox) == TEXT


def count_recognised_pictures():
    return len(ocr._text_by_pixels)


@pytest.mark.slow
def test_the_same_picture_in_another_file_is_recognised_once(tmp_path, sandbox):
    before = sandbox.call(count_recognised_pictures)
    for name, amount in (("a.png", "41.20"), ("b.tiff", "41.20"), ("c.png", "47.20")):
        sheet([("Late fee", amount)]).save(file := tmp_path / name)
        assert read_page(file, f"image/{file.suffix[1:]}", 1, sandbox) == f"Late fee {amount}"
    assert sandbox.call(count_recognised_pictures) == before + 2


def test_a_dim_crooked_photo_keeps_each_amount_with_its_label(tmp_path, sandbox):
    photo = sheet(FEES).rotate(5, Image.Resampling.BICUBIC, expand=True, fillcolor="sienna")
    shade = Image.linear_gradient("L").resize(photo.size).convert("RGB")
    Image.blend(photo, shade, 0.4).filter(ImageFilter.GaussianBlur(0.8)).save(tmp_path / "a.jpg", quality=60)
    assert read_page(tmp_path / "a.jpg", "image/jpeg", 1, sandbox) == TEXT


def test_each_page_of_a_fax_has_its_own_text(tmp_path, sandbox):
    first, second = (sheet([row]).convert("1", dither=Image.Dither.NONE) for row in FEES[:2])
    first.save(tmp_path / "a.tiff", save_all=True, append_images=[second], compression="group4")
    assert [read_page(tmp_path / "a.tiff", "image/tiff", n, sandbox) for n in (1, 2)] == TEXT.splitlines()[:2]


@pytest.mark.slow
def test_a_line_across_the_seam_of_a_long_receipt_is_read_once(tmp_path, sandbox):
    sheet(FEES, (400, 4000), step=1925).save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox) == TEXT


def test_a_photo_without_text_gives_none(tmp_path, sandbox):
    blots = Image.frombytes("RGB", (40, 30), random.Random(1).randbytes(3600))
    blots.resize((640, 480), Image.Resampling.BICUBIC).save(tmp_path / "a.jpg")
    assert read_page(tmp_path / "a.jpg", "image/jpeg", 1, sandbox) == ""


def test_an_image_that_is_cut_short_fails_rather_than_giving_half_its_text(tmp_path, sandbox):
    sheet(FEES).save(file := tmp_path / "a.png")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(SandboxFailure, match="damaged"):
        read_page(file, "image/png", 1, sandbox)


def test_rows_that_fan_out_in_a_photo_taken_at_an_angle_stay_whole(tmp_path, sandbox):
    rows = [(f"Cleaning of floor {n}", f"${n}4.50") for n in range(1, 9)]
    page = sheet(rows, (900, 420), step=38)
    corners = (0, 0, 0, 420, 900, 370, 900, 50)
    page.transform(page.size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC).save(tmp_path / "a.jpg")
    assert read_page(tmp_path / "a.jpg", "image/jpeg", 1, sandbox).splitlines() == [" ".join(row) for row in rows]


@pytest.mark.parametrize("colour", ["white", "black"])
def test_a_blank_page_gives_no_text(tmp_path, sandbox, colour):
    Image.new("RGB", (1240, 1754), colour).save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox) == ""


@pytest.mark.parametrize(("ink", "paper"), [(220, 255), (255, 0)], ids=["faint", "white on black"])
@pytest.mark.slow
def test_text_that_is_not_black_on_white_is_not_taken_for_a_blank(tmp_path, sandbox, ink, paper):
    sheet(FEES).point(lambda value: ink + (paper - ink) * value // 255).save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox) == TEXT


@pytest.mark.parametrize("degrees", [0, 90, 180])
@pytest.mark.slow
def test_a_column_of_single_digits_stays_with_its_rows(tmp_path, sandbox, degrees):
    rows = [("Cleaning of windows", quantity, f"{quantity}4.50") for quantity in "29618457"]
    page = sheet([(label, amount) for label, _, amount in rows], (900, 420), step=36)
    for index, (_, quantity, _) in enumerate(rows):
        ImageDraw.Draw(page).text((550, 60 + index * 36), quantity, "black", ImageFont.load_default(26))
    page.rotate(degrees, expand=True).save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox).splitlines() == [" ".join(row) for row in rows]


@pytest.mark.slow
def test_small_print_under_large_print_keeps_each_digit(tmp_path, sandbox):
    page, footer = sheet(FEES * 3, (700, 600)), "Account 4400118855002211"
    ImageDraw.Draw(page).text((40, 550), footer, "black", ImageFont.load_default(12))
    page.save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox).splitlines() == [*TEXT.splitlines() * 3, footer]


@pytest.mark.parametrize("text", ["发票金额合计", "ご請求書をお送りします"], ids=["Chinese", "Japanese"])
@pytest.mark.slow
def test_a_script_that_is_not_latin_is_read(tmp_path, sandbox, text):
    if not CJK_FONT.exists() and not os.environ.get("CI"):
        pytest.skip("needs Debian's package fonts-wqy-microhei")
    page = Image.new("RGB", (700, 160), "white")
    ImageDraw.Draw(page).text((40, 60), text, "black", ImageFont.truetype(CJK_FONT, 30))
    page.save(tmp_path / "a.png")
    assert read_page(tmp_path / "a.png", "image/png", 1, sandbox) == text
