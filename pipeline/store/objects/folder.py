"""A bucket in a local folder."""

import filecmp
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from pipeline import progress
from pipeline.errors import Unavailable
from pipeline.operating_system import files
from pipeline.operating_system.files import link_or_copy, locked, retry_while_in_use
from pipeline.store.objects.bucket import missing_object_error


class FolderBucket:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._staging = root / ".staging"

    def put(self, objects: Mapping[str, bytes | Path], *, durable: bool = True) -> None:
        targets = [self._root / object_key for object_key in objects]
        with self._map_errors():
            changed = _make_folders({self._staging, *(target.parent for target in targets)})
            with self._own_staging() as own:
                staged = {target: own / str(number) for number, target in enumerate(targets)}
                for content, temporary in zip(objects.values(), staged.values(), strict=True):
                    _stage(content, temporary)
                # All writes start before the first fsync, so that one journal commit covers them.
                for temporary in staged.values() if durable else ():
                    files.start_flush(temporary)
                self._flush_batch(staged.values() if durable else ())
                for target, temporary in staged.items():
                    retry_while_in_use(_replace, temporary, target)
            self._flush_batch(changed | {target.parent for target in targets if durable})

    def has(self, object_key: str) -> bool:
        with self._map_errors():
            return (self._root / object_key).is_file()

    def keys(self, prefix: str) -> Iterator[str]:
        with self._map_errors():
            children = sorted(self._root.joinpath(prefix).iterdir()) if self._root.joinpath(prefix).is_dir() else []
        for child in children:
            if child.is_dir():
                yield from self.keys(f"{prefix}{child.name}/")
            else:
                yield prefix + child.name

    def delete(self, object_keys: Iterable[str]) -> None:
        with self._map_errors():
            self._clear_abandoned()
            present = [self._root / object_key for object_key in object_keys if self.has(object_key)]
            for path in present:
                retry_while_in_use(path.unlink, missing_ok=True)
            self._flush_batch({path.parent for path in present})

    def open(self, object_key: str) -> IO[bytes]:
        with self._map_errors():
            return retry_while_in_use(self.path(object_key).open, "rb")

    def as_file(self, object_key: str, spool: Path) -> Path:
        return self.path(object_key)

    def path(self, object_key: str) -> Path:
        if not self.has(object_key):
            with self._map_errors():
                self._staging.stat()  # fails if the whole store is missing, as on an unmounted disk
            raise missing_object_error(object_key)
        return self._root / object_key

    def _flush_batch(self, paths: Collection[Path]) -> None:
        for path in paths:
            flush(path)
        if paths:
            files.flush_drive(self._root)

    @contextmanager
    def _own_staging(self) -> Iterator[Path]:
        """Yields a staging folder that is locked until the block ends or the process dies."""
        own = self._staging / secrets.token_hex(12)
        own.mkdir()
        try:
            with locked(own):
                yield own
        finally:
            shutil.rmtree(own, ignore_errors=True)

    def _clear_abandoned(self) -> None:
        """Deletes the staging folders of killed writers, which may hold a copy of an object being deleted."""
        for folder in filter(Path.is_dir, self._staging.iterdir() if self._staging.is_dir() else ()):
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, wait=False):
                if any(folder.iterdir()):  # an empty folder may be new, and not yet locked by its writer
                    retry_while_in_use(shutil.rmtree, folder)

    @contextmanager
    def _map_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"The store at {self._root} cannot be used: {error}.") from error
        progress.report()


def flush(path: Path) -> None:
    files.flush(path)
    progress.report()


def _replace(temporary: Path, target: Path) -> None:
    """Windows cannot replace a file that is being read, and need not if the bytes are the same."""
    try:
        temporary.replace(target)
    except PermissionError:
        if not (target.is_file() and filecmp.cmp(temporary, target, shallow=False)):
            raise


def _make_folders(folders: set[Path]) -> set[Path]:
    """Returns the folders that gained an entry."""
    changed = set()
    for folder in folders:
        if not folder.is_dir():
            changed |= _make_folders({folder.parent}) | {folder.parent}
            folder.mkdir(exist_ok=True)
    return changed


def _stage(content: bytes | Path, temporary: Path) -> None:
    if isinstance(content, bytes):
        temporary.write_bytes(content)
    else:
        link_or_copy(content, temporary)
