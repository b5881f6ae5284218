"""Keeps copies of a remote store's blobs for a few minutes, so that each page's picture does not fetch the file again.

The processes of one home folder share the copies. An erasure deletes those on its own machine before it returns. On
another machine nothing asks for an erased file any more, so its copy expires.
"""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from pipeline.errors import Unavailable
from pipeline.model import MB
from pipeline.operating_system.files import flush, flush_drive, link_or_copy, locked, retry_while_in_use
from pipeline.store.objects.bucket import Bucket

log = logging.getLogger(__name__)

MAX_BYTES = 2048 * MB
IDLE_SECONDS = 5 * 60  # a copy expires this long after its last use, which is its modification time
CHECK_SECONDS = 15


class BlobCache:
    def __init__(self, bucket: Bucket, folder: Path) -> None:
        self._bucket = bucket
        self._folder = folder
        self._fetching: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._fetching_lock = threading.Lock()
        self._was_filled = False

    def as_file(self, object_key: str, spool: Path) -> Path:
        """Like `Bucket.as_file`. The result is in `spool`, so it stays valid if the copy is removed meanwhile."""
        copy = self._path(object_key)
        with self._fetching_lock:
            one_fetch = self._fetching.setdefault(object_key, threading.Lock())
        with one_fetch:
            with suppress(FileNotFoundError):
                retry_while_in_use(os.utime, copy)
                retry_while_in_use(link_or_copy, copy, spool / copy.name)
                return spool / copy.name
            file = self._bucket.as_file(object_key, spool)
            if file.stat().st_size <= MAX_BYTES:
                self._keep(object_key, file)
            return file

    def remove(self, object_keys: Iterable[str]) -> None:
        """Call it after the objects were deleted from the bucket."""
        try:
            for object_key in object_keys:
                _delete(self._path(object_key))
        except OSError as error:
            raise Unavailable(f"A copy in {self._folder} cannot be deleted: {error}.") from error

    @contextmanager
    def expiring(self) -> Iterator[None]:
        """Removes expired copies, also those of killed processes. At the end, removes all if this process made any."""
        ended = threading.Event()

        def check_until_ended() -> None:
            while not ended.wait(CHECK_SECONDS):
                self._expire(MAX_BYTES)

        threading.Thread(target=check_until_ended, name="blob-cache", daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self._expire(0 if self._was_filled else MAX_BYTES)

    def _keep(self, object_key: str, file: Path) -> None:
        staged = file.with_suffix(".copy")
        link_or_copy(file, staged)
        flush(staged)  # or a power cut could leave a damaged copy
        flush_drive(staged)
        self._was_filled = True
        self._folder.mkdir(exist_ok=True)
        with locked(self._folder):
            self._trim(MAX_BYTES - staged.stat().st_size)
            retry_while_in_use(staged.replace, self._path(object_key))
        # An erasure during the fetch found no copy to remove. One after this check finds it.
        is_stored = False
        try:
            is_stored = self._bucket.has(object_key)
        finally:
            if not is_stored:
                self.remove([object_key])

    def _expire(self, max_bytes: int) -> None:
        try:
            self._trim(max_bytes)
        except OSError as error:
            log.warning("Old copies in %s cannot be deleted: %s.", self._folder, error)

    def _trim(self, max_bytes: int) -> None:
        """Keeps the most recently used copies that fit and have not expired."""
        copies = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                copies.append((status.st_mtime, status.st_size, path))
        for used_at, size, path in sorted(copies, reverse=True):
            max_bytes -= size
            if max_bytes < 0 or used_at < time.time() - IDLE_SECONDS:
                _delete(path)

    def _path(self, object_key: str) -> Path:
        return self._folder / Path(object_key).name


def _delete(copy: Path) -> None:
    retry_while_in_use(copy.unlink, missing_ok=True)
