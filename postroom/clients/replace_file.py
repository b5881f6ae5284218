"""Replaces the content of another program's file atomically, after a backup."""

import os
import secrets
import stat
from itertools import count
from pathlib import Path

from pipeline.errors import Forbidden, Unavailable
from pipeline.operating_system.files import flush_drive, retry_while_in_use
from pipeline.operating_system.ownership import copy_ownership


def read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def replace_file(path: Path, old: bytes | None, new: bytes) -> Path | None:
    """Returns the backup, or None for a new file. `old` is what the caller read. A symbolic link stays a link."""
    target = path.resolve()
    if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & stat.S_IWUSR):
        raise Forbidden(f"{path} is read-only, so it was not changed. Without --write, setup prints what to add.")
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".postroom-{secrets.token_hex(8)}.part")
    backup = None

    def replace_if_unchanged() -> None:
        if read_if_present(target) != old:
            raise Unavailable(f"Another program has just changed {path}. Close the client and try again.")
        staged.replace(target)

    try:
        _create_private_file(staged, new)
        if old is not None:
            copy_ownership(target, staged)
            backup = _back_up(path, old)
        flush_drive(staged)
        retry_while_in_use(replace_if_unchanged)
    finally:
        staged.unlink(missing_ok=True)
    return backup


def _back_up(path: Path, content: bytes) -> Path:
    numbers = count(1)
    while True:
        backup = path.with_name(f"{path.name}.postroom-backup-{next(numbers)}")
        try:
            _create_private_file(backup, content)
        except FileExistsError:
            continue
        return backup


def _create_private_file(path: Path, content: bytes) -> None:
    """Only the owner may read it, because a client's file can hold the keys of other servers."""
    file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        with file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        path.unlink()
        raise
