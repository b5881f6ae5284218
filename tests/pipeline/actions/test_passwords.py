"""Stored passwords open locked files, but only those from the senders that they name."""

import io
import shutil
import zipfile
from contextlib import suppress

import openpyxl
import pytest

from pipeline.actions.access.passwords import try_on_stored_files
from pipeline.actions.reprocess import reprocess
from pipeline.errors import InvalidArgument, NotSupported
from pipeline.model import OPERATOR
from pipeline.store.catalog.tables.job_table import Lane
from postroom.demo.documents import mail
from tests.pipeline.actions.test_reprocess import events, needs_engine, scan
from tests.support.driver import Postroom
from tests.support.paths import ROOT
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.samples.containers import pdf_holding, zip_bomb, zipped
from tests.support.samples.locked_files import aes_zip, encrypted_pdf, locked_office_file, locked_xls, zipcrypto_zip

PASSWORD = "Grüße-4417"
PAYROLL = "Payroll <Payroll@Example.com>"


def add(postroom, *senders, name="payslips", password=PASSWORD):
    added = postroom.program.passwords.add(name, senders, lambda: password)
    done = try_on_stored_files(postroom.worker, added.senders, lambda _: None)
    return done.opened, done.locked


def workbook(text):
    book = openpyxl.Workbook()
    book.active["A1"] = text
    book.save(out := io.BytesIO())
    return out.getvalue()


def statuses(postroom):
    return {each.filename: each.status for each in postroom.attachments()}


