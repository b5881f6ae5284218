"""Maps each media type to its reader module, which runs in the sandbox and returns a Reading (pages and status)."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.invoice_fields import INVOICE_VERSION
from pipeline.model import Limits, Reading, Status
from pipeline.sandbox import Sandbox, SandboxFailure
from pipeline.unpack.charsets import sanitize
from pipeline.unpack.detect.media_types import (
    COMPRESSED,
    DOC,
    DOCX,
    IMAGES,
    IWORK,
    MAIL,
    MBOX,
    MSG,
    ODP,
    ODS,
    ODT,
    PDF,
    PPT,
    PPTX,
    RAR,
    RTF,
    SEVEN_ZIP,
    SMIME,
    TAR,
    TNEF,
    VSDX,
    XLS,
    XLSB,
    XLSX,
    XML_SPREADSHEET,
    XPS,
    ZIP,
)


@dataclass(frozen=True)
class Reader:
    name: str  # stored with each file's text, so it must never change
    module: str  # in this package, with `read(file, charset, limits) -> Reading`
    version: int  # increase it when a change makes the same file give different text or a different reason
    uses_charset: bool = False  # True if the declared charset affects the result
    uses_passwords: bool = False  # True if `read` takes passwords as a fourth argument


READERS = {
    PDF: Reader("pdf", "pdf.pdf_file", 3),
    DOCX: Reader("word", "word.word_file", 3),
    DOC: Reader("word", "word.word_file", 3),
    PPTX: Reader("slides", "slides.presentation", 3),
    PPT: Reader("slides", "slides.presentation", 3),
    RTF: Reader("rtf", "word.rtf", 3),
    ODT: Reader("open_document", "office.open_document", 3),
    ODP: Reader("open_document", "office.open_document", 3),
    XPS: Reader("xps", "drawings.xps", 1),
    VSDX: Reader("visio", "drawings.visio", 1),
    XLSX: Reader("workbook", "spreadsheet.workbook", 3),
    XLS: Reader("workbook", "spreadsheet.workbook", 3),
    ODS: Reader("workbook", "spreadsheet.workbook", 3),
    XLSB: Reader("workbook", "spreadsheet.workbook", 3),
    XML_SPREADSHEET: Reader("xml_spreadsheet", "spreadsheet.xml_spreadsheet", 2, uses_charset=True),
    "text/csv": Reader("delimited", "spreadsheet.delimited", 4, uses_charset=True),
    "text/tab-separated-values": Reader("delimited", "spreadsheet.delimited", 4, uses_charset=True),
    "text/plain": Reader("text", "text.plain_text", 2, uses_charset=True),
    "text/markdown": Reader("text", "text.plain_text", 2, uses_charset=True),
    "text/html": Reader("web_page", "text.html_text", 3, uses_charset=True),
    # These three types come from `reader_type`.
    "text/html; body": Reader("html_body", "bodies.html_body", 2, uses_charset=True),
    "text/html; reply": Reader("html_reply", "bodies.html_reply", 2, uses_charset=True),
    "text/plain; reply": Reader("text_reply", "bodies.text_reply", 1, uses_charset=True),
    "application/xml": Reader("xml_text", "text.xml_text", 3, uses_charset=True),
    "application/json": Reader("json_text", "text.json_text", 2, uses_charset=True),
    "text/calendar": Reader("cards", "text.calendar_and_contacts", 3, uses_charset=True),
    "text/vcard": Reader("cards", "text.calendar_and_contacts", 3, uses_charset=True),
    MAIL: Reader("mail", "containers.mime_message", 3),
    MBOX: Reader("mail_folder", "containers.mbox_listing", 1),
    MSG: Reader("outlook", "containers.outlook_message", 3),
    TNEF: Reader("outlook", "containers.outlook_message", 3),
    SMIME: Reader("signed", "containers.smime", 1),
    **dict.fromkeys((TAR, *COMPRESSED), Reader("archive", "containers.archive_listing", 1)),
    **dict.fromkeys((SEVEN_ZIP, RAR), Reader("archive", "containers.archive_listing", 1, uses_passwords=True)),
    ZIP: Reader("archive", "containers.zip_listing", 1),
    **dict.fromkeys(IWORK, Reader("iwork", "iwork.iwork_file", 2)),
    **dict.fromkeys(IMAGES, Reader("image", "image.image_file", 1)),
}


def reader_type(media_type: str, part_path: str) -> str:
    """Returns the key of READERS for a part. A body is read differently from a file that has the same bytes."""
    as_body = f"{media_type}; {part_path}"
    return as_body if as_body in READERS else media_type


def reader_version(media_type: str) -> str:
    """The version changes when files of this type are worth extracting again."""
    reader = READERS.get(media_type)
    return f"{reader.name}-{reader.version}" if reader else "none"


def charset_for(media_type: str, declared: str | None) -> str | None:
    """Returns None if the declared charset cannot affect the text, so that identical files are extracted once."""
    reader = READERS.get(media_type)
    return declared if reader and reader.uses_charset and declared not in ("us-ascii", "utf-8") else None


def read(file: Path, media_type: str, charset: str | None, sandbox: Sandbox, passwords: Sequence[str] = ()) -> Reading:
    """A bad file returns a status and a reason. Only a failure of the machine raises, as Unavailable."""
    try:
        return sandbox.call(_read_in_sandbox, file.absolute(), media_type, charset, sandbox.limits, passwords)
    except SandboxFailure as failure:
        advice = "Download it to see whether it opens, or ask the sender for another copy."
        return Reading(failure.status, f"Reading this file {failure}. {advice}")


def _read_in_sandbox(
    file: Path, media_type: str, charset: str | None, limits: Limits, passwords: Sequence[str]
) -> Reading:
    from pipeline.invoices.printed.identity import may_be_invoice

    if file.stat().st_size == 0:
        return Reading(Status.NO_TEXT, "The file is empty (0 bytes). Ask the sender to send it again.")
    if not (reader := READERS.get(media_type)):
        return Reading(Status.UNSUPPORTED, f"Postroom does not read {media_type} files. Download it to open it.")
    module = importlib.import_module(f"{__package__}.{reader.module}")
    reading: Reading = module.read(file, charset, limits, *([passwords] if reader.uses_passwords else []))
    pages = tuple(replace(page, text=sanitize(page.text)) for page in reading.pages)
    # For most documents that are no invoices, this cheap test saves the sandbox call of `with_invoice`.
    is_ruled_out = not reading.wants_ocr and not may_be_invoice(pages)
    return replace(reading, pages=pages, invoice_version=INVOICE_VERSION if is_ruled_out else 0)
