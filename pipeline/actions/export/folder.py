"""Chooses a free name for each exported file, or finds an identical file that is already in the folder.

Names that differ only in case are treated as the same name, so that the folder can be moved to Windows or macOS.
`live` is False in a dry run, in which a missing folder is passed as None.
"""

import hashlib
import os
import re
import sqlite3
import stat
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from pipeline.actions.atomic_save import numbered_names, save_new_file
from pipeline.errors import InvalidArgument, Unavailable
from pipeline.model import Attachment
from pipeline.operating_system.files import locked
from pipeline.operating_system.open_folder import OpenFolder, open_folder

_STAGED_PREFIX = ".postroom-export-"
# A family is a name with its numbered variants: "a.pdf", "a (2).pdf". Paths are bytes, since they need not be UTF-8.
_TABLES = """
CREATE TABLE listed (folder BLOB PRIMARY KEY);
CREATE TABLE entry (folder BLOB, folded BLOB, name BLOB, PRIMARY KEY (folder, folded));
CREATE TABLE family (family BLOB PRIMARY KEY, tried INTEGER);
CREATE TABLE member (family BLOB, size INTEGER, sha256 TEXT, name TEXT);
CREATE INDEX by_content ON member (family, size, sha256);
"""


@contextmanager
def locked_folder(path: Path, live: bool) -> Iterator[OpenFolder | None]:
    """Opens the folder and locks it against other exports. A dry run yields None if the folder does not exist."""
    if path.exists() and not path.is_dir():
        raise InvalidArgument(f"{path} is a file, not a folder. Name another.")
    if live:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        yield None
        return
    with open_folder(path) as root, ExitStack() as lock:
        try:
            lock.enter_context(locked(path, wait=False))
        except BlockingIOError:
            raise Unavailable(f"Another export into {path} is running. Try again when it has ended.") from None
        yield root


