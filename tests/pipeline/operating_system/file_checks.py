"""Checks that must hold on every system. Each takes an empty folder.

`test_files.py` runs them on this system, and tests/system/wine on a Windows Python, which has no pytest.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import TestCase

from pipeline.operating_system.files import locked
from pipeline.operating_system.open_folder import open_folder
from pipeline.store.objects.folder import FolderBucket
from pipeline.store.spool import Spool

raises = TestCase().assertRaises
BYTES = b"one\ntwo\r\n\x1athree\x1a"  # text mode on Windows changes line ends, and stops at 0x1A
HOLD_LOCK = """
import pathlib, sys
from pipeline.operating_system.files import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def write(folder, name, content=BYTES):
    with os.fdopen(folder.open_file(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
        file.write(content)


def check_a_lock_ends_with_its_killed_process(path):
    command = [sys.executable, "-c", HOLD_LOCK, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        with raises(BlockingIOError), locked(path, wait=False):
            pass
        holder.kill()
    with locked(path):
        assert list(path.iterdir()) == []


def check_a_lock_admits_one_thread(path):
    def add():
        for _ in range(10):
            with locked(path):
                (path / "count").write_bytes((path / "count").read_bytes() + b".")

    (path / "count").touch()
    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len((path / "count").read_bytes()) == 40


def check_only_abandoned_spool_folders_are_cleared(path):
    spool = Spool(path)
    (path / "locked-abandoned").mkdir()
    (path / "locked-abandoned/part").touch()
    with spool.folder() as used:
        assert spool.clear_abandoned() == []
        assert list(path.iterdir()) == [used]
    assert spool.is_empty()


def check_an_object_can_be_stored_again_while_it_is_read(path):
    bucket = FolderBucket(path)
    bucket.put({"blobs/a": BYTES})
    with bucket.open("blobs/a") as reader:
        bucket.put({"blobs/a": BYTES})
        assert reader.read() == BYTES
    bucket.delete(["blobs/a"])
    assert [each for each in path.rglob("*") if each.is_file()] == []


def check_publishing_overwrites_nothing(path):
    with open_folder(path) as folder:
        write(folder, "staged")
        write(folder, "file", b"mine")
        folder.make_subfolder("folder")
        for name in ("file", "folder"):
            with raises(FileExistsError):
                folder.publish("staged", name)
        folder.publish("staged", "free")
        with raises(NotADirectoryError), folder.subfolder("file"):
            pass
    assert [(path / name).read_bytes() for name in ("file", "free")] == [b"mine", BYTES]


def check_a_long_path_is_written(path):
    name = "é" * 100 + "x" * 50
    with open_folder(path) as folder:
        folder.make_subfolder(name)
        with folder.subfolder(name) as inner:
            write(inner, name)
            inner.flush()
            assert (list(inner.names()), inner.status(name).st_size) == ([name], len(BYTES))
            inner.remove(name)


def check_swapping_an_open_folder_does_not_redirect_a_file(path):
    (path / "inner").mkdir()
    with open_folder(path) as folder, folder.subfolder("inner") as inner:
        identity = (path / "inner").stat().st_ino
        with suppress(PermissionError):  # Windows refuses
            (path / "inner").rename(path / "moved")
            (path / "inner").mkdir()
        write(inner, "file")
    assert [each.parent.stat().st_ino for each in path.glob("*/file")] == [identity]


CHECKS = [value for name, value in dict(globals()).items() if name.startswith("check_")]

if __name__ == "__main__":
    for check in CHECKS:
        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            check(Path(temporary))
        print(check.__name__)
