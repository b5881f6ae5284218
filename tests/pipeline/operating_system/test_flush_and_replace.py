"""Imitates the drive cache of macOS, and the files that Windows cannot replace while they are open."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from pipeline.errors import Unavailable
from pipeline.operating_system import files
from pipeline.store.objects.folder import FolderBucket
from postroom.clients.replace_file import replace_file

fcntl = pytest.importorskip("fcntl")


def imitate_macos(monkeypatch, full_fsync):
    calls = {"F_FULLFSYNC": 51, "fcntl": lambda descriptor, command: full_fsync()}
    monkeypatch.setattr(files, "fcntl", SimpleNamespace(**vars(fcntl) | calls))


def test_macos_flushes_the_drive_before_and_after_a_batch_gets_its_names(tmp_path, monkeypatch):
    bucket, named = FolderBucket(tmp_path), []
    imitate_macos(monkeypatch, lambda: named.append(len(list(bucket.keys("a/")))))
    objects = {f"a/{number}": b"content" for number in range(5)}
    bucket.put(objects)
    assert named == [0, 5]
    bucket.delete(objects)
    assert named == [0, 5, 0]


def test_macos_accepts_a_drive_that_cannot_flush_but_not_one_that_fails(tmp_path, monkeypatch):
    def fail():
        raise OSError(number, os.strerror(number))

    imitate_macos(monkeypatch, fail)
    bucket, number = FolderBucket(tmp_path), errno.ENOTSUP
    bucket.put({"a/1": b"content"})
    number = errno.EIO
    with pytest.raises(Unavailable):
        bucket.put({"a/2": b"content"})
    assert list(bucket.keys("a/")) == ["a/1"]


def open_once(monkeypatch, path, saved_content):
    """Another program has the file open at the first attempt to replace it, and saves this content."""

    def refuse(self, target):
        monkeypatch.setattr(Path, "replace", replace)
        path.write_bytes(saved_content)
        raise PermissionError

    replace = Path.replace
    path.write_bytes(b"old")
    monkeypatch.setattr(files, "OPEN_FILES_CAN_BE_DELETED", False)
    monkeypatch.setattr(files, "IN_USE_SECONDS", 600)
    monkeypatch.setattr(Path, "replace", refuse)


def test_windows_waits_for_a_client_file_that_is_open(tmp_path, monkeypatch):
    open_once(monkeypatch, path := tmp_path / "mcp.json", b"old")
    assert replace_file(path, b"old", b"new").read_bytes() == b"old"
    assert path.read_bytes() == b"new"


def test_windows_keeps_what_the_client_saved_during_the_wait(tmp_path, monkeypatch):
    open_once(monkeypatch, path := tmp_path / "mcp.json", b"theirs")
    with pytest.raises(Unavailable, match="has just changed"):
        replace_file(path, b"old", b"new")
    assert path.read_bytes() == b"theirs"
