"""Saves an attachment into a folder atomically: the file is either complete and verified, or absent."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from pipeline.library.document.verified_copy import copy_verified
from pipeline.model import Attachment
from pipeline.operating_system.open_folder import OpenFolder

MAX_NAME_BYTES = 255  # the limit of common file systems
STAGED_PREFIX = ".postroom-"


@contextmanager
def staged_copy(
    attachment: Attachment, source: IO[bytes], folder: OpenFolder, prefix: str = STAGED_PREFIX
) -> Iterator[str]:
    """Yields the name of a hidden, complete copy, which is deleted afterwards unless it was renamed."""
    name = f"{prefix}{secrets.token_hex(8)}.part"
    descriptor = folder.open_file(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    try:
        with os.fdopen(descriptor, "wb") as target:
            copy_verified(attachment, source, target)
            target.flush()
            os.fsync(descriptor)
        yield name
    finally:
        with suppress(FileNotFoundError):
            folder.remove(name)


def save_new_file(
    attachment: Attachment, source: IO[bytes], folder: OpenFolder, names: Iterable[str], prefix: str = STAGED_PREFIX
) -> str:
    """Saves under the first free name in `names` and returns it. Raises FileExistsError if all are taken."""
    with staged_copy(attachment, source, folder, prefix) as staged_name:
        for name in names:
            with suppress(FileExistsError):
                folder.publish(staged_name, name)
                return name
    raise FileExistsError


def numbered_names(name: str, skip: int = 0) -> Iterator[str]:
    """Yields the name, then "name (2).pdf" and so on, leaving out the first `skip` names."""
    if not skip:
        yield name
    wanted = Path(name)
    for number in count(max(2, skip + 1)):
        ending = f" ({number}){wanted.suffix}"
        yield wanted.stem.encode()[: MAX_NAME_BYTES - len(ending.encode())].decode(errors="ignore") + ending
