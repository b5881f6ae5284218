"""Compares the CPU time of OCR with that of Tesseract, each on one thread and on the same pixels.

Usage: python -m benchmarks.ocr [FOLDER_OR_FILE...]. It reads the images, and the pages of PDFs that need OCR.
Without arguments it reads a generated receipt and letter. `tesseract` must be on the path.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pipeline.extract.image import image_file
from pipeline.extract.image.render import render_page
from pipeline.extract.ocr import ENVIRONMENT, MAX_AREA, MAX_SIDE
from pipeline.extract.pdf import pdf_file
from pipeline.model import Limits
from pipeline.unpack.detect.media_types import PDF, by_signature
from pipeline.unpack.spool import HEAD_BYTES
from postroom.demo.documents import pdf


def generated(folder: Path) -> list[Path]:
    receipt = "\n".join(f"Item {line} {line * 7}.50" for line in range(1, 20))
    letter = "\n".join(f"Clause {line}: the parties agree on the fee and the term shown below." for line in range(20))
    for name, text in (("receipt", receipt), ("letter", letter)):
        (source := folder / f"{name}.pdf").write_bytes(pdf(text))
        render_page(source, PDF, 1, Limits(), 2200).save(source.with_suffix(".jpg"))
    return sorted(folder.glob("*.jpg"))


def scanned_pages(paths: list[Path]) -> Iterator[tuple[Path, str, int]]:
    for file in (file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()):
        with file.open("rb") as source:
            media_type = by_signature(source.read(HEAD_BYTES)) or ""
        if media_type == PDF or media_type.startswith("image/"):
            reading = (pdf_file if media_type == PDF else image_file).read(file, None, Limits())
            yield from ((file, media_type, number) for number in reading.wants_ocr)


def tesseract_seconds(picture: Path) -> float:
    before = os.times()
    env = os.environ | {"OMP_THREAD_LIMIT": "1"}
    subprocess.run(["tesseract", picture, "-", "-l", "eng"], env=env, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main(paths: list[Path]) -> None:
    os.environ.update(ENVIRONMENT)
    started = time.process_time()
    from pipeline.extract.ocr.layout import arrange_text
    from pipeline.extract.ocr.text_boxes import read_text_boxes

    ours, theirs, pages, with_text = time.process_time() - started, 0.0, 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, media_type, number in scanned_pages(paths or generated(folder)):
            picture = render_page(file, media_type, number, Limits(), MAX_SIDE, MAX_AREA)
            started = time.process_time()
            with_text += bool(arrange_text(read_text_boxes(picture)))
            ours += time.process_time() - started
            picture.save(folder / "page.ppm")
            theirs += tesseract_seconds(folder / "page.ppm")
            pages += 1
    if not pages:
        raise SystemExit("No page of these files needs OCR.")
    print(f"{pages} pages, {with_text} with text. CPU time a page, with the loading of the models:")
    print(f"Postroom {ours / pages:.2f} s, Tesseract {theirs / pages:.2f} s, {ours / theirs:.2f} times as long")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
