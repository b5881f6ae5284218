import hashlib
import json
import os
import sys
import threading

import psutil
import pytest

from pipeline.jobs.ingestion.file_import import FileImport
from pipeline.jobs.queue.inline_runner import InlineRunner
from pipeline.model import Limits
from pipeline.search.index.documents import load_documents
from pipeline.search.index.during_import import indexing_meanwhile
from pipeline.search.query.tree import AllOf
from pipeline.store.catalog.tables.job_table import Kind, Lane, Work, enqueue
from pipeline.store.objects.content import blob_id
from postroom.demo.documents import mail, pdf
from tests.support.driver import kill, until
from tests.support.jobs import claim
from tests.support.samples.bad_pdfs import corrupt_pdf, endless_pdf, locked_pdf, memory_hungry_pdf


@pytest.mark.both_databases
@pytest.mark.slow
def test_each_bad_file_ends_with_its_own_status_and_holds_up_no_other(postroom):
    postroom.env |= {"POSTROOM_MAX_FILE_SECONDS": "8", "POSTROOM_MAX_MEMORY_MB": "256"}
    files = {"endless.pdf": endless_pdf(), "greedy.pdf": memory_hungry_pdf(), "corrupt.pdf": corrupt_pdf()}
    files |= {"locked.pdf": locked_pdf(), "empty.pdf": b"", "good.pdf": pdf("Invoice 7731")}
    postroom.run("import", postroom.write("bad.eml", mail(*files.items())))
    found = {each.filename: each for each in postroom.attachments()}
    assert {name: each.status for name, each in found.items()} == {
        "endless.pdf": "failed",
        "greedy.pdf": "too_large",
        "corrupt.pdf": "corrupt",
        "locked.pdf": "locked",
        "empty.pdf": "no_text",
        "good.pdf": "ready",
    }
    assert len({each.reason for each in found.values()}) == len(files)
    assert {name: postroom.content(each) for name, each in found.items()} == files
    types = dict(postroom.rows("SELECT attachment_id, type FROM event"))
    assert [name for name, each in found.items() if types[each.id] == "attachment.ready"] == ["good.pdf"]


@pytest.mark.both_databases
def test_importing_again_adds_nothing(postroom):
    path = postroom.write("a.eml", mail(("a.pdf", pdf("A"))))
    path.with_name("copy.EML").write_bytes(path.read_bytes())
    assert postroom.json("import", path.parent) == [{"new": 1, "known": 1, "attachments": {"ready": 1}}]
    assert postroom.json("import", path.parent) == [{"new": 0, "known": 2, "attachments": {}}]
    assert len(postroom.attachments()) == 1


@pytest.mark.both_databases
def test_equal_files_share_a_blob_and_keep_a_record_and_an_event_each(postroom):
    terms = pdf("Terms")
    (first,), (second,) = (postroom.add(mail((name, terms))) for name in ("a.pdf", "b.pdf"))
    assert (first.sha256, first.status, first.pages) == (second.sha256, second.status, second.pages)
    assert [path.name for path in postroom.home.glob("store/blobs/*/*")] == [first.sha256]
    assert postroom.rows("SELECT attachment_id, origin FROM event") == [(first.id, "import"), (second.id, "import")]


@pytest.mark.both_databases
def test_what_is_indexed_during_an_import_equals_what_the_catalog_gives(postroom, monkeypatch):
    monkeypatch.setattr("pipeline.search.index.during_import.ROUND_SECONDS", 0)
    index, everything = postroom.program.index, AllOf(())
    postroom.add(mail(("a.pdf", pdf("Rechnungen für März", "Total 1,250.00")), subject="Fees"))
    with indexing_meanwhile(index, Limits(), lambda: 0.5):
        until(lambda: index.state() and index.engine.ids(everything))
        postroom.add(mail(("b.txt", b"Late notice"), ("copy.txt", b"Late notice")))
    ids = index.engine.ids(everything)
    assert len(ids) == 3
    with postroom.program.catalog.read() as db:
        assert index.engine.texts(ids) == {each.id: each.texts for each in load_documents(db, ids)}


