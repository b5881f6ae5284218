"""After an upgrade, `doctor` counts the files that would be read better, and one `reprocess` reads them."""

import email
import gzip
import re
import shutil

import pytest

from postroom.demo.documents import mail, pdf
from tests.support.driver import Postroom
from tests.support.samples.iwork_files import numbers, package
from tests.support.samples.mime_parts import zipped
from tests.system.release import samples
from tests.system.release.releases import ReleasedPostroom

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SPREADSHEET_2003 = b"""<?xml version="1.0"?><?mso-application progid="Excel.Sheet"?>
<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
<Worksheet ss:Name="Rates"><Table><Row><Cell><Data ss:Type="String">Pallet</Data></Cell></Row></Table></Worksheet>
</Workbook>"""


@pytest.fixture
def inputs(tmp_path):
    files = {
        "ledger.txt.gz": gzip.compress(b"Compressed ledger"),
        "unnamed": gzip.compress(b"Compressed without a name"),
        "rates.xml": SPREADSHEET_2003,
        "build.log": b"\x1b[31mBuild failed\x1b[0m\n\0\0\0\0",
        "reports.zip": zipped({"2025/report.txt": "Then", "2026/report.txt": "Now"}),
        "original.eml": mail(("order.pdf", pdf("Order 12")), sender="ola@nordlicht.example"),
    }
    partial = email.message_from_bytes(mail(("later.pdf", pdf("Later"))))
    partial.get_payload(1).set_payload("")
    (folder := tmp_path / "inputs").mkdir()
    (folder / "formats.eml").write_bytes(samples.every_format())
    (folder / "charset.eml").write_bytes(samples.declared_charset_and_inline())
    (folder / "newly-read.eml").write_bytes(mail(*files.items()))
    (folder / "7.partial.emlx").write_bytes(b"%d\n%s<?xml ?>" % (len(partial.as_bytes()), partial.as_bytes()))
    return folder


def count_outdated(postroom):
    (text,) = [each["text"] for each in postroom.json("doctor") if each["subject"] == "readers"]
    return int(re.search(r"\d+", text)[0])


def contents(postroom):
    """Returns each record without its revision, and with its pages."""
    records = {each["id"]: each | {"revision": None} for each in postroom.json("list")}
    for text in postroom.json("read", *(id for id, each in records.items() if each["status"] == "ready")):
        records[text["id"]]["text"] = text["pages"]
    return records


def rebuilt(postroom, folder):
    copy = Postroom(folder, POSTROOM_OCR="false")
    shutil.copytree(postroom.home / "store", copy.home / "store")
    copy.run("rebuild")
    return copy


@pytest.mark.both_databases
def test_one_reprocess_gives_what_a_new_import_gives(release, inputs, tmp_path, database_settings):
    with ReleasedPostroom(release, tmp_path, POSTROOM_OCR="false", **database_settings) as old:
        old.run("import", inputs)
        released = {each["id"]: each for each in old.json("list")}
    (tmp_path / "new").mkdir()
    with Postroom(tmp_path / "new", POSTROOM_OCR="false") as new:
        new.run("import", inputs)
        assert count_outdated(new) == 0
        expected = contents(new)
    assert released.keys() < expected.keys()

    with Postroom(tmp_path, **old.env) as today:
        with rebuilt(today, tmp_path / "before") as copy:
            assert count_outdated(copy) == count_outdated(today) > 0
        today.run("reprocess")
        assert count_outdated(today) == 0
        assert contents(today) == expected
        unchanged = [each for each in today.json("list") if each["filename"] in ("order.pdf", "report.txt")]
        assert [each["revision"] for each in unchanged] == [1, 1, 1]
        assert today.json("reprocess")[0]["changed"] == 0
        with rebuilt(today, tmp_path / "after") as copy:
            assert count_outdated(copy) == 0
            assert contents(copy) == expected


def test_the_members_of_a_zip_that_is_now_a_document_stop_counting_as_unread(release, tmp_path):
    files = {"fair.numbers": package(numbers()), "tools.zip": zipped({"tool.bin": b"\0\1\2\3"})}
    (saved := tmp_path / "fair.eml").write_bytes(mail(*files.items()))
    with ReleasedPostroom(release, tmp_path, POSTROOM_OCR="false") as old:
        old.run("import", saved)
        members = {each["id"] for each in old.json("list", "filename:iwa")}
    assert members

    with Postroom(tmp_path, **old.env) as today:
        today.run("reprocess")
        assert {each["id"] for each in today.json("list", "is:decoration")} >= members
        assert [each["filename"] for each in today.json("list", "status:unsupported -is:decoration")] == ["tool.bin"]
        assert [each["filename"] for each in today.json("list", "marquee")] == ["fair.numbers"]
        assert today.json("reprocess")[0]["changed"] == 0
