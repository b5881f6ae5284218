"""The files of a tantivy index, which several processes share.

`state.json` names the subfolder that holds the index, and is replaced after each commit. A rebuild uses a new
subfolder, so no process ever mixes the files of two indexes.
"""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import tantivy

from pipeline.errors import Unavailable
from pipeline.model import Json
from pipeline.operating_system.files import retry_while_in_use
from pipeline.search.engines.tantivy_index.schema import LAYOUT, SCHEMA

DAMAGE_MARKER = "damaged"  # a file in the subfolder that makes every process treat the index as missing

# Tantivy raises ValueError for every failure, so only the text shows the cause. Error 2 is a missing file, and on
# Windows error 3 is a missing folder. A writer whose thread met a full disk says only that it "was killed".
_NO_DAMAGE = re.compile(r"(?:os error|Os \{ code:) (?![23]\b)\d+|writer was killed")
_DAMAGE = re.compile(r"corrupt|deserializ|incompatible|does ?not ?exist|no such file|io ?error|footer|panic", re.I)


class Damaged(Unavailable):
    """The index is missing or unreadable, and has to be built again."""


@dataclass(frozen=True)
class Saved:
    path: Path  # the subfolder
    opstamp: int  # tantivy's number for the commit that the state describes
    state: Json


class IndexFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state_file = path / "state.json"

    def load(self) -> Saved | None:
        try:
            saved = json.loads(retry_while_in_use(self._state_file.read_bytes))
            if saved["layout"] != LAYOUT:
                return None
            return Saved(self.path / saved["folder"], int(saved["opstamp"]), dict(saved["state"]))
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def save(self, saved: Saved) -> None:
        """A power cut can undo the rename. That leaves an older state, whose later changes are applied again."""
        draft = self._state_file.with_suffix(".new")
        with draft.open("w", encoding="utf-8") as file:
            json.dump(
                {"layout": LAYOUT, "folder": saved.path.name, "opstamp": saved.opstamp, "state": saved.state}, file
            )
            file.flush()
            os.fsync(file.fileno())
        retry_while_in_use(draft.replace, self._state_file)

    def create_index(self) -> Path:
        path = self.path / f"index-{secrets.token_hex(8)}"
        path.mkdir(mode=0o700)
        tantivy.Index(SCHEMA, str(path))
        return path

    def remove_indexes(self, keep: Path | None = None) -> None:
        """A subfolder is renamed first, so that no reader creates a lock file in it while it is emptied."""
        if keep is None:
            retry_while_in_use(self._state_file.unlink, missing_ok=True)
        for path in set(self.path.glob("index-*")) - {keep}:
            removed = retry_while_in_use(path.rename, path.with_suffix(".removed"))
            retry_while_in_use(shutil.rmtree, removed)

    @contextmanager
    def translating_errors(self, index_path: Path | None = None) -> Iterator[None]:
        """Raises `Unavailable` for a failure of tantivy or the disk. If it shows damage, marks the index as damaged."""
        try:
            yield
        except BaseException as error:
            panic = type(error).__name__ == "PanicException"  # it cannot be imported, and is no `Exception`
            if not panic and not isinstance(error, OSError | ValueError):
                raise
            cause = " ".join(str(error).split())
            if isinstance(error, OSError):
                damaged = isinstance(error, FileNotFoundError)
            else:
                damaged = bool(panic or _DAMAGE.search(cause)) and not _NO_DAMAGE.search(cause)
            if not damaged:
                raise Unavailable(f"The search index in {self.path} cannot be used: {cause:.300}") from error
            if index_path:
                with suppress(OSError):
                    (index_path / DAMAGE_MARKER).touch()
            raise Damaged(
                f"The search index in {self.path} is damaged, and will be built again: {cause:.300}"
            ) from error
