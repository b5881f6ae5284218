"""Sends the service's standard error to a file of limited size."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 5_000_000
CHECK_SECONDS = 5


def redirect_output(log_file: Path) -> None:
    """Standard output is discarded, because `serve` prints the secret sign-in link there, and nothing else.

    The descriptor is the file itself and not a pipe, so what a crashing process prints last is kept.
    """
    log = open(log_file, "ab", buffering=0, opener=_open_private)  # noqa: SIM115 - open until the process ends
    null = os.open(os.devnull, os.O_RDWR)
    for source, target in ((null, 0), (null, 1), (log.fileno(), 2)):
        os.dup2(source, target)
    # Under pythonw.exe, these streams start as None.
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)

    def keep_rotating() -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            _rotate(log_file, log.fileno())

    _rotate(log_file, log.fileno())  # a service that keeps failing at its start never reaches the thread's check
    threading.Thread(target=keep_rotating, name="log-rotation", daemon=True).start()


def _rotate(log_file: Path, descriptor: int) -> None:
    """Copies and truncates, because the worker writes to the same open file, and Windows cannot rename one."""
    if os.fstat(descriptor).st_size <= MAX_BYTES:
        return
    # If the disk is full, the copy fails and the log is still emptied.
    with suppress(OSError), log_file.open("rb") as log, open(f"{log_file}.1", "wb", opener=_open_private) as older:
        log.seek(-MAX_BYTES, os.SEEK_END)
        older.write(log.read())
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)  # on Windows, child processes write at this position and do not append


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
