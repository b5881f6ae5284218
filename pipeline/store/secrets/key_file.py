"""The files that hold the generated secret key and the previous key."""

import os
import secrets
import tempfile
from pathlib import Path

from filelock import FileLock

from pipeline.errors import InvalidArgument
from pipeline.operating_system.files import flush, flush_drive, retry_while_in_use


class KeyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.previous = path.with_name(f"{path.name}.previous")
        self._lock = FileLock(path.with_suffix(".lock"))

    def ensure(self) -> None:
        with self._lock:
            if not self.path.exists():
                _write(self.path, secrets.token_urlsafe(32))
        self.keys()

    def keys(self) -> list[str]:
        """Returns the newest key first. The files are read each time, so that a running `serve` sees a rotation."""
        current = _read(self.path)
        if len(current) < 16:
            raise InvalidArgument(f"{self.path} holds no key. Restore it, or delete it and connect each mailbox again.")
        previous = _read(self.previous)
        return [current, previous] if len(previous) >= 16 and previous != current else [current]

    def rotate(self) -> None:
        """Does nothing while a previous key exists. The old key is flushed to disk before the new one is written."""
        with self._lock:
            current, *earlier = self.keys()
            if not earlier:
                _write(self.previous, current)
                _write(self.path, secrets.token_urlsafe(32))


def _read(path: Path) -> str:
    try:
        return retry_while_in_use(path.read_text, "utf-8", "replace").strip()
    except FileNotFoundError:
        return ""


def _write(path: Path, key: str) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)  # readable by its owner alone
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(key)
    flush(Path(temporary))
    retry_while_in_use(os.replace, temporary, path)
    flush(path.parent)
    flush_drive(path.parent)
