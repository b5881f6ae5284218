"""Flushes, locks, replaces and deletes files in the same way on Linux, macOS and Windows."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

if sys.platform == "win32":
    from pipeline.operating_system import windows_files
else:
    import fcntl

OPEN_FILES_CAN_BE_DELETED = sys.platform != "win32"
IN_USE_SECONDS = 5

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def retry_while_in_use(
    action: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """Calls `action`. On Windows it is repeated for up to `IN_USE_SECONDS` while it raises `PermissionError`.

    Windows refuses to replace or delete a file that any process has open, such as a virus scanner, and to open one that
    is being replaced.
    """
    deadline = time.monotonic() + IN_USE_SECONDS
    while True:
        try:
            return action(*args, **kwargs)
        except PermissionError:
            if OPEN_FILES_CAN_BE_DELETED or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


@contextmanager
def open_descriptor(path: Path | str, flags: int = os.O_RDONLY, dir_fd: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, dir_fd=dir_fd)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def start_flush(path: Path) -> None:
    """Asks Linux to start writing a file, without waiting. Several files then reach the disk together, not in turn."""
    if sys.platform == "linux":
        with suppress(OSError), open_descriptor(path) as descriptor:  # `flush` has to follow, and reports any failure
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def flush(path: Path) -> None:
    """Writes a file's bytes, or a folder's entries, to the disk. On macOS, `flush_drive` has to follow."""
    if sys.platform != "win32":
        with open_descriptor(path) as descriptor:
            os.fsync(descriptor)
    elif path.is_dir():
        windows_files.flush_folder(path)
    else:
        with retry_while_in_use(path.open, "r+b") as file:  # Windows flushes only a file that is open for writing
            os.fsync(file.fileno())


def flush_drive(path: Path) -> None:
    """Makes all that was flushed to the drive of `path` survive a power cut. It is slow, so call it once per batch.

    Only macOS needs this: its fsync leaves data in the drive's cache, which may write it late and in any order.
    """
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        with open_descriptor(path) as descriptor:
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as on a network drive
                    raise


@contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Locks a folder against other threads and processes, until the block ends or the process dies.

    Without `wait`, a folder that is locked raises `BlockingIOError`. On Windows a shared lock is exclusive too.
    """
    if sys.platform == "win32":
        with windows_files.locked(folder, wait):
            yield
    else:
        with open_descriptor(folder) as descriptor:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
            yield


def link_or_copy(source: Path, target: Path) -> None:
    """Always copies on Windows, where a file that is open under one name may not be deleted under another."""
    if OPEN_FILES_CAN_BE_DELETED:
        with suppress(OSError):  # another file system, or one without hard links
            target.hardlink_to(source)
            return
    shutil.copyfile(source, target)
