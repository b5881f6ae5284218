"""Times `postroom import` against a baseline in the same run. It needs Linux, to pin processes to cores.

Usage: python -m benchmarks.importing [MESSAGES [MANY]]. MESSAGES carry a report of some pages each. MANY carry a
one-page invoice, and show whether importing slows down as the catalog grows. A size of 0 leaves that part out:
`1000 0` takes under two minutes. OCR is off.
"""

import email
import email.policy
import hashlib
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import pypdf
import pypdfium2
import sqlalchemy as sa
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from benchmarks import corpus
from pipeline.model import Json
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import blob, event
from postroom.demo.documents import mail, pdf

PAGES = (1, 2, 1, 3, 12, 1, 2, 5, 3, 20)  # The reports' page counts repeat in this order.


class TextGenerator:
    """Writes made-up words and figures. No two files say the same."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        registerFont(TTFont("Vera", "Vera.ttf"))

    def report(self, pages: int) -> bytes:
        """Returns a PDF with an embedded font and compressed pages of prose. Every third page has a ruled table."""
        canvas = Canvas(file := io.BytesIO(), initialFontName="Vera", initialFontSize=9)
        for page in range(pages):
            for line in range(45):
                y = 770 - 15 * line
                if page % 3 or line < 30:
                    canvas.drawString(60, y, self._text(14) + self._random.choice(("", "", ",", ".")))
                else:
                    canvas.drawString(60, y, self._text(4).capitalize())
                    canvas.drawRightString(400, y, str(self._random.randrange(1, 50)))
                    canvas.drawRightString(520, y, self._amount())
                    canvas.line(60, y - 4, 520, y - 4)
            canvas.drawCentredString(297, 50, f"Page {page + 1} of {pages}")
            canvas.showPage()
        canvas.save()
        return file.getvalue()

    def invoice(self, number: int) -> bytes:
        return pdf("\n".join([f"Invoice {number}", *(f"{self._text(8)} {self._amount()}" for _ in range(10))]))

    def deliver(self, folder: Path, files: Iterable[bytes]) -> list[Path]:
        """Writes one message for each file."""
        folder.mkdir()
        for number, file in enumerate(files):
            raw = mail((f"{self._text(2)}.pdf", file), subject=self._text(5), note=self._text(30))
            (folder / f"{number:07}.eml").write_bytes(raw)
        os.sync()  # Otherwise the import's own fsync would wait for these writes.
        return sorted(folder.iterdir())

    def _text(self, words: int) -> str:
        return " ".join(corpus.words(self._random, words))

    def _amount(self) -> str:
        return f"{self._random.randrange(1_000_000) / 100:,.2f}"


def pdfium_text(file: bytes) -> list[str]:
    with closing(pypdfium2.PdfDocument(file)) as document:
        return [page.get_textpage().get_text_range() for page in document]


def pypdf_text(file: bytes) -> list[str]:
    return [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(file)).pages]


def bare_loop(messages: Sequence[Path], text_of: Callable[[bytes], list[str]]) -> float:
    """Returns the seconds per message to parse it, hash its file and extract the text, with nothing stored."""
    started = time.perf_counter()
    for path in messages:
        (attachment,) = email.message_from_bytes(path.read_bytes(), policy=email.policy.default).iter_attachments()
        hashlib.sha256(file := attachment.get_content()).digest()
        text_of(file)
    return (time.perf_counter() - started) / len(messages)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Pins this process, and those that it starts, to some cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run_import(home: Path, folder: Path, expected: Json) -> float:
    """Returns the seconds that the whole command took, including its start."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("POSTROOM_")}
    env |= {"POSTROOM_HOME": str(home), "POSTROOM_OCR": "false"}
    started = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-m", "postroom", "import", "--json", folder], env=env)
    seconds = time.perf_counter() - started
    if json.loads(said) != expected:
        raise SystemExit(f"The import gave {said.decode().strip()}, and not {expected}.")
    return seconds


def all_new(count: int) -> Json:
    return {"new": count, "known": 0, "attachments": {"ready": count}}


