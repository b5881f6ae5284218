"""The calls to Windows for files and folders that Python's standard library lacks."""

import ctypes
import errno
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path

assert sys.platform == "win32"

_FILE_TRAVERSE, _GENERIC_WRITE = 0x20, 0x4000_0000
_SHARE_READ_AND_WRITE, _SHARE_ALL = 3, 7
_OPEN_EXISTING = 3
_BACKUP_SEMANTICS, _OPEN_REPARSE_POINT = 0x0200_0000, 0x0020_0000  # the first is needed to open a folder
_ERROR_ACCESS_DENIED, _ERROR_ALREADY_EXISTS = 5, 183
_LOCK_POLL_SECONDS = 0.005

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
_kernel32.CreateEventW.argtypes = [LPVOID, BOOL, BOOL, LPCWSTR]
_kernel32.CreateFileW.restype = _kernel32.CreateEventW.restype = HANDLE
_kernel32.CloseHandle.argtypes = _kernel32.FlushFileBuffers.argtypes = [HANDLE]


def long_path(path: Path) -> Path:
    """Returns the form of a path that may have more than 260 characters."""
    real = os.path.realpath(path)
    if real.startswith("\\\\?\\"):
        return Path(real)
    return Path("\\\\?\\UNC" + real[1:] if real.startswith("\\\\") else "\\\\?\\" + real)


@contextmanager
def held_in_place(folder: Path) -> Iterator[None]:
    """Nobody can rename or delete the folder until the block ends. A link is held itself, and is not followed."""
    with _opened(folder, _FILE_TRAVERSE, _SHARE_READ_AND_WRITE, _OPEN_REPARSE_POINT):
        yield


def flush_folder(folder: Path) -> None:
    """Does nothing where a folder cannot be flushed, as on some network drives."""
    with suppress(PermissionError), _opened(folder, _GENERIC_WRITE, _SHARE_ALL) as handle:
        _kernel32.FlushFileBuffers(handle)


@contextmanager
def locked(folder: Path, wait: bool) -> Iterator[None]:
    """Windows cannot lock a folder, so the lock is an event object that is named after it.

    Whoever creates the object holds the lock. Windows deletes the object with its last handle, also after a crash.
    """
    folder.stat()  # raises if the folder is missing
    name = "Global\\postroom-" + hashlib.sha256(os.fsencode(os.path.normcase(long_path(folder)))).hexdigest()
    while not (handle := _create_event(name)):
        if not wait:
            raise BlockingIOError(errno.EAGAIN, "The folder is locked", str(folder))
        time.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        _kernel32.CloseHandle(handle)


def _create_event(name: str) -> int | None:
    """Returns None if the event exists. Access is denied to the event of another user."""
    ctypes.set_last_error(0)
    handle: int | None = _kernel32.CreateEventW(None, True, False, name)
    error = ctypes.get_last_error()
    if handle and error == _ERROR_ALREADY_EXISTS:
        _kernel32.CloseHandle(handle)
        return None
    if not handle and error != _ERROR_ACCESS_DENIED:
        raise ctypes.WinError(error)
    return handle


@contextmanager
def _opened(path: Path, access: int, sharing: int, flags: int = 0) -> Iterator[int]:
    handle = _kernel32.CreateFileW(str(path), access, sharing, None, _OPEN_EXISTING, flags | _BACKUP_SEMANTICS, None)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        yield handle
    finally:
        _kernel32.CloseHandle(handle)
