"""Finds the messages in an Outlook archive, a PST or OST file. The file is only ever opened in the sandbox."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.sandbox import Sandbox, SandboxFailure
from pipeline.sources.files.item import ImportItem, UnreadableItem
from pipeline.unpack import unpack_message
from pipeline.unpack.outlook import libpff, pst
from pipeline.unpack.parts import Unpacked

REPAIR_ADVICE = "Repair the archive with Outlook's SCANPST, and import it again"


@dataclass(frozen=True)
class ArchivedMessage(ImportItem):
    message_id: int
    sandbox: Sandbox
    folder: str

    def folders(self) -> list[str]:
        return [self.folder] if self.folder else []

    def identity(self) -> tuple[str, ...]:
        try:
            return (self.sandbox.call(pst.digest, self.path, self.message_id, self.sandbox.limits),)
        except SandboxFailure as failure:
            raise UnreadableItem(f"reading its message {self.message_id} {failure}. {REPAIR_ADVICE}") from None

    def unpack(self, spool: Path, sandbox: Sandbox) -> Unpacked:
        file = spool / "message.msg"
        try:
            sandbox.call(pst.write_message, self.path, self.message_id, file, sandbox.limits)
        except SandboxFailure as failure:
            raise UnreadableItem(f"reading its message {self.message_id} {failure}. {REPAIR_ADVICE}") from None
        return unpack_message(file, spool, sandbox)


def messages(path: Path, size: int, sandbox: Sandbox) -> Iterator[ImportItem]:
    """Yields the messages of every folder. If some could not be listed, raises OSError after the others."""
    if not libpff.AVAILABLE:
        raise OSError("PST and OST files cannot be read on this system. Import it on Linux, for example in WSL")
    waiting: list[tuple[int | None, int]] = [(None, 0)]  # a folder, and the index of its first message to list
    seen: set[int] = set()
    parent_paths: dict[int | None, str] = {}
    found: list[tuple[int, str]] = []  # each message with its folder's path
    damaged = False
    while waiting:
        folder, start = waiting.pop()
        try:
            page = sandbox.call(pst.list_page, path, folder, start)
        except SandboxFailure:
            page = pst.Page(damaged=True)
        damaged |= page.damaged
        folder_path = "" if folder is None else f"{parent_paths[folder]}/{page.name}".strip("/")
        parent_paths = dict.fromkeys(page.folders, folder_path) | parent_paths
        found += [(each, folder_path) for each in page.messages]
        waiting += [(each, 0) for each in page.folders if each not in seen]
        seen.update(page.folders)
        if page.has_more:
            waiting.append((folder, start + pst.PAGE_MESSAGES))
    yield from (ArchivedMessage(path, size // len(found), each, sandbox, inside) for each, inside in found)
    if damaged:
        raise OSError(f"it is damaged, so messages may be missing. {REPAIR_ADVICE}")
