"""OCR jobs run in their own lane, and `reprocess` extracts files again."""

import io
import os
import zipfile
from itertools import count
from types import SimpleNamespace

import pypdf
import pypdf.annotations
import pypdfium2
import pytest

from pipeline.extract.ocr import engine_version
from pipeline.jobs.tasks import ocr
from pipeline.model import OPERATOR
from pipeline.store.catalog.tables.job_table import Lane
from postroom.demo.documents import mail, pdf

needs_engine = pytest.mark.skipif(
    not (engine_version() or os.environ.get("CI")), reason="the ocr extra is not installed"
)


def scan(text, format="PDF"):
    picture = pypdfium2.PdfDocument(pdf(text))[0].render(scale=2).to_pil().crop((0, 0, 900, 300))
    picture.convert("RGB").save(saved := io.BytesIO(), format, resolution=144)
    return saved.getvalue()


def merge_pdfs(*files):
    whole = pypdfium2.PdfDocument.new()
    for file in files:
        whole.import_pages(pypdfium2.PdfDocument(file))
    whole.save(saved := io.BytesIO())
    return saved.getvalue()


def events(postroom):
    return postroom.rows("SELECT type, origin, CAST(outcome ->> 'revision' AS integer) FROM event ORDER BY key")


@needs_engine
@pytest.mark.both_databases
@pytest.mark.slow
def test_the_rest_of_a_file_is_searchable_while_a_page_waits_for_ocr(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    account = postroom.connect_gmail(gmail_service, "ap@example.com")
    content = merge_pdfs(pdf("Cover letter"), scan("Amended fee 52,750.00"))
    for name in ("a.pdf", "copy.pdf"):
        account.deliver(mail((name, content)))
        postroom.program.notifications.request_sync(["ap@example.com"])
        while postroom.run_next(*set(Lane) - {Lane.OCR, Lane.BACKFILL_OCR}):
            pass
    assert [(each.status, each.pages, each.pages_pending) for each in postroom.attachments("cover")] == [
        ("pending", 2, 1)
    ] * 2
    assert events(postroom) == []

    postroom.drain()
    found = postroom.attachments("52750")
    assert [(each.status, each.reason, each.pages_pending) for each in found] == [("ready", None, 0)] * 2
    assert [page.ocr for page in postroom.library.pages(OPERATOR, found[0].id)] == [False, True]
    assert events(postroom) == [("attachment.ready", "live", 1)] * 2


@needs_engine
@pytest.mark.both_databases
@pytest.mark.slow
def test_reprocess_reads_a_scan_once_there_is_an_engine_and_keeps_that_text(postroom):
    postroom.env["POSTROOM_OCR"] = "false"
    (before,) = postroom.add(scan("Receipt 4417", "PNG"), name="receipt.png")
    assert before.status == "needs_ocr"
    assert "postroom reprocess" in before.reason

    del postroom.env["POSTROOM_OCR"]
    assert postroom.json("reprocess") == [{"tried": 1, "changed": 1}]
    assert [(each.id, each.status, each.revision) for each in postroom.attachments("4417")] == [(before.id, "ready", 2)]
    assert events(postroom) == [("attachment.unreadable", "import", 1), ("attachment.ready", "reprocess", 2)]

    postroom.env["POSTROOM_OCR"] = "false"
    assert postroom.json("reprocess", "--all") == [{"tried": 1, "changed": 0}]
    assert len(postroom.attachments("4417")) == 1


@needs_engine
@pytest.mark.slow
def test_a_small_page_does_not_wait_for_the_end_of_a_long_scan(postroom, gmail_service, monkeypatch):
    # On this clock, the job's time is used up after one page.
    monkeypatch.setattr(ocr, "time", SimpleNamespace(monotonic=count(0, 0.6 * ocr.MAX_RUN_SECONDS).__next__))
    postroom.env |= gmail_service.settings(None)
    account = postroom.connect_gmail(gmail_service, "ap@example.com")
    postroom.drain()  # mail that arrives after the first sync is live mail
    long = merge_pdfs(*(scan(f"Folio {number}") for number in range(1, 5)))
    for file in (("long.pdf", long), ("small.png", scan("Receipt 4417", "PNG"))):
        account.deliver(mail(file))
        postroom.program.notifications.request_sync(["ap@example.com"])
        while postroom.run_next(*set(Lane) - {Lane.OCR, Lane.BACKFILL_OCR}):
            pass

    assert postroom.run_next(Lane.OCR) and postroom.run_next(Lane.OCR)
    assert {each.filename: each.pages_pending for each in postroom.attachments()} == {"long.pdf": 3, "small.png": 0}
    postroom.drain()
    assert postroom.text(postroom.attachments("folio")[0]) == "Folio 1\nFolio 2\nFolio 3\nFolio 4"


@needs_engine
def test_a_comment_on_a_scan_stands_beside_its_ocr_text(postroom):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(scan("Amended fee 52,750.00")))
    writer.add_annotation(0, pypdf.annotations.Text(rect=(400, 10, 420, 30), text="Not agreed yet"))
    writer.write(saved := io.BytesIO())
    text = postroom.text(postroom.add(saved.getvalue(), name="a.pdf")[0])
    assert "52,750.00" in text
    assert "Not agreed yet" in text


