"""A file lock that tells the processes of one home folder whether `serve` or `mcp` is running, and at which URL."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


class ProcessLock:
    """`url` returns the saved URL only while the lock is held, so a killed process leaves no stale URL."""

    def __init__(self, home: Path, role: str) -> None:
        self._lock_file = home / f"{role}.lock"
        self._held = ExitStack()
        self._url_file = home / f"{role}.url"
        # Serializes `url` and `claim`. `url` briefly takes the lock to test it, which could make a `claim` fail.
        # It could also read the previous holder's URL.
        self._mutex_file = home / f"{role}.turn"

    def claim(self, choose_url: Callable[[str], str]) -> bool:
        """Takes the lock if it is free. `choose_url` receives the previous holder's URL and returns the new one."""
        from filelock import FileLock

        with FileLock(self._mutex_file):
            if self._is_taken():
                return False
            self._url_file.write_text(choose_url(self.last_url()))
            self._held.enter_context(FileLock(self._lock_file, timeout=0, thread_local=False))
            return True

    def release(self) -> None:
        self._held.close()

    @contextmanager
    def announcing(self, url: str) -> Iterator[None]:
        """Holds the lock and publishes `url`. If another process holds the lock, its URL stays published."""
        self.claim(lambda _: url)
        try:
            yield
        finally:
            self.release()

    def url(self) -> str | None:
        from filelock import FileLock

        with FileLock(self._mutex_file):
            return (self._is_taken() and self.last_url()) or None

    def _is_taken(self) -> bool:
        from filelock import FileLock, Timeout

        try:
            with FileLock(self._lock_file, timeout=0):
                return False
        except Timeout:
            return True

    def last_url(self) -> str:
        """The URL of the latest holder, which may have ended. It is empty if there has been none."""
        return self._url_file.read_text(errors="replace") if self._url_file.exists() else ""