class ExportFolder:
    def __init__(
        self, root: OpenFolder | None, scratch: sqlite3.Connection, reserved: Collection[str], live: bool
    ) -> None:
        self._root = root
        self._db = scratch
        self._live = live
        scratch.executescript(_TABLES)
        for name in reserved:
            self._record_name(PurePosixPath(name))
        self._reserved = reserved

    def put(
        self, file: Attachment, wanted: PurePosixPath, source: Callable[[], AbstractContextManager[IO[bytes]]]
    ) -> tuple[PurePosixPath, bool]:
        """Returns the file's path, and False if an identical file was already there."""
        with ExitStack() as opened:
            parent, folder = PurePosixPath(), self._root
            self._scan_folder(parent, folder)
            for step in wanted.parent.parts:
                part = self._existing_name(parent / step) or step
                if str(parent / part).casefold() in self._reserved:
                    part = self._existing_name(parent / f"_{step}") or f"_{step}"
                parent /= part
                folder = self._open_subfolder(opened, folder, parent)
                self._record_name(parent)
                self._scan_folder(parent, folder)
            family = _casefolded(str(parent / wanted.name))
            self._scan_family(parent / wanted.name, family, folder)
            if duplicate := self._find_duplicate(file, family, folder):
                return parent / duplicate, False
            free = self._free_names(parent / wanted.name, family)
            if self._live and folder is not None:
                with source() as content:
                    name = save_new_file(file, content, folder, free, _STAGED_PREFIX)
                folder.flush()  # otherwise a power cut could keep the index row but lose the file
            else:
                name = next(free)
            self._record_name(parent / name)
            self._db.execute("INSERT INTO member VALUES (?, ?, ?, ?)", [family, file.size, file.sha256, name])
            return parent / name, True

    def _open_subfolder(self, opened: ExitStack, parent: OpenFolder | None, path: PurePosixPath) -> OpenFolder | None:
        if parent is None:
            return None
        if self._live:
            parent.make_subfolder(path.name)
        try:
            return opened.enter_context(parent.subfolder(path.name))
        except NotADirectoryError:
            raise InvalidArgument(f"{path} is a file or a symbolic link, not a folder. Move it away.") from None
        except FileNotFoundError:
            if self._live:
                raise
            return None

    def _scan_folder(self, parent: PurePosixPath, folder: OpenFolder | None) -> None:
        """Records the names in a folder on the first visit, and deletes the temporary files of a killed export."""
        if folder is None or self._db.execute("SELECT 1 FROM listed WHERE folder = ?", [bytes(parent)]).fetchone():
            return
        for name in folder.names():
            if self._live and name.startswith(_STAGED_PREFIX) and name.endswith(".part"):
                folder.remove(name)
            else:
                self._record_name(parent / name)
        self._db.execute("INSERT INTO listed VALUES (?)", [bytes(parent)])

    def _record_name(self, path: PurePosixPath) -> None:
        row = [bytes(path.parent), _casefolded(path.name), os.fsencode(path.name)]
        self._db.execute("INSERT OR IGNORE INTO entry VALUES (?, ?, ?)", row)

    def _existing_name(self, path: PurePosixPath) -> str | None:
        key = [bytes(path.parent), _casefolded(path.name)]
        row = self._db.execute("SELECT name FROM entry WHERE folder = ? AND folded = ?", key).fetchone()
        return os.fsdecode(row[0]) if row else None

    def _scan_family(self, wanted: PurePosixPath, family: bytes, folder: OpenFolder | None) -> None:
        """Records the existing files of a family on first use. Their numbers may have gaps."""
        if not self._db.execute("INSERT OR IGNORE INTO family VALUES (?, 0)", [family]).rowcount:
            return
        stem = _casefolded(wanted.stem)
        in_family = re.compile(re.escape(stem) + rb"(?: \(\d+\))?" + re.escape(_casefolded(wanted.suffix)))
        near = "SELECT folded, name FROM entry WHERE folder = ? AND folded BETWEEN ? AND ?"
        for folded, raw in self._db.execute(near, [bytes(wanted.parent), stem, stem + b"/"]):
            if in_family.fullmatch(folded) and str(wanted.with_name(name := os.fsdecode(raw))) not in self._reserved:
                self._db.execute("INSERT INTO member VALUES (?, ?, NULL, ?)", [family, _file_size(name, folder), name])

    def _free_names(self, wanted: PurePosixPath, family: bytes) -> Iterator[str]:
        """Continues after the numbers that were already tried for this family."""
        [tried] = self._db.execute("SELECT tried FROM family WHERE family = ?", [family]).fetchone()
        for name in numbered_names(wanted.name, skip=tried):
            if not self._existing_name(wanted.with_name(name)):
                yield name
            self._db.execute("UPDATE family SET tried = tried + 1 WHERE family = ?", [family])

    def _find_duplicate(self, file: Attachment, family: bytes, folder: OpenFolder | None) -> str | None:
        """Finds a file of the family with the same bytes. Only files of equal size are hashed, and each only once."""
        chosen = "SELECT rowid, name FROM member WHERE family = ? AND size = ? AND sha256 IS ?"
        while not (duplicate := self._db.execute(chosen, [family, file.size, file.sha256]).fetchone()):
            if not (unread := self._db.execute(chosen, [family, file.size, None]).fetchone()):
                return None
            self._db.execute("UPDATE member SET sha256 = ? WHERE rowid = ?", [_hash_file(unread[1], folder), unread[0]])
        return str(duplicate[1])


def _casefolded(name: str) -> bytes:
    return os.fsencode(unicodedata.normalize("NFC", name).casefold())


def _file_size(name: str, folder: OpenFolder | None) -> int | None:
    if folder is not None:
        with suppress(FileNotFoundError):
            status = folder.status(name)
            return status.st_size if stat.S_ISREG(status.st_mode) else None
    return None


def _hash_file(name: str, folder: OpenFolder | None) -> str:
    if folder is None or _file_size(name, folder) is None:
        return ""
    with os.fdopen(folder.open_file(name, os.O_RDONLY), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