def test_an_index_that_cannot_be_written_does_not_stop_an_import(postroom, monkeypatch, caplog):
    monkeypatch.setattr("pipeline.search.index.during_import.ROUND_SECONDS", 0)
    caplog.set_level("INFO", "pipeline.search.index.during_import")
    index = postroom.program.index
    (postroom.home / "index").write_text("A file is in the folder's place.")
    with indexing_meanwhile(index, Limits(), lambda: 0.5):
        until(lambda: "Indexing waits for the end of the import" in caplog.text)
        postroom.add(mail(("a.txt", b"Notice")))
    assert postroom.rows("SELECT status FROM attachment") == [("ready",)]


def test_what_the_spare_thread_ingests_last_is_read_before_the_import_returns(postroom, monkeypatch):
    postroom.env |= {"POSTROOM_CONCURRENCY": "2"}
    monkeypatch.setattr("pipeline.jobs.ingestion.file_import.usable_cores", lambda: 2)
    ingest, count_pending, waiting = FileImport._ingest, FileImport._count_pending, set()

    def only_the_spare_ingests(self, items):
        if sys._getframe(1).f_code.co_name == "spare":
            until(lambda: len(waiting) == 2)
            ingest(self, items)

    def count(self):
        pending = count_pending(self)
        waiting.add(threading.get_ident())
        return pending

    monkeypatch.setattr(FileImport, "_ingest", only_the_spare_ingests)
    monkeypatch.setattr(FileImport, "_count_pending", count)
    monkeypatch.setattr(InlineRunner, "read_what_is_due", lambda _: None)  # leaves the jobs, as it does with OCR
    (attachment,) = postroom.add(mail(("a.txt", b"Notice")))
    assert attachment.status == "ready"


def test_the_store_alone_describes_a_message(postroom):
    (attachment,) = postroom.add(mail(("a.pdf", pdf("One", "Two")), subject="Fees"))
    (manifest,), (reading,) = (
        [json.loads(path.read_bytes()) for path in postroom.home.glob(f"store/{kind}/*/*")]
        for kind in ("manifests", "readings")
    )
    assert (manifest["format"], manifest["message"]["envelope"]["subject"]) == (1, "Fees")
    assert [(each["id"], each["sha256"]) for each in manifest["attachments"]] == [(attachment.id, attachment.sha256)]
    assert (reading["format"], [page["text"] for page in reading["pages"]]) == (1, ["One", "Two"])


@pytest.mark.both_databases
def test_of_a_message_without_attachments_only_the_id_is_kept(postroom):
    assert postroom.add(mail(subject="Confidential marker")) == []
    assert not any(b"marker" in path.read_bytes() for path in postroom.home.rglob("*") if path.is_file())


def test_a_missing_path_is_reported_after_the_rest_is_done(postroom):
    done = postroom.run("import", "no-such.eml", postroom.write("a.pdf", pdf("A")), check=False)
    assert done.returncode == 1
    assert done.stderr == f"Error: {postroom.folder}/no-such.eml could not be read: No such file or directory.\n"
    assert [each.filename for each in postroom.attachments("status:ready")] == ["a.pdf"]


def test_a_folder_is_walked_once_and_without_postrooms_own_files(postroom):
    folder = postroom.write(os.fsdecode(b"caf\xe9.txt"), b"menu").parent
    (folder / "loop").symlink_to(folder)
    (folder / ".DS_Store").write_bytes(b"litter")
    postroom.run("import", folder)
    postroom.run("link", postroom.attachments()[0].id)  # creates the secret key
    postroom.run("import", postroom.folder)
    assert [postroom.text(each) for each in postroom.attachments()] == ["menu"]


