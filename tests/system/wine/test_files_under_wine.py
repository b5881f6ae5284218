"""Saving, exporting and erasing on Windows Python. Wine can make no junction, so the links are those of the host."""

import json
import os
import subprocess
import sys

import pytest

from postroom.demo.documents import mail
from tests.pipeline.operating_system import file_checks

pytestmark = pytest.mark.slow

NOTE = b"The walnut lease\nends in May.\r\n"
# Starting Postroom under Wine is slow, so each test takes all its steps in one script.
PREAMBLE = """
import sys
from pathlib import Path
from pipeline.errors import PostroomError
from pipeline.model import OPERATOR
from postroom.cli.terminal import open_program

def report(step):
    try:
        print(step())
    except PostroomError as error:
        print(type(error).__name__, ascii(str(error)))
"""
SAVE_AND_EXPORT = """
from pipeline.actions.export.exporter import Exporter, ExportRequest

with open_program() as program:
    for save_to in sys.argv[2:]:
        report(lambda: program.downloads.save(OPERATOR, sys.argv[1], save_to).name)
    for template in ("link/{filename}", "{filename}", "{filename}"):
        request = ExportRequest("walnut", Path("out"), template)
        print(*Exporter(program.library, program.guard, OPERATOR, request).run().counts)
"""
ERASE = """
from pipeline.actions.erase import erase

with open_program() as program, open_program() as idle:
    assert list(idle.library.attachments(OPERATOR, "walnut"))  # maps the index's files into memory
    step = lambda: erase(program.worker().context, program.guard, OPERATOR, sys.argv[1], False).arriving
    for path in sys.argv[2:]:
        Path(path).parent.mkdir(exist_ok=True)
        with open(path, "a"):
            report(step)
    report(step)
"""


def attempt(windows, *args):
    return subprocess.run(
        [*windows.command[:2], *args], env=windows.env, cwd=windows.folder, input=b"", capture_output=True
    )


def run_script(windows, script, *args):
    done = attempt(windows, "-c", PREAMBLE + script, *args)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode().splitlines()


def on_host(windows, *args):
    """Runs a command on the same home folder without Wine, which is faster."""
    env = os.environ | {"POSTROOM_HOME": str(windows.home)}
    output = subprocess.check_output([sys.executable, "-m", "postroom", *args], env=env, cwd=windows.folder)
    return [json.loads(line) for line in output.splitlines()]


def import_note(windows):
    (windows.folder / "mail.eml").write_bytes(mail(("note.bin", NOTE)))
    on_host(windows, "import", "mail.eml", "--json")
    return on_host(windows, "list", "walnut", "--json")[0]


def test_locks_the_store_and_open_folders(windows):
    done = attempt(windows, f"Z:{file_checks.__file__}")
    assert done.stdout.decode().split() == [check.__name__ for check in file_checks.CHECKS], done.stderr


def test_downloads_and_exports_stay_in_their_folder(windows):
    id = import_note(windows)["id"]
    out, outside = windows.folder / "out", windows.folder / "outside"
    out.mkdir()
    outside.mkdir()
    (out / "link").symlink_to(outside)
    windows.env["POSTROOM_DOWNLOAD_DIR"] = f"Z:{out}"
    refused = ["link/a.bin", "..\\a.bin", "\\a.bin", "C:a.bin", "NUL.bin", "a.bin:b.bin", "a./b.bin", "a\\NOTE.bin"]
    *saves, through_link, first, second = run_script(windows, SAVE_AND_EXPORT, id, "a\\", f"Z:{out}\\a", *refused)
    assert saves[:2] == ["note.bin", "note (2).bin"]
    assert [line.split()[0] for line in saves[2:]] == ["InvalidArgument"] * len(refused)
    assert (through_link, first, second) == ("failed", "saved", "listed")
    assert list(outside.iterdir()) == []
    assert (out / "a/note.bin").read_bytes() == (out / "note.bin").read_bytes() == NOTE
    assert (out / "index.csv").read_bytes().count(b"\r") == 2


def test_erase_says_that_an_open_file_remains_and_completes_later(windows):
    note = import_note(windows)
    [blob] = windows.home.rglob(note["sha256"])
    copy = windows.home / "spool/locked-abandoned/part"
    blob_open, copy_open, nothing_open = run_script(windows, ERASE, note["id"], f"Z:{blob}", f"Z:{copy}")
    assert "The erasure is not complete" in blob_open
    assert "a temporary copy may remain" in copy_open
    assert nothing_open == "0"
    assert list(windows.home.rglob("*.term")) == []
    assert [path for path in windows.home.rglob("*") if path.is_file() and b"walnut" in path.read_bytes()] == []


def test_an_old_file_is_imported_and_an_outlook_archive_is_refused(windows):
    (windows.folder / "old.txt").write_bytes(NOTE)
    os.utime(windows.folder / "old.txt", (0, -365 * 86_400))
    (windows.folder / "archive.pst").write_bytes(b"!BDN" + bytes(600))
    done = attempt(windows, "-m", "postroom", "import", "archive.pst", "old.txt")
    assert done.returncode
    assert b"WSL" in done.stderr
    assert [each["message"]["received_at"] for each in on_host(windows, "list", "--json")] == ["1969-01-01T00:00:00Z"]