def on_disk(postroom, text):
    return [path for path in postroom.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.both_databases
def test_a_password_opens_only_the_copy_from_its_sender(postroom):
    content = locked_pdf(PASSWORD)
    [own] = postroom.add(mail(("own.pdf", content), sender=PAYROLL))
    [other] = postroom.add(mail(("other.pdf", content), sender="payroll@example.com.evil.test"))
    postroom.add(mail(("fwd.eml", mail(("forwarded.pdf", content), sender=PAYROLL)), sender="a@other.test"))
    assert "postroom password add" in own.reason

    assert add(postroom, "example.com", name="wrong", password="wrong") == (0, 1)
    assert add(postroom, "payroll@example.com") == (1, 0)

    [found] = postroom.attachments("salaries")
    assert (found.id, found.status, found.revision, found.sha256) == (own.id, "ready", 2, own.sha256)
    assert [hit.attachment.id for hit in postroom.library.search(OPERATOR, "salaries").hits] == [own.id]
    assert postroom.content(found) == content
    assert postroom.library.picture(OPERATOR, own.id, 1).pages == 1
    with pytest.raises(NotSupported, match="locked"):
        postroom.library.picture(OPERATOR, other.id, 1)
    assert statuses(postroom) == {"own.pdf": "ready", "other.pdf": "locked", "forwarded.pdf": "locked"} | {
        "fwd.eml": "ready"
    }
    assert on_disk(postroom, PASSWORD) == on_disk(postroom, "-4417") == []
    assert list(postroom.home.glob("spool/**/decrypted-*")) == []


@pytest.mark.parametrize("is_added_first", [pytest.param(True, marks=pytest.mark.slow), False])
def test_locked_files_inside_locked_files_come_out(postroom, is_added_first):
    holder = pdf_holding(("detail.txt", b"Overtime 12"), user_password=PASSWORD, algorithm="RC4-128")
    legacy = zipcrypto_zip("old.txt", b"Bonus 300", PASSWORD.encode("cp850"))
    members = [("a.pdf", holder, PASSWORD), ("old.zip", legacy, None), ("other.txt", b"Hidden", "another")]
    if is_added_first:
        add(postroom)
    ids = {each.id for each in postroom.add(mail(("pay.zip", aes_zip(*members))))}
    if not is_added_first:
        assert add(postroom) == (3, 1)  # a zip with no readable member is locked too

    found = {each.filename: each for each in postroom.attachments()}
    assert ids <= {each.id for each in found.values()}
    assert [name for name, each in found.items() if each.status != "ready"] == ["other.txt"]
    assert [postroom.text(found[name]) for name in ("detail.txt", "old.txt")] == ["Overtime 12", "Bonus 300"]
    assert postroom.content(found["a.pdf"]) == holder
    assert found["pay.zip"].reason.startswith("1 of the zip's 3 files")

    assert add(postroom, name="second", password="another") == (1, 0)
    assert {(each.status, each.reason) for each in postroom.attachments()} == {("ready", None)}
    for name in ("payslips", "second"):
        postroom.program.passwords.remove(name)
    assert reprocess(postroom.worker, "", True, lambda _: None).changed == 0


@pytest.mark.slow
def test_a_wrong_password_that_passes_the_quick_check_leaves_a_member_locked(postroom):
    content = zipcrypto_zip("a.txt", b"Bonus 300", b"right")
    for number in range(2000):  # finds a password that `zipfile` accepts at first
        with suppress(RuntimeError), zipfile.ZipFile(io.BytesIO(content)) as archive:
            archive.open("a.txt", pwd=str(number).encode()).close()
            break
    postroom.add(content, name="a.zip")
    assert add(postroom, name="a", password=str(number)) == (0, 2)
    assert add(postroom, name="b", password="right") == (2, 0)


@pytest.mark.parametrize(
    ("name", "senders", "password"),
    [
        ("a\nb", [], "x"),
        ("a", ["payroll"], "x"),
        ("a", [""], "x"),
        ("a", [], ""),
        ("a", [], "\udcff"),
        ("old", [], "x"),
    ],
)
def test_bad_arguments_store_nothing(postroom, name, senders, password):
    postroom.program.passwords.add("old", [], lambda: PASSWORD)
    with pytest.raises(InvalidArgument):
        postroom.program.passwords.add(name, senders, lambda: password)
    assert [each.name for each in postroom.program.passwords.records()] == ["old"]


@pytest.mark.slow
def test_a_workbook_opens_under_the_default_key_and_gets_its_real_type(postroom):
    [default] = postroom.add(locked_office_file(workbook("Budget"), "VelvetSweatshop"), name="a.xlsx")
    [unnamed] = postroom.add(locked_office_file(workbook("Wages"), PASSWORD), name="attachment")
    assert (default.status, default.revision, unnamed.status) == ("ready", 1, "locked")
    assert "Budget" in postroom.text(default)

    assert add(postroom, "example.com", name="mail only") == (0, 0)
    assert add(postroom) == (1, 0)
    assert [(each.id, each.media_type) for each in postroom.attachments("wages")] == [(unnamed.id, default.media_type)]


@pytest.mark.slow
@pytest.mark.parametrize("password", ["VelvetSweatshop", PASSWORD])
def test_an_xls_file_gives_the_same_text_locked_or_not(postroom, password):
    content = (ROOT / "tests/pipeline/extract/files/fees.xls").read_bytes()
    [plain] = postroom.add(content, name="plain.xls")
    [locked] = postroom.add(locked_xls(content, password), name="locked.xls")
    assert locked.status == ("locked" if password == PASSWORD else "ready")
    add(postroom)
    assert {(each.status, each.reason) for each in postroom.attachments()} == {("ready", plain.reason)}
    assert postroom.text(locked) == postroom.text(plain)


@pytest.mark.slow
@pytest.mark.parametrize("hides_names", [False, True])
def test_a_7z_opens_and_a_member_with_another_password_stays_locked(postroom, hides_names):
    py7zr = pytest.importorskip("py7zr")
    inner = locked_pdf("another")
    add(postroom, "other.test", name="other", password="another")
    assert postroom.add(mail(("theirs.pdf", inner), sender="a@other.test"))[0].status == "ready"
    with py7zr.SevenZipFile(out := io.BytesIO(), "w", password=PASSWORD, header_encryption=hides_names) as archive:
        archive.writestr("Bonus 300", "2026/a.txt")
        archive.writestr(inner, "b.pdf")
    assert {each.status for each in postroom.add(mail(("pay.7z", out.getvalue()), sender=PAYROLL))} == {"locked"}

    add(postroom, "example.com")
    assert statuses(postroom) == {"theirs.pdf": "ready", "pay.7z": "ready", "a.txt": "ready", "b.pdf": "locked"}
    assert [(each.filename, each.folder) for each in postroom.attachments("bonus")] == [("a.txt", "2026")]
    assert "2026/a.txt" in postroom.text(postroom.attachments("filename:pay.7z")[0])


@pytest.mark.slow
def test_a_locked_zip_bomb_is_not_read(postroom):
    bomb = bytearray(zip_bomb(3000))
    bomb[6] = bomb[bomb.rindex(b"PK\1\2") + 8] = 1  # the flag for encryption
    add(postroom)
    assert {each.status for each in postroom.add(zipped(("bomb.zip", bytes(bomb))), name="a.zip")} == {
        "ready",
        "too_large",
    }


@pytest.mark.slow
@needs_engine
def test_live_mail_has_one_event_and_its_scan_is_read(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    account = postroom.connect_gmail(gmail_service, "ap@example.com")
    add(postroom, "example.com")
    account.deliver(mail(("scan.pdf", encrypted_pdf(scan("Net pay 52,750.00"), PASSWORD)), sender=PAYROLL))
    postroom.program.notifications.request_sync(["ap@example.com"])
    postroom.drain()
    assert [each.status for each in postroom.attachments("52750")] == ["ready"]
    assert events(postroom) == [("attachment.ready", "live", 1)]


@pytest.mark.slow
def test_a_file_that_is_not_read_yet_is_tried_too(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    postroom.connect_gmail(gmail_service, "ap@example.com").deliver(mail(("a.pdf", locked_pdf(PASSWORD))))
    postroom.program.notifications.request_sync(["ap@example.com"])
    while postroom.run_next(*set(Lane) - {Lane.TEXT, Lane.BACKFILL_TEXT}):
        pass
    assert statuses(postroom) == {"a.pdf": "pending"}
    assert add(postroom) == (1, 0)


@pytest.mark.slow
def test_the_commands_with_key_rotation_rebuild_and_erase(postroom, tmp_path):
    [file] = postroom.add(mail(("a.pdf", locked_pdf(PASSWORD)), sender=PAYROLL))
    assert "POSTROOM_FILE_PASSWORD" in postroom.run("password", "add", "pay", check=False).stderr
    added = postroom.run("password", "add", "pay", "--from", "@Example.com", input=f"{PASSWORD}\n")
    assert "Files opened: 1. Still locked: 0." in added.stdout
    assert [(each["name"], each["from"]) for each in postroom.json("password", "list")] == [("pay", ["example.com"])]

    postroom.run("rotate-key")
    (postroom.home / "secret.key.previous").unlink()
    [later] = postroom.add(mail(("b.pdf", locked_pdf(PASSWORD)), sender=PAYROLL))
    assert later.status == "ready"

    shutil.copytree(postroom.home / "store", tmp_path / "new/home/store")
    with Postroom(tmp_path / "new", POSTROOM_FILE_PASSWORD=PASSWORD) as new:
        new.run("rebuild")
        new.run("reprocess", "--all")
        assert new.text(file) == "Salaries for March"
        new.run("password", "add", "again")
        assert new.library.picture(OPERATOR, file.id, 1).pages == 1

    postroom.run("password", "remove", "pay")
    assert postroom.run("password", "remove", "pay", check=False).returncode == 1
    assert {"password.add", "password.remove"} <= {each["action"] for each in postroom.json("audit")}
    assert postroom.add(mail(("c.pdf", postroom.content(file)), sender=PAYROLL))[0].status == "locked"
    postroom.run("erase", "salaries", "--yes")
    assert statuses(postroom) == {"c.pdf": "locked"}
    assert on_disk(postroom, "Salaries for March") == on_disk(postroom, "-4417") == []
