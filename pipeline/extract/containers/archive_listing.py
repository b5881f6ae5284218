"""Lists the members of a tar, 7z, RAR or compressed file, one per line. Each is also a separate attachment."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.extract.sections import to_sections
from pipeline.model import Limits, Reading, Status
from pipeline.unpack.archives import compressed, members, tar
from pipeline.unpack.archives.members import Member
from pipeline.unpack.archives.reading import Refused, TooLarge
from pipeline.unpack.detect import media_types
from pipeline.unpack.detect.missing_libraries import missing_library
from pipeline.unpack.spool import HEAD_BYTES


def read(file: Path, charset: str | None, limits: Limits, passwords: Sequence[str] = ()) -> Reading:
    with file.open("rb") as source:
        kind = media_types.by_signature(source.read(HEAD_BYTES))
    if missing := missing_library(kind):
        return Reading(Status.UNSUPPORTED, missing)
    try:
        return listing(_members(file, kind, limits, passwords), limits, "archive")
    except Refused as refused:
        return Reading(refused.status, members.refusal(refused.status, "archive").reason)


def listing(found: Iterable[Member], limits: Limits, noun: str) -> Reading:
    shown = (member for member in found if not members.OS_METADATA_FILE.search(member.name))
    if lines := [re.sub(r"\s", " ", f"{member.name} ({member.size:,} bytes)") for member in shown]:
        return to_sections("\n".join(lines), limits)
    return Reading(Status.NO_TEXT, f"The {noun} holds no files. Ask the sender to send it again.")


def _members(file: Path, kind: str | None, limits: Limits, passwords: Sequence[str]) -> Sequence[Member]:
    if kind == media_types.SEVEN_ZIP:
        from pipeline.unpack.archives import seven_zip

        return seven_zip.list_members(file, passwords)
    if kind == media_types.RAR:
        from pipeline.unpack.archives import rar

        return rar.list_members(file, passwords)
    found: list[Member] = []
    is_compressed = kind in media_types.COMPRESSED
    try:
        if is_compressed and not compressed.holds_tar(file):
            return [Member("One compressed file", sum(map(len, compressed.chunks(file, limits))))]
        for member, _ in tar.Walk((compressed if is_compressed else tar).stream(file), limits):
            found.append(member)
    except (TooLarge, *tar.DAMAGE_ERRORS) as error:
        members.raise_if_system_error(error)
        if not found:  # otherwise the reason that unpacking gave says that the list is incomplete
            raise Refused(Status.TOO_LARGE if isinstance(error, TooLarge) else Status.CORRUPT) from None
    return found
