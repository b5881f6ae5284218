"""Unpacks a RAR file with `rars`. Runs in the sandbox.

libarchive, the other permissive reader, refuses solid RAR 4 files and returns wrong bytes for encrypted ones.
`rars` streams only to paths named by the archive, so members are read into memory, a batch at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import rars

from pipeline.model import MB, Limits, Status
from pipeline.unpack.archives import members
from pipeline.unpack.archives.members import Member
from pipeline.unpack.archives.reading import AFTER_BOMB, Refused, open_with_passwords
from pipeline.unpack.parts import Contents, Part

NOUN = "archive"
BATCH_BYTES = 64 * MB  # in a solid archive, each call decompresses all the earlier members again
ERRORS = (rars.Error, KeyError, ValueError, OSError, OverflowError, MemoryError)
SPLIT = "This file continues in another volume of the archive. Download all the volumes to open it."
LINK = "This entry is a link to another file, and has no content of its own in the archive."


@dataclass(frozen=True)
class RarMember(Member):
    info: Any
    end: int  # the bytes that must be decompressed to read it, which in a solid archive include the earlier members


def open_container(file: Path, folder: Path, limits: Limits, passwords: Sequence[str] = ()) -> Contents:
    try:
        archive, password = _open(file, passwords)
    except Refused as refused:
        return members.refusal(refused.status, NOUN)
    found = _members(archive)
    if len(found) > limits.parts:
        return members.too_many(len(found), limits, NOUN)
    max_bytes, parts = members.size_limit(found, limits), list[Part]()
    unpacker = _Unpacker(archive, [password] if password else passwords, folder, limits, max_bytes)
    for batch in _batches(found):
        parts += unpacker.parts(batch, len(parts) + 1)
    return members.contents(parts, NOUN)


def list_members(file: Path, passwords: Sequence[str]) -> Sequence[Member]:
    return _members(_open(file, passwords)[0])


def _open(file: Path, passwords: Sequence[str]) -> tuple[Any, str | None]:
    return open_with_passwords(lambda password: rars.RarFile(str(file), password=password), passwords, ERRORS, _status)


def _members(archive: Any) -> list[RarMember]:
    found, total = [], 0
    for info in archive.infolist():
        if not info.is_dir():
            total += info.file_size
            end = total if info.is_solid else info.file_size
            found.append(RarMember(members.clean_name(info.filename), info.file_size, info, end))
    return found


def _batches(found: list[RarMember]) -> Iterator[list[RarMember]]:
    start = size = 0
    for index, member in enumerate(found):
        if size and size + member.size > BATCH_BYTES:
            yield found[start:index]
            start, size = index, 0
        size += member.size
    if found:
        yield found[start:]


def _status(error: Exception) -> Status:
    members.raise_if_system_error(error)
    if isinstance(error, rars.PasswordRequired | rars.BadPassword):
        return Status.LOCKED
    if isinstance(error, MemoryError):
        return Status.TOO_LARGE
    return Status.UNSUPPORTED if isinstance(error, rars.UnsupportedRarFeature | KeyError) else Status.CORRUPT


@dataclass(frozen=True)
class _Unpacker:
    archive: Any
    passwords: Sequence[str]
    folder: Path
    limits: Limits
    max_bytes: int

    def parts(self, batch: list[RarMember], first_number: int) -> list[Part]:
        """If the batch cannot be read, its halves are tried, so that one bad member costs no other."""
        try:
            read = self._read(batch)
        except Refused as refused:
            if half := len(batch) // 2:
                return self.parts(batch[:half], first_number) + self.parts(batch[half:], first_number + half)
            part = members.missing_part(str(first_number), batch[0], refused.status, NOUN)
            return [replace(part, reason=refused.reason or part.reason)]
        return [
            members.stored_part(str(number), member, [data], self.folder)
            for number, (member, data) in enumerate(zip(batch, read, strict=True), first_number)
        ]

    def _read(self, batch: list[RarMember]) -> list[bytes]:
        if any(member.size > self.max_bytes for member in batch):
            raise Refused(Status.TOO_LARGE)
        if any(member.end > self.limits.unpacked_bytes for member in batch):
            raise Refused(Status.TOO_LARGE, AFTER_BOMB)
        if any(member.info.is_split_before or member.info.is_split_after for member in batch):
            raise Refused(Status.UNSUPPORTED, SPLIT)
        encrypted = any(member.info.is_encrypted for member in batch)
        options = rars.ReadOptions(max_total_output_bytes=self.limits.unpacked_bytes)
        for password in self.passwords if encrypted else [None]:
            try:
                return list(self.archive.read_many([member.info for member in batch], password, options=options))
            except ERRORS as error:
                status = _status(error)
                # Before RAR 5 there is no check value for a password: a wrong one gives damaged data.
                if not (encrypted and status in (Status.LOCKED, Status.CORRUPT)):
                    raise Refused(status, LINK if isinstance(error, KeyError) else None) from None
        raise Refused(Status.LOCKED)
