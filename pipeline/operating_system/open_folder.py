"""A folder of the user's, held open so that a change to its path cannot redirect what is written into it.

Linux and macOS address each file through the folder's descriptor. Windows addresses it by path, and keeps every open
folder from being renamed or deleted.
"""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.operating_system.files import flush, open_descriptor, retry_while_in_use

if sys.platform == "win32":
    from pipeline.operating_system import windows_files

    _FILE_FLAGS = os.O_BINARY
else:
    _FILE_FLAGS = os.O_NOFOLLOW
    # With O_PATH, on systems that have it, opening a folder needs no permission to list it.
    _FOLDER_FLAGS = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)

# A colon would name a hidden stream of another file, and Windows drops a trailing dot or space.
_INVALID_ON_WINDOWS = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)', re.IGNORECASE
)
_NAME_SURROGATE = 0x2000_0000  # is set in the reparse tag of a link or junction, but not of a folder in OneDrive


def check_name(name: str) -> None:
    """Raises `OSError` if this system cannot have a file or folder of that name."""
    if sys.platform == "win32" and _INVALID_ON_WINDOWS.search(name):
        rule = 'a name cannot hold < > : " | ? *, end in a dot or a space, or be that of a device such as CON or NUL'
        raise OSError(errno.EINVAL, f"On Windows {rule}")


@contextmanager
def open_folder(path: Path) -> Iterator["OpenFolder"]:
    """Follows links in `path`, since the user has chosen it."""
    if sys.platform == "win32":
        with windows_files.held_in_place(path := windows_files.long_path(path)):
            yield OpenFolder(path, None)
    else:
        with open_descriptor(path, _FOLDER_FLAGS) as descriptor:
            yield OpenFolder(Path(), descriptor)


@dataclass(frozen=True)
class OpenFolder:
    """Each method takes the name of an entry in the folder, and does not follow a link of that name."""

    _path: Path  # relative to the descriptor, if there is one
    _descriptor: int | None

    @contextmanager
    def subfolder(self, name: str) -> Iterator["OpenFolder"]:
        """Raises `NotADirectoryError` for a file, a symbolic link or a junction."""
        if sys.platform == "win32":
            with windows_files.held_in_place(path := self._path / name):
                status = path.lstat()
                is_link = status.st_reparse_tag & _NAME_SURROGATE
                # A short name such as GIT~1 would also lead to a folder that has another name, such as .git.
                if not stat.S_ISDIR(status.st_mode) or is_link or path.resolve() != path:
                    raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
                yield OpenFolder(path, None)
        else:
            try:
                descriptor = os.open(name, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=self._descriptor)
            except OSError as error:
                raise NotADirectoryError(*error.args) if error.errno == errno.ELOOP else error from None
            try:
                yield OpenFolder(Path(), descriptor)
            finally:
                os.close(descriptor)

    def make_subfolder(self, name: str) -> None:
        """Does nothing if the name is taken."""
        check_name(name)
        with suppress(FileExistsError):
            os.mkdir(self._path / name, dir_fd=self._descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.lstat(self._path / name, dir_fd=self._descriptor)

    def names(self) -> Iterator[str]:
        with self._readable() as folder, os.scandir(folder) as entries:
            yield from (entry.name for entry in entries)

    def open_file(self, name: str, flags: int) -> int:
        """Returns a descriptor for bytes."""
        if sys.platform == "win32" and (self._path / name).resolve() != self._path / name:
            raise OSError(errno.ELOOP, "It is a symbolic link")
        return os.open(self._path / name, flags | _FILE_FLAGS, 0o666, dir_fd=self._descriptor)

    def remove(self, name: str) -> None:
        retry_while_in_use(os.unlink, self._path / name, dir_fd=self._descriptor)

    def publish(self, staged_name: str, name: str) -> None:
        """Gives a file a name that is free, or raises `FileExistsError`. The file may keep its old name too."""
        check_name(name)
        if sys.platform == "win32":
            if os.path.lexists(self._path / name):  # the rename would deny access if this is a folder or is in use
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
            retry_while_in_use(os.rename, self._path / staged_name, self._path / name)  # never replaces on Windows
        else:
            # A hard link is atomic, so a crash leaves no empty file. FAT and SMB have no hard links, and use a rename.
            try:
                os.link(staged_name, name, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
            except OSError:
                os.close(self.open_file(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
                try:
                    os.replace(staged_name, name, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
                except OSError:
                    self.remove(name)
                    raise

    def replace(self, staged_name: str, name: str) -> None:
        """Renames a file, replacing any file of that name. On Linux and macOS it gets that file's permissions."""
        check_name(name)
        folder = self._descriptor
        if sys.platform != "win32":
            with suppress(FileNotFoundError):
                os.chmod(staged_name, stat.S_IMODE(self.status(name).st_mode), dir_fd=folder)
        retry_while_in_use(
            os.replace, self._path / staged_name, self._path / name, src_dir_fd=folder, dst_dir_fd=folder
        )

    def flush(self) -> None:
        with self._readable() as folder:
            if isinstance(folder, Path):
                flush(folder)
            else:
                os.fsync(folder)

    @contextmanager
    def _readable(self) -> Iterator[Path | int]:
        if sys.platform == "win32":
            yield self._path
        else:
            with open_descriptor(".", os.O_RDONLY | os.O_DIRECTORY, self._descriptor) as descriptor:
                yield descriptor
