"""`erase` finds or removes what a killed import left in the store and the spool, and deletes nothing else."""

import os
import subprocess
import sys

import pytest

from pipeline.actions.rebuild.rebuilder import Rebuilder
from pipeline.store.objects.recovery import Recovery
from postroom.demo.documents import mail
from tests.pipeline.actions.test_erase import (
    LETTER,
    MARKER,
    OTHER,
    SECRET,
    erase,
    traces,  # noqa: F401
)
from tests.support.driver import Postroom

# ruff: noqa: F811 - `traces` is a fixture

PAUSING_IMPORT = """
import sys
from pipeline.store.objects.content import Store
from postroom.cli import main

step = sys.argv.pop(1)
original = getattr(Store, step)

def pausing(*arguments):
    original(*arguments)
    print("paused", flush=True)
    sys.stdin.read()

setattr(Store, step, pausing)
main()
"""


def paused_import(postroom, after, content=LETTER):
    """Starts `postroom import`, which pauses after the step `after` until its standard input is closed."""
    command = [sys.executable, "-c", PAUSING_IMPORT, after, "import", postroom.write("message.eml", content)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = postroom.enter_context(subprocess.Popen(command, env=os.environ | postroom.env, **pipes))
    assert process.stdout.readline() == b"paused\n"
    return process


def kill_import(postroom, after, content=LETTER):
    process = paused_import(postroom, after, content)
    process.kill()
    process.wait()


def spooled(postroom):
    return list(postroom.home.glob("spool/*"))


def test_a_message_that_was_stored_but_not_recorded_is_found_and_erased(postroom, traces):
    (kept,) = postroom.add(OTHER)
    kill_import(postroom, "put_manifests")
    assert [each.filename for each in erase(postroom, dry_run=True).matches] == [f"{MARKER}.pdf"]
    erase(postroom)
    assert (traces(), spooled(postroom), postroom.attachments()) == ([], [], [kept])


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_dry_run_lists_such_a_message_and_neither_records_nor_deletes_anything(postroom):
    kill_import(postroom, "put_manifests")
    kill_import(postroom, "put_blobs", OTHER)
    with postroom.program.catalog.write() as db:
        db.exec_driver_sql("UPDATE pin SET at = 0")
    listed = erase(postroom, dry_run=True)
    assert ([each.filename for each in listed.matches], listed.unrecorded) == ([f"{MARKER}.pdf"], 2)
    for table in ("attachment", "event", "job", "garbage"):
        assert postroom.rows(f"SELECT * FROM {table}") == []
    assert [each.id for each in erase(postroom).matches] == [each.id for each in listed.matches]


@pytest.mark.slow
def test_such_a_message_is_kept_whole_where_the_query_does_not_match_it(postroom):
    kill_import(postroom, "put_manifests")
    erase(postroom, "filename:absent")
    postroom.drain()
    (found,) = postroom.attachments("Diagnosis")
    assert postroom.content(found) == SECRET


@pytest.mark.slow
def test_bytes_without_a_manifest_are_removed_and_the_import_can_be_repeated(postroom, traces):
    (kept,) = postroom.add(OTHER)
    kill_import(postroom, "put_blobs", mail(("a.pdf", SECRET), ("copy.pdf", postroom.content(kept))))
    erase(postroom)
    assert (traces(), spooled(postroom)) == ([], [])
    assert postroom.content(kept).startswith(b"%PDF")
    assert [postroom.content(each) for each in postroom.add(LETTER)] == [SECRET]


@pytest.mark.slow
def test_an_import_that_is_still_running_loses_nothing(postroom):
    process = paused_import(postroom, "put_blobs")
    assert erase(postroom).unrecorded == 1
    assert spooled(postroom)
    process.communicate()
    (found,) = postroom.attachments("Diagnosis")
    assert postroom.content(found) == SECRET


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.slow
def test_bytes_that_a_manifest_names_stay_while_the_catalog_is_lost(postroom, damaged):
    with Postroom(postroom.folder) as before:
        before.run("import", postroom.write("message.eml", LETTER))
    for file in postroom.home.glob("catalog.db*"):
        file.unlink()
    (manifest,) = postroom.home.glob("store/manifests/*/*")
    whole = manifest.read_bytes()
    manifest.write_bytes(whole[:20] if damaged else whole)
    kill_import(postroom, "put_blobs", mail(("copy.pdf", SECRET)))

    erase(postroom)

    manifest.write_bytes(whole)
    Rebuilder(postroom.worker.context, Recovery(postroom.program.bucket), lambda _: None, pytest.fail).from_store()
    assert [postroom.content(each) for each in postroom.attachments()] == [SECRET]


@pytest.mark.slow
def test_with_a_database_that_other_machines_may_use_leftovers_go_after_a_day(postroom, traces):
    postroom.env["POSTROOM_DATABASE_URL"] = f"sqlite:///{postroom.folder / 'shared.db'}"
    kill_import(postroom, "put_blobs")
    erase(postroom)
    assert len(list(postroom.program.bucket.keys("blobs/"))) == 1
    with postroom.program.catalog.write() as db:
        db.exec_driver_sql("UPDATE pin SET at = 0")
    erase(postroom)
    assert list(postroom.program.bucket.keys("blobs/")) == []


@pytest.mark.both_databases
@pytest.mark.slow
def test_retention_reaches_leftovers_too(postroom, traces):
    postroom.env["POSTROOM_RETENTION_DAYS"] = "7"
    kill_import(postroom, "put_blobs")
    kill_import(postroom, "put_manifests", OTHER)
    with postroom.program.catalog.write() as db:
        db.exec_driver_sql("UPDATE pin SET at = 0")
    postroom.drain()
    assert (traces(), [each.filename for each in postroom.attachments()]) == ([], ["terms.pdf"])