@pytest.mark.both_databases
def test_without_an_engine_a_file_names_the_pages_that_it_lacks(postroom):
    postroom.env["POSTROOM_OCR"] = "false"
    (found,) = postroom.add(merge_pdfs(pdf("Cover letter"), scan("Amended fee")), name="a.pdf")
    assert found.status == "ready"
    assert "was not read: 2." in found.reason
    assert found.reason in postroom.run("read", found.id).stderr


def test_reprocess_gives_a_new_revision_only_where_the_result_changes(postroom):
    postroom.env["POSTROOM_MAX_PAGES"] = "1"
    postroom.add(mail(("long.pdf", pdf("Alpha", "Omega")), ("short.pdf", pdf("Alpha"))))
    assert postroom.attachments("omega") == []
    del postroom.env["POSTROOM_MAX_PAGES"]
    assert postroom.json("reprocess", "filename:short") == [{"tried": 0, "changed": 0}]
    assert postroom.json("reprocess", "--all") == [{"tried": 2, "changed": 1}]
    outcomes = {each.filename: (each.revision, each.pages, each.truncated) for each in postroom.attachments("alpha")}
    assert outcomes == {"long.pdf": (2, 2, False), "short.pdf": (1, 1, False)}
    assert len(postroom.attachments("omega")) == 1


def test_reprocess_unpacks_what_a_limit_had_left_closed(postroom):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in range(8):
            archive.writestr(f"member-{number}.txt", f"Member {number}")
    many = [(f"{number}.txt", b"Note %d" % number) for number in range(8)]
    postroom.env["POSTROOM_MAX_PARTS"] = "5"
    postroom.add(mail(("a.zip", packed.getvalue())))
    postroom.add(mail(*many))
    before = {each.id for each in postroom.attachments()}
    assert len(before) < 17

    del postroom.env["POSTROOM_MAX_PARTS"]
    postroom.run("reprocess")
    after = postroom.attachments()
    assert before < {each.id for each in after}
    assert {(each.status, each.reason, each.truncated) for each in after} == {("ready", None, False)}
    expected = ["a.zip", "message.eml", *(name for name, _ in many), *(f"member-{number}.txt" for number in range(8))]
    assert sorted(each.filename for each in after) == sorted(expected)
    manifests = "".join(path.read_text() for path in postroom.home.glob("store/manifests/*/*"))
    assert all(each.id in manifests for each in after)
    assert postroom.json("reprocess") == [{"tried": 0, "changed": 0}]
