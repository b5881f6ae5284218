"""Saves an attachment to a path that the caller chooses inside the download folder."""

import os
import stat
import unicodedata
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from pipeline.actions.atomic_save import MAX_NAME_BYTES, numbered_names, save_new_file
from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import InvalidArgument, Unavailable
from pipeline.library import Library
from pipeline.model import Attachment, Caller, Scope
from pipeline.operating_system.open_folder import OpenFolder, check_name, open_folder

MAX_DEPTH = 16
MAX_PATH_CHARS = 1_024


class Downloads:
    def __init__(self, library: Library, guard: Guard, folder: Path) -> None:
        self._library = library
        self._guard = guard
        self._folder = folder.absolute()

    def save(self, caller: Caller, id: str, save_to: str) -> Path:
        """`save_to` is a new file, or a folder in which the file keeps its own name. Missing folders are created."""
        write = WriteRequest("save", id, Scope.READ, {"save_to": ascii(save_to[:MAX_PATH_CHARS])[1:-1]})
        with self._guard.authorize(caller, write) as permit:
            attachment = self._library.attachment(caller, id)
            save_to = save_to.replace(os.sep, "/")
            parts = self._parse_path(save_to)
            with self._library.open(caller, id) as source:
                path = self._write(attachment, source, parts, _names_a_folder(save_to, attachment))
            permit.result.update(path=str(path), sha256=attachment.sha256)
        return path

    def _parse_path(self, save_to: str) -> tuple[str, ...]:
        """Validates only the text of the path. Symbolic links are detected later, when each folder is opened."""
        if any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c == "\\" for c in save_to):
            raise InvalidArgument("save_to holds a control character or a backslash. Separate folders with /.")
        path = Path(os.path.expanduser(save_to.strip()))  # noqa: PTH111 - Path's own raises on "~$draft.docx"
        for root in (self._folder, self._folder.resolve()):
            if path.is_relative_to(root):
                path = path.relative_to(root)
        if path.anchor or ".." in path.parts:
            raise InvalidArgument(
                f"save_to has to stay inside {self._folder}, without `..`. Give one such as invoices/."
            )
        # Hidden files configure other programs, and the download folder may be a home or project folder.
        if any(part.startswith(".") for part in path.parts):
            raise InvalidArgument("save_to cannot name a hidden file or folder. Leave out the leading dot.")
        longest = max((len(part.encode()) for part in path.parts), default=0)
        if len(save_to) > MAX_PATH_CHARS or len(path.parts) > MAX_DEPTH or longest > MAX_NAME_BYTES:
            raise InvalidArgument(
                f"save_to may have {MAX_PATH_CHARS:,} characters, in {MAX_DEPTH} names of up to {MAX_NAME_BYTES} bytes."
            )
        for part in path.parts:
            try:
                check_name(part)
            except OSError as error:
                raise InvalidArgument(f"save_to cannot hold {part!r}. {error.strerror}.") from None
        return path.parts

    def _write(self, attachment: Attachment, source: IO[bytes], parts: tuple[str, ...], is_folder: bool) -> Path:
        path = self._folder
        try:
            with ExitStack() as opened:
                with suppress(FileExistsError):
                    path.mkdir(mode=0o700, parents=True)
                folder = opened.enter_context(open_folder(path))
                for depth, part in enumerate(parts, 1):
                    path /= part
                    if depth == len(parts) and not is_folder and not _is_folder(part, folder):
                        save_new_file(attachment, source, folder, [part])
                        return path
                    folder = _open_subfolder(opened, folder, path)
                return path / save_new_file(attachment, source, folder, numbered_names(attachment.filename))
        except FileExistsError:
            raise InvalidArgument(f"{path} exists, and nothing is overwritten. Give another name.") from None
        except OSError as error:
            raise Unavailable(f"Could not save at {path}: {error.strerror or error}.") from error


def _names_a_folder(save_to: str, attachment: Attachment) -> bool:
    """A caller who saves a.pdf to "invoices" or "2026.03" means a folder, not a PDF without its extension."""
    extension = Path(save_to.strip()).suffix
    lacks_extension = not any(map(str.isalpha, extension)) and extension != Path(attachment.filename).suffix
    return save_to.rstrip().endswith(("/", "/.")) or lacks_extension


def _is_folder(name: str, parent: OpenFolder) -> bool:
    try:
        return stat.S_ISDIR(parent.status(name).st_mode)
    except FileNotFoundError:
        return False


def _open_subfolder(opened: ExitStack, parent: OpenFolder, path: Path) -> OpenFolder:
    parent.make_subfolder(path.name)
    try:
        return opened.enter_context(parent.subfolder(path.name))
    except NotADirectoryError:
        raise InvalidArgument(f"{path} is a file or a symbolic link, not a folder. Give another.") from None