def with_cpu_seconds(home: Path, folder: Path, count: int) -> tuple[float, float]:
    """Imports new mail. Returns the duration, and the CPU time of the command and its children."""
    before = os.times()
    seconds = run_import(home, folder, all_new(count))
    after = os.times()
    return seconds, after.children_user + after.children_system - before.children_user - before.children_system


def readings(home: Path) -> set[tuple[Path, int]]:
    """Looks at the stored readings, since each extraction writes one."""
    return {(path, path.stat().st_mtime_ns) for path in home.glob("store/readings/*/*")}


def print_sizes(home: Path, count: int) -> None:
    with closing(Catalog.in_folder(home)) as catalog, catalog.read() as db:
        pages = db.scalar(sa.select(sa.func.sum(blob.c.pages)))
    places = {"catalog": "catalog.db*"} | {name: f"store/{name}/*/*" for name in ("blobs", "readings", "manifests")}
    for name, pattern in places.items():
        size = sum(path.stat().st_size for path in home.glob(pattern))
        print(f"  {name}: {size / count:,.0f} bytes a message, {size / pages:,.0f} a page")


def reports(folder: Path, count: int) -> None:
    author, lengths, home = TextGenerator(), list(islice(cycle(PAGES), count)), folder / "home"
    files = [author.report(pages) for pages in lengths]
    messages = author.deliver(folder / "mail", files)
    author.deliver(folder / "forwarded", files)

    def show(label: str, seconds: float, comparison: str) -> None:
        rates = f"{count / seconds:,.0f} messages and {sum(lengths) / seconds:,.0f} pages a second"
        print(f"{label}: {seconds:.1f} s, {rates}; {comparison}", flush=True)

    with on_cores(1):
        started = time.process_time()
        floor = bare_loop(messages, pdfium_text) * count
        floor_cpu = time.process_time() - started
        slow = bare_loop(messages[: len(PAGES) * max(1, count // 10 // len(PAGES))], pypdf_text) * count
        print(f"{count:,} messages, {sum(lengths):,} pages. Bare loops: PDFium {floor:.1f} s, pypdf {slow:.1f} s")
        first, cpu = with_cpu_seconds(home, folder / "mail", count)
        show("One core", first, f"{first / floor:.2f} times PDFium's time, {slow / first:.1f} times as fast as pypdf")
        print(f"  CPU time: {cpu:.1f} s, {cpu / floor_cpu:.2f} times PDFium's")
        print_sizes(home, count)
        again = run_import(home, folder / "mail", {"new": 0, "known": count, "attachments": {}})
        show("The same mail again", again, f"{first / again:.1f} times as fast")
        before = readings(home)
        known = run_import(home, folder / "forwarded", all_new(count))
        reread = len(readings(home) - before)
        show("Known files in new mail", known, f"{first / known:.1f} times as fast, {reread} read again")
    if len(os.sched_getaffinity(0)) > 1:
        with on_cores(2):
            both, cpu = with_cpu_seconds(folder / "other-home", folder / "mail", count)
        show("Two cores", both, f"{first / both:.2f} times as fast as one")
        print(f"  CPU time: {cpu:.1f} s, which kept {cpu / both:.2f} cores busy")


def growth(folder: Path, count: int) -> None:
    """Runs one import, and takes the time of each tenth from the timestamps of its events."""
    author, home = TextGenerator(), folder / "home"
    author.deliver(folder / "mail", map(author.invoice, range(count)))
    seconds = run_import(home, folder / "mail", all_new(count))
    with closing(Catalog.in_folder(home)) as catalog, catalog.read() as db:
        done = db.scalars(sa.select(event.c.at).order_by(event.c.at)).all()
    tenths = [(done[(count - 1) * (n + 1) // 10] - done[(count - 1) * n // 10]).total_seconds() for n in range(10)]
    print(f"{count:,} one-page messages: {seconds:.0f} s, {count / seconds:,.0f} a second")
    print(f"Each tenth: {', '.join(f'{each:.1f}' for each in tenths)} s")
    print(f"The last tenth takes {tenths[-1] / tenths[0]:.2f} times as long as the first")
    print_sizes(home, count)


def main(messages: int = 1000, many: int = 50_000) -> None:
    for measure, count in ((reports, messages), (growth, many)):
        if count:
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
