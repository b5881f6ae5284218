"""Opens one commit of a tantivy index, and checks that its files are whole.

Checksums are not verified, so bytes that changed inside a file are noticed only if they make a query fail.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tantivy
from filelock import FileLock, Timeout

from pipeline.errors import Unavailable
from pipeline.operating_system.files import OPEN_FILES_CAN_BE_DELETED, retry_while_in_use
from pipeline.search.engines.tantivy_index.queries import Translator

OPEN_ATTEMPTS = 50

_SEGMENT_FILE = re.compile(r"([0-9a-f]{32})\.")
_FOOTER_END = (1337).to_bytes(4, "little")  # tantivy ends every file of a segment with this number


@dataclass(frozen=True)
class Segment:
    name: str  # the start of its files' names
    documents: int  # including the deleted ones
    has_deletions: bool
    stored_bytes: int


@dataclass(frozen=True)
class Snapshot:
    path: Path
    meta: bytes  # tantivy's `meta.json`, which changes with every commit and merge
    opstamp: int
    segments: list[Segment]  # in the order in which the searcher numbers them
    file_sizes: dict[Path, int]
    searcher: tantivy.Searcher
    translator: Translator

    def is_latest(self) -> bool:
        return _read_meta(self.path) == self.meta

    def is_intact(self) -> bool:
        """The files are mapped into memory, so reading one that has been cut short would end the process."""
        try:
            return all(path.stat().st_size == size for path, size in self.file_sizes.items())
        except FileNotFoundError:
            return False

    def remove_unused_files(self) -> None:
        """Tantivy removes only the files that it has on its list, and ignores a failure. No writer may be open."""
        used = {segment.name for segment in self.segments}
        for path in self.path.iterdir():
            if (name := _SEGMENT_FILE.match(path.name)) and name[1] not in used:
                retry_while_in_use(path.unlink, missing_ok=True)


def open_snapshot(path: Path) -> Snapshot:
    """Tries again if a commit happens meanwhile, since it can remove the files that are being opened."""
    for _ in range(OPEN_ATTEMPTS):
        meta = _read_meta(path)
        try:
            snapshot = _open(path, meta)
        except (ValueError, FileNotFoundError):
            if _read_meta(path) == meta:
                raise
        else:
            if snapshot.is_latest():
                return snapshot
    raise Unavailable("The search index changes faster than it can be opened. Try again.")


def open_index(path: Path) -> tantivy.Index:
    """The result reloads itself in a thread, so keep only its searcher or writer.

    Tantivy waits without limit for a lock that stops the removal of files while they are opened. A frozen process could
    hold that lock, and `open_snapshot` does not need it, so a lock that is held is replaced, except on Windows.
    """
    lock = path / ".tantivy-meta.lock"
    try:
        if OPEN_FILES_CAN_BE_DELETED and lock.exists():
            with FileLock(lock, blocking=False):
                pass
    except Timeout:
        with suppress(OSError):
            lock.unlink()
    return tantivy.Index.open(str(path))


def _read_meta(path: Path) -> bytes:
    return retry_while_in_use((path / "meta.json").read_bytes)


def _open(path: Path, meta: bytes) -> Snapshot:
    searcher = open_index(path).searcher()
    described, segments = json.loads(meta), []
    sizes: dict[Path, int] = {}
    for segment in described["segments"]:
        name, deletions = segment["segment_id"].replace("-", ""), segment["deletes"]
        endings = ["idx", "pos", "term", "store", "fast", "fieldnorm"]
        endings += [f"{deletions['opstamp']}.del"] if deletions else []
        files = [path / f"{name}.{ending}" for ending in endings]
        sizes |= {file: file.stat().st_size for file in files}
        _check_footer(path / f"{name}.pos")
        segments.append(Segment(name, segment["max_doc"], bool(deletions), sizes[path / f"{name}.store"]))
    return Snapshot(path, meta, described["opstamp"], segments, sizes, searcher, Translator(searcher))


def _check_footer(path: Path) -> None:
    """Tantivy checks the other files itself, but treats an unreadable file of positions as an empty one."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - len(_FOOTER_END), 0))
        if file.read() != _FOOTER_END:
            raise ValueError(f"{path.name} is corrupt.")
