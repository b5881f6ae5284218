"""The spool: temporary folders for messages and files that are being processed."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.errors import Unavailable
from pipeline.operating_system.files import locked, retry_while_in_use

ABANDONED_AFTER_SECONDS = 24 * 60 * 60
_LOCKED_PREFIX = "locked-"  # the name prefix of a folder that is locked while its process uses it


class Spool:
    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An `OSError` in the block, such as a full disk, raises `Unavailable`, so that the job waits and retries."""
        try:
            self._root.mkdir(exist_ok=True)
            with ExitStack() as stack:
                with locked(self._root, shared=True):  # blocks `clear_abandoned` until the new folder is locked
                    made = tempfile.TemporaryDirectory(
                        prefix=_LOCKED_PREFIX, dir=self._root, ignore_cleanup_errors=True
                    )
                    folder = Path(stack.enter_context(made))
                    stack.enter_context(locked(folder))
                yield folder
        except OSError as error:
            raise Unavailable(f"Working in {self._root} failed: {error}.") from error

    def clear_abandoned(self) -> list[Path]:
        """Removes what killed processes left behind. Returns the folders that the system refused to remove."""
        refused: list[Path] = []
        if not self._root.is_dir():
            return refused
        with locked(self._root):
            folders = self._folders()
        for folder in folders:
            with suppress(OSError), locked(folder, wait=False):
                # Locking fails on a folder in use. An older release, which may still be running, takes no lock.
                if (
                    folder.name.startswith(_LOCKED_PREFIX)
                    or folder.stat().st_mtime < time.time() - ABANDONED_AFTER_SECONDS
                ):
                    shutil.rmtree(folder, ignore_errors=True)
                    try:
                        retry_while_in_use(shutil.rmtree, folder)  # raises FileNotFoundError if it is gone
                    except PermissionError:
                        refused.append(folder)
        return refused

    def is_empty(self) -> bool:
        return not self._folders()

    def _folders(self) -> list[Path]:
        return [each for each in self._root.glob("*") if each.is_dir()]
