import subprocess
import sys

import pypdfium2
import pytest

from pipeline.extract import read, reader_version
from pipeline.model import MB, Limits, Status
from pipeline.sandbox import Sandbox
from postroom.demo.documents import pdf
from tests.support.samples.bad_pdfs import corrupt_pdf, endless_pdf, locked_pdf, memory_hungry_pdf

PDF = "application/pdf"
LETTER = "Sehr geehrte Frau Müller,\ndie Gebühr für März beträgt 1.250,00 €. Wir grüßen Sie herzlich aus Köln."


@pytest.fixture(scope="module")
def shared_sandbox():
    with Sandbox(Limits(memory_bytes=300 * MB, pages=5)) as sandbox:
        yield sandbox


@pytest.fixture
def reading(shared_sandbox, tmp_path):
    def reading(data, media_type=PDF, charset=None, sandbox=shared_sandbox):
        (tmp_path / "file").write_bytes(data)
        return read(tmp_path / "file", media_type, charset, sandbox)

    return reading


def texts(reading):
    return [page.text for page in reading.pages]


def test_a_pdf_is_read_by_page_and_a_blank_page_keeps_its_number(reading):
    result = reading(pdf("Invoice (7731)\nTotal: 40 €", "", "Müller \\ Söhne"))
    assert (result.status, result.reason, result.truncated) == (Status.READY, None, False)
    assert list(enumerate(texts(result), 1)) == [(1, "Invoice (7731)\nTotal: 40 €"), (2, ""), (3, "Müller \\ Söhne")]
    assert [page.number for page in result.pages] == [1, 2, 3]


def test_a_hyphen_at_the_end_of_a_line_stays(reading):
    assert texts(reading(pdf("Reference INV-\nAB12"))) == ["Reference INV-\nAB12"]


def test_a_pdf_that_pdfium_refuses_goes_to_the_second_reader(reading):
    data = pdf("Invoice 7731").replace(b"%PDF-", b"%XXX-")
    with pytest.raises(pypdfium2.PdfiumError):
        pypdfium2.PdfDocument(data)
    assert texts(reading(data)) == ["Invoice 7731"]


def test_a_pdf_with_only_an_owner_password_is_read(reading):
    assert texts(reading(locked_pdf(password=""))) == ["Salaries for March"]


def test_a_damaged_page_is_named_and_the_others_are_read(reading):
    result = reading(pdf("one", "two").replace(b"[4 0 R 6 0 R]", b"[4 0 R 9 0 R]"))
    assert (result.status, texts(result)) == (Status.READY, ["one", ""])
    assert "were not read: 2." in result.reason


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (corrupt_pdf, Status.CORRUPT, "damaged"),
        (locked_pdf, Status.LOCKED, "password"),
        (bytes, Status.NO_TEXT, "empty"),
        (lambda: pdf(""), Status.NO_TEXT, "No text"),
        (memory_hungry_pdf, Status.TOO_LARGE, "300 MB"),
    ],
)
def test_a_bad_pdf_gets_its_own_status_and_holds_up_no_other(reading, make, status, words):
    result = reading(make())
    assert result.status == status
    assert words in result.reason
    assert texts(reading(pdf("next"))) == ["next"]


def test_a_pdf_that_never_ends_fails_at_the_time_limit(reading):
    with Sandbox(Limits(seconds=1)) as hasty:
        result = reading(endless_pdf(), sandbox=hasty)
    assert result.status == Status.FAILED
    assert "took longer than" in result.reason


@pytest.mark.parametrize(("data", "media_type"), [(pdf(*"abcdef"), PDF), (b"word " * 9000, "text/plain")], ids=[0, 1])
def test_a_file_past_the_page_limit_is_truncated(reading, data, media_type):
    result = reading(data, media_type)
    assert (result.status, len(result.pages), result.truncated) == (Status.READY, 5, True)
    assert "first 5" in result.reason


@pytest.mark.parametrize(
    ("encoding", "declared"),
    [("utf-8", None), ("utf-8-sig", "utf-8"), ("utf-16", None), ("cp1252", "ISO-8859-1"), ("utf-8", "us-ascii")],
)
def test_text_reads_the_same_however_it_was_saved(reading, encoding, declared):
    assert texts(reading(LETTER.replace("\n", "\r\n").encode(encoding), "text/plain", declared)) == [LETTER]


def test_long_text_is_cut_between_lines(reading):
    lines = [f"row {number}\t{number * 7}.00" for number in range(900)]
    result = reading("\n".join(lines).encode(), "text/plain")
    assert all(page.kind == "section" and len(page.text) <= 4000 for page in result.pages)
    assert "\n".join(texts(result)).splitlines() == lines


def test_page_text_holds_no_nul_or_lone_surrogate(reading):
    assert texts(reading(b"a\0b +2AA- c", "text/plain", "utf-7")) == ["ab \ufffd c"]


def test_other_types_are_unsupported(reading):
    assert reading(b"\0\1", "audio/mpeg").status == Status.UNSUPPORTED
    assert len({reader_version(kind) for kind in ("audio/mpeg", "text/plain", PDF)}) == 3


def test_the_libraries_that_open_files_stay_out_of_the_parent():
    program = "import sys, pipeline.extract; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pypdfium2", "pypdf", "inscriptis", "chardet"} & set(loaded)


def test_a_sandbox_process_starts_without_the_settings_and_database_libraries():
    program = "import sys, pipeline.unpack, pipeline.extract.pdf.pdf_file, pipeline.invoices; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic", "sqlalchemy", "pypdf"} & set(loaded)
