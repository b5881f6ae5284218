"""What the archive formats share for reading: errors, trying passwords, and a reader for decompressed data."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipeline.model import Status

AFTER_BOMB = "This file is compressed together with files that are over the limit. Download the archive to open it."


class TooLarge(Exception):
    """Reading further would exceed a limit."""


class Refused(Exception):
    """An archive or a member cannot be read. Without a reason, the usual one for the status applies."""

    def __init__(self, status: Status, reason: str | None = None) -> None:
        self.status, self.reason = status, reason


def open_with_passwords(
    open_archive: Callable[[str | None], Any],
    passwords: Sequence[str],
    errors: tuple[type[Exception], ...],
    status_of: Callable[[Exception], Status],
) -> tuple[Any, str | None]:
    """Returns the archive, and the password that decrypted its file names if they were encrypted."""
    for password in (None, *passwords):
        try:
            return open_archive(password), password
        except errors as error:
            if (status := status_of(error)) != Status.LOCKED and password is None:
                raise Refused(status) from None
    raise Refused(Status.LOCKED)


class ChunkReader:
    """A file that can only be read forwards. It holds one chunk at a time."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.limit = math.inf  # a read that would pass this position raises TooLarge
        self._chunks, self._rest, self._position = chunks, memoryview(b""), 0

    def read(self, size: int) -> bytes:
        if self._position + size > self.limit:
            raise TooLarge
        return b"".join(self._take(size))

    def seek(self, position: int) -> None:
        for _ in self._take(position - self._position):
            pass

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def _take(self, size: int) -> Iterator[memoryview]:
        if size < 0:
            raise ValueError("The position has been passed.")
        while size:
            if not self._rest:
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:size], self._rest[size:]
            self._position, size = self._position + len(piece), size - len(piece)
            yield piece
