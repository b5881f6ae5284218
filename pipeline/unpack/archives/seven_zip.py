"""Unpacks a 7z file with py7zr. Runs in the sandbox.

py7zr's `extract` decompresses 128 MB at a time, treats names as paths and stops at the first bad member. So this module
calls py7zr's decompressor for each block itself. A block, which 7z calls a folder, is several files compressed as one.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import py7zr
from py7zr.compressor import SupportedMethods

from pipeline.model import Limits, Status
from pipeline.unpack.archives import members
from pipeline.unpack.archives.members import Member
from pipeline.unpack.archives.reading import AFTER_BOMB, ChunkReader, Refused, TooLarge, open_with_passwords
from pipeline.unpack.parts import Contents, Part
from pipeline.unpack.spool import CHUNK_BYTES

NOUN = "archive"
INPUT_BYTES, AES_BLOCK_BYTES = 64 * 1024, 16


@dataclass(frozen=True)
class SevenZipMember(Member):
    block: Any  # None for an empty file
    offset: int  # in the decompressed block
    crc: int | None


def open_container(file: Path, folder: Path, limits: Limits, passwords: Sequence[str] = ()) -> Contents:
    with file.open("rb") as source:
        try:
            archive, password = _open(source, passwords)
        except Refused as refused:
            return members.refusal(refused.status, NOUN)
        found = _members(archive)
        if len(found) > limits.parts:
            return members.too_many(len(found), limits, NOUN)
        unpacker = _Unpacker(source, archive, [password] if password else passwords, limits)
        max_bytes = members.size_limit(found, limits)
        parts = [unpacker.part(str(number), member, max_bytes, folder) for number, member in enumerate(found, 1)]
    return members.contents(parts, NOUN)


def list_members(file: Path, passwords: Sequence[str]) -> Sequence[Member]:
    with file.open("rb") as source:
        return _members(_open(source, passwords)[0])


def _open(source: BinaryIO, passwords: Sequence[str]) -> tuple[Any, str | None]:
    def open_archive(password: str | None) -> Any:
        source.seek(0)
        return py7zr.SevenZipFile(source, password=password)

    return open_with_passwords(open_archive, passwords, (Exception,), _status)


def _members(archive: Any) -> list[SevenZipMember]:
    found, ends = [], dict[int, int]()
    for entry in archive.files:
        offset = ends.get(id(entry.folder), 0)
        ends[id(entry.folder)] = offset + entry.uncompressed
        if not entry.is_symlink and (entry.uncompressed or not entry.is_directory):
            name = members.clean_name(entry.filename)
            found.append(SevenZipMember(name, entry.uncompressed, entry.folder, offset, entry.crc32))
    return found


def _status(error: Exception) -> Status:
    """py7zr and its six decompression libraries report bad data with many classes, including TypeError."""
    members.raise_if_system_error(error)
    if isinstance(error, py7zr.PasswordRequired):
        return Status.LOCKED
    if isinstance(error, MemoryError | TooLarge):
        return Status.TOO_LARGE
    return Status.UNSUPPORTED if isinstance(error, py7zr.UnsupportedCompressionMethodError) else Status.CORRUPT


class _Unpacker:
    """Members must be asked for in the archive's order."""

    def __init__(self, source: BinaryIO, archive: Any, passwords: Sequence[str], limits: Limits) -> None:
        self._source, self._passwords = source, list(passwords)
        self._skippable_bytes = limits.unpacked_bytes
        self._readers: dict[int, ChunkReader] = {}  # holds only the current block, by its id
        self._failures: dict[int, Status] = {}
        self._spans: dict[int, tuple[int, int]] = {}  # the position and size of each block's compressed data
        if streams := getattr(getattr(archive, "header", None), "main_streams", None):
            starts = list(
                accumulate(streams.packinfo.packsizes, initial=archive.afterheader + streams.packinfo.packpos)
            )
            first = 0
            for block in streams.unpackinfo.folders:
                following = min(first + max(len(block.packed_indices), 1), len(starts) - 1)
                self._spans[id(block)], first = (starts[first], starts[following] - starts[first]), following

    def part(self, path: str, member: SevenZipMember, max_bytes: int, folder: Path) -> Part:
        if not member.size:
            return members.stored_part(path, member, [], folder)
        if member.size > max_bytes:
            return members.missing_part(path, member, Status.TOO_LARGE, NOUN)
        key = id(member.block)
        if not self._failures.get(key):
            position = self._readers[key].tell() if key in self._readers else 0
            if member.offset - position > self._skippable_bytes:
                return replace(members.missing_part(path, member, Status.TOO_LARGE, NOUN), reason=AFTER_BOMB)
            self._skippable_bytes -= member.offset - position
            try:
                return self._extract(path, member, folder)
            except Exception as error:  # noqa: BLE001 - see `_status`
                self._failures[key] = _status(error)
        return members.missing_part(path, member, self._failures[key], NOUN)

    def _extract(self, path: str, member: SevenZipMember, folder: Path) -> Part:
        key, encrypted = id(member.block), SupportedMethods.needs_password(member.block.coders)
        if key in self._readers or not encrypted:
            self._readers = {key: self._readers.get(key) or ChunkReader(self._decompress(member.block, None))}
            return members.stored_part(path, member, _checked_chunks(self._readers[key], member), folder)
        for password in self._passwords:  # 7z has no check value for a password: a wrong one gives damaged data
            self._readers = {key: ChunkReader(self._decompress(member.block, password))}
            try:
                part = self._extract(path, member, folder)
            except Exception as error:
                if _status(error) != Status.CORRUPT:
                    raise
            else:
                self._passwords.sort(key=password.__ne__)  # the next block tries this one first
                return part
        raise py7zr.PasswordRequired

    def _decompress(self, block: Any, password: str | None) -> Iterator[bytes]:
        start, size = self._spans[id(block)]
        self._source.seek(start)
        block.password, bytes_left = password, block.get_unpack_size()
        decompressor = block.get_decompressor(size, reset=True)
        block.decompressor, decompressor.block_size = None, INPUT_BYTES  # the block would keep it in memory
        while bytes_left:
            position = self._source.tell()
            chunk = bytes(decompressor.decompress(self._source, min(bytes_left, CHUNK_BYTES)))
            if not chunk and self._source.tell() == position:
                raise EOFError
            # py7zr reads more input on every call. While output is waiting, that input would pile up in memory.
            decompressor.block_size = AES_BLOCK_BYTES if len(chunk) > CHUNK_BYTES // 2 else INPUT_BYTES
            bytes_left -= len(chunk)
            yield chunk


def _checked_chunks(reader: ChunkReader, member: SevenZipMember) -> Iterator[bytes]:
    reader.seek(member.offset)
    crc, end = 0, member.offset + member.size
    while chunk := reader.read(min(end - reader.tell(), CHUNK_BYTES)):
        crc = zlib.crc32(chunk, crc)
        yield chunk
    if reader.tell() != end or member.crc not in (None, crc):
        raise EOFError
