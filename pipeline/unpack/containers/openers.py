"""Maps each container type to the module that opens it. The sandbox calls the functions here."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.model import Limits, Status
from pipeline.unpack.containers import pdf_precheck
from pipeline.unpack.detect import media_types
from pipeline.unpack.detect.media_types import MAIL, MBOX, MSG, PDF, SMIME, TNEF, ZIP
from pipeline.unpack.detect.missing_libraries import missing_library
from pipeline.unpack.embedded import documents
from pipeline.unpack.parts import Contents

DOCUMENTS = (
    *(media_types.DOCX, media_types.XLSX, media_types.XLSB, media_types.PPTX, media_types.RTF, media_types.XML),
    *(media_types.DOC, media_types.XLS, media_types.PPT, media_types.ODT, media_types.ODS, media_types.ODP),
)
HAS_OWN_TEXT = (PDF, *DOCUMENTS)  # these are read even if no file comes out of them
# Modules under `pipeline.unpack`, each with `open_container(file, folder, limits) -> Contents`.
OPENERS = {
    MAIL: "mime.message",
    MBOX: "containers.mbox",
    MSG: "outlook.msg",
    TNEF: "outlook.tnef",
    SMIME: "containers.smime",
    ZIP: "containers.zip_archive",
    media_types.TAR: "archives.tar",
    media_types.SEVEN_ZIP: "archives.seven_zip",
    media_types.RAR: "archives.rar",
    **dict.fromkeys(media_types.COMPRESSED, "archives.compressed"),
    PDF: "containers.pdf_files",
    **dict.fromkeys(DOCUMENTS, "embedded.documents"),
}
TAKES_PASSWORDS = (ZIP, media_types.SEVEN_ZIP, media_types.RAR)  # the `open_container` of these has a fourth argument
WRAPPERS = (TNEF, SMIME)  # these contain the rest of the enclosing message, not a separate message


@dataclass(frozen=True)
class OpenedContainer:
    contents: Contents
    containers: frozenset[str] = frozenset()  # the paths of the parts that may contain more files


def is_container(media_type: str) -> bool:
    return media_type in OPENERS


def open_container(
    media_type: str, file: Path, folder: Path, limits: Limits, passwords: Sequence[str] = ()
) -> OpenedContainer:
    """`limits.parts` and `limits.unpacked_bytes` are the message's remaining budget."""
    if missing := missing_library(media_type):
        return OpenedContainer(Contents(status=Status.UNSUPPORTED, reason=missing))
    opener = importlib.import_module(f"pipeline.unpack.{OPENERS[media_type]}")
    contents: Contents = opener.open_container(file, folder, limits, *([passwords] if passwords else []))
    inner = (part.path for part in contents.parts if part.file and may_hold_files(part.media_type, part.file, limits))
    return OpenedContainer(contents, frozenset(inner))


def identify(file: Path, head: bytes, name: str, limits: Limits) -> tuple[str, bool]:
    """Returns a standalone file's media type, and whether it may contain other files."""
    media_type = media_types.detect(head, name, None, file)
    return media_type, may_hold_files(media_type, file, limits)


def may_hold_files(media_type: str, file: Path, limits: Limits) -> bool:
    if not is_container(media_type) or not 0 < file.stat().st_size <= limits.file_bytes:
        return False
    if media_type in DOCUMENTS:
        return documents.may_hold_files(file)
    return media_type != PDF or pdf_precheck.may_hold_files(file)