@pytest.mark.both_databases
@pytest.mark.slow
def test_an_import_killed_with_9_is_completed_by_the_next(postroom):
    postroom.env |= {"POSTROOM_LEASE_SECONDS": "2"}
    folder = postroom.folder / "mail"
    folder.mkdir()
    for number in range(300):
        (folder / f"{number}.eml").write_bytes(mail((f"{number}.pdf", pdf(f"Invoice {number}"))))
    # The test holds one file's job, so the import cannot finish before the kill, however late that comes.
    held = blob_id(hashlib.sha256(pdf("Invoice 299")).hexdigest(), "application/pdf", None)
    with postroom.program.catalog.write() as db:
        enqueue(db, Lane.BACKFILL_TEXT, [Work(Kind.EXTRACT, held)])
    with claim(postroom.program.catalog, Lane.BACKFILL_TEXT, seconds=3600) as job:
        process = postroom.start("import", folder)
        until(lambda: postroom.attachments("status:ready"))
        readers = psutil.Process(process.pid).children()
        kill(process)
        with job.writing() as db:
            job.put_back(db)
    assert process.returncode == -9
    assert len(postroom.attachments("status:ready")) < 300
    until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in readers))
    postroom.run("import", folder)
    assert sorted(each.filename for each in postroom.attachments()) == sorted(f"{n}.pdf" for n in range(300))
    assert len(postroom.attachments("status:ready")) == len(postroom.rows("SELECT id FROM event")) == 300
    assert (held,) in postroom.rows("SELECT id FROM blob")


@pytest.mark.parametrize(
    ("setting", "value", "says"),
    [
        ("POSTROOM_POLL_SECONDS", "often", "POSTROOM_POLL_SECONDS"),
        ("POSTROOM_STORE_URL", "bucket", "s3://"),
        ("POSTROOM_STORE_URL", "s3://bucket", "s3://bucket cannot be used"),
        ("POSTROOM_BROKER_URL", "amqp://user:hunter2@127.0.0.1", "redis://"),
        ("POSTROOM_DATABASE_URL", "sqlite:////no/such/folder/catalog.db", "cannot be used"),
        ("POSTROOM_DATABASE_URL", "sqlite://host/catalog.db", "must name a file"),
        ("POSTROOM_BROKER_URL", "redis://127.0.0.1:hunter2", "port"),
        ("POSTROOM_GRAPH_API_URL", "http://graph.example/v1.0", "loopback"),
        ("POSTROOM_SECRET_KEY", "hunter2", "POSTROOM_SECRET_KEY"),
        ("POSTROOM_HOME", "/dev/null/home", "POSTROOM_HOME"),
    ],
)
def test_a_wrong_setting_gives_one_clear_line(postroom, setting, value, says):
    postroom.env[setting] = value
    done = postroom.run("import", postroom.write("a.txt", b"text"), check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert says in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_short_loose_text_file_reads_as_typed(postroom, encoding):
    (attachment,) = postroom.add("Fee – £48".encode(encoding), name="fee.txt")
    assert postroom.text(attachment) == "Fee – £48"


@pytest.mark.both_databases
def test_equal_bytes_are_read_as_each_sender_declared_them(postroom):
    def sent_as(content_type):
        headers = f"From: a@example.com\nContent-Type: {content_type}\nContent-Disposition: attachment\n\n"
        return postroom.add(headers.encode() + b"Price: 100 \xa4")[0]

    assert postroom.text(sent_as("text/plain; charset=iso-8859-1")) == "Price: 100 ¤"
    assert postroom.text(sent_as("text/plain; charset=iso-8859-15")) == "Price: 100 €"
    assert len(list(postroom.home.glob("store/blobs/*/*"))) == 1


@pytest.mark.both_databases
def test_a_blob_that_the_store_lost_is_named_and_comes_back_with_its_next_copy(postroom):
    (first,) = postroom.add(mail(("a.txt", b"terms")))
    next(postroom.home.glob("store/blobs/*/*")).unlink()
    assert "has lost" in postroom.run("get", first.id, "-o", "a.txt", check=False).stderr
    postroom.add(mail(("b.txt", b"terms")))
    assert postroom.content(first) == b"terms"


def test_a_footnote_mark_is_no_part_of_an_amount(postroom):
    postroom.add("The fee is $100¹ for 2½ days".encode(), name="fee.txt")
    assert [len(postroom.attachments(query)) for query in ("100", "1001", "21")] == [1, 0, 0]
