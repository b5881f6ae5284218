"""Writes the file for `postroom get`. The operator may choose any path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pipeline.actions.atomic_save import numbered_names, save_new_file, staged_copy
from pipeline.errors import InvalidArgument, Unavailable
from pipeline.library.document.verified_copy import copy_verified
from pipeline.model import Attachment
from pipeline.operating_system.open_folder import OpenFolder, open_folder


def save_as(found: Attachment, source: IO[bytes], path: Path) -> None:
    """Saves the attachment at `path`, replacing any existing file."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        with path.open("wb") as target:
            copy_verified(found, source, target)
        return
    path = path.resolve()
    with _open_target_folder(path.parent) as folder, staged_copy(found, source, folder) as name:
        folder.replace(name, path.name)


def save_into(found: Attachment, source: IO[bytes], folder: Path) -> Path:
    """Saves under the attachment's filename, or as "name (2).pdf" if that name is taken."""
    with _open_target_folder(folder) as opened:
        return folder / save_new_file(found, source, opened, numbered_names(found.filename))


@contextmanager
def _open_target_folder(folder: Path) -> Iterator[OpenFolder]:
    if not folder.is_dir():
        raise InvalidArgument(f"There is no folder {folder}. Create it, or name another with -o.")
    try:
        with open_folder(folder) as opened:
            yield opened
    except OSError as error:
        raise Unavailable(f"Could not save in {folder.resolve()}: {error.strerror or error}.") from error
