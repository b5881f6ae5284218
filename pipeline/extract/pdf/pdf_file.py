"""Reads a PDF page by page with PDFium, or with pypdf where PDFium finds nothing."""

import re
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pypdfium2
from pypdfium2 import raw

from pipeline.extract import hybrid_pdf
from pipeline.extract.ocr.unread_pages import format_pages
from pipeline.extract.pdf.page_text import PdfPageText, read_page
from pipeline.extract.pdf.stamps import flatten_stamps, read_stamps
from pipeline.model import MB, Limits, Page, Reading, Status
from pipeline.unpack.locked.passwords import ADVICE

if TYPE_CHECKING:
    import pypdf

LOCKED = Reading(Status.LOCKED, f"The PDF is protected by a password or certificate. {ADVICE}")
CORRUPT = Reading(Status.CORRUPT, "The file is damaged or is not a PDF. Ask the sender to send it again.")
# PDFium keeps all that it has parsed, images included, until the document is closed, so it is reopened regularly.
PAGES_PER_OPENING = 100
BYTES_PER_OPENING = 48 * MB
IN_MEMORY_BYTES = 2 * MB  # PDFium reads a file in tiny pieces, so a small one is read for it at once
XFA_ONLY = Reading(
    Status.UNSUPPORTED,
    "The PDF is an XFA form, whose content only Adobe Reader shows. Open it there, or ask for a copy printed to PDF.",
)
XFA_WARNING = "The PDF is an XFA form, and Adobe Reader may show other content than its pages hold."
XFA_DAMAGED = "The values of the PDF's XFA form are damaged and were not read."
STRIKEOUT_WARNING = (
    "[Some of this page's text is struck out, but the file is too damaged to tell which. Look at the page.]"
)
_XFA_PLACEHOLDER = re.compile(r"^Please wait\W|adobe\.com/(go/reader|products/acrobat/readstep)")
# On damaged files, pypdf raises these built-in exceptions as well as its own.
_BUILT_IN_ERRORS = (ValueError, LookupError, TypeError, AttributeError, AssertionError, RuntimeError, ArithmeticError)


def read(file: Path, charset: str | None, limits: Limits) -> Reading:
    reading = _read_text(file, limits)
    if reading.status is Status.READY:
        with suppress(MemoryError, *_BUILT_IN_ERRORS):  # damage in the embedded files must not cost the PDF its text
            return replace(reading, invoice=hybrid_pdf.read_fields(file, reading.pages, limits))
    return reading


def _read_text(file: Path, limits: Limits) -> Reading:
    size = file.stat().st_size
    try:
        with closing(pypdfium2.PdfDocument(file.read_bytes() if size <= IN_MEMORY_BYTES else file)) as document:
            total, form = len(document), document.get_formtype()
            wanted = range(min(total, limits.pages))
            step = max(1, min(PAGES_PER_OPENING, total * BYTES_PER_OPENING // size))
            results = _read_pages(document, wanted[:step])
        for start in wanted[step::step]:
            with closing(pypdfium2.PdfDocument(file)) as document:
                results += _read_pages(document, wanted[start : start + step])
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            return LOCKED
        return _read_with_pypdf(file, limits)
    _reread_empty_pages(file, results)
    if results and form in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND):
        return _add_xfa_form(file, results, total, dynamic=form == raw.FORMTYPE_XFA_FULL)
    reading = _build_reading(results, total, [])
    return _read_with_pypdf(file, limits) if reading is CORRUPT else reading


def _add_xfa_form(file: Path, results: list[PdfPageText], total: int, dynamic: bool) -> Reading:
    """Puts the form in place of its placeholder page, or adds its values to the last page if the pages lack any."""
    from pipeline.extract.pdf.xfa_form import read_form

    with closing(pypdfium2.PdfDocument(file)) as document:
        form = read_form(document)
    lines = [f"[Form field {value.label}: {value.text}]" for value in form.values]
    placeholder = total == 1 and _XFA_PLACEHOLDER.search(results[0].text)
    if placeholder or (dynamic and total == 1):
        if not (lines := [*form.fixed_text, *lines]):
            return XFA_ONLY
    elif not dynamic and form.is_shown_in(" ".join(result.text for result in results)):
        lines = []
    last = PdfPageText() if placeholder else results[-1]
    results[-1] = replace(last, text="\n".join(filter(None, [last.text, *lines])))
    warnings = [XFA_WARNING] if dynamic or placeholder else []
    return _build_reading(results, total, [*warnings, XFA_DAMAGED] if form.damaged else warnings)


def _read_pages(document: pypdfium2.PdfDocument, indexes: range) -> list[PdfPageText]:
    document.init_forms()
    return [_try_read_page(document, index) for index in indexes]


def _try_read_page(document: pypdfium2.PdfDocument, index: int) -> PdfPageText:
    try:
        with closing(document[index]) as page:
            result = read_page(page)
            own_objects, stamps = raw.FPDFPage_CountObjects(page), flatten_stamps(page)
        if not stamps:
            return result
        with closing(document[index]) as page:
            notes = read_stamps(page, stamps, own_objects)
        return replace(result, text="\n".join(filter(None, [result.text, *notes])))
    except pypdfium2.PdfiumError:
        return PdfPageText(damaged=True)


def _reread_empty_pages(file: Path, results: list[PdfPageText]) -> None:
    """PDFium takes an object whose stated offset is slightly wrong as missing. pypdf searches for it."""
    if not (empty := [index for index, result in enumerate(results) if result.blank or result.damaged]):
        return
    import pypdf

    errors = (pypdf.errors.PyPdfError, pypdf.errors.DependencyError, *_BUILT_IN_ERRORS)
    with file.open("rb") as stream, suppress(*errors):
        pages = pypdf.PdfReader(stream).pages
        for index in empty if len(pages) >= len(results) else ():
            with suppress(*errors):
                if text := _plain_text(pages[index]):
                    results[index] = PdfPageText(f"{text}\n{results[index].text}".rstrip())


def _plain_text(page: "pypdf.PageObject") -> str:
    text = page.extract_text().replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").strip()
    if text and any(mark.get_object().get("/Subtype") == "/StrikeOut" for mark in page.annotations or ()):
        return f"{STRIKEOUT_WARNING}\n{text}"
    return text


def _read_with_pypdf(file: Path, limits: Limits) -> Reading:
    import pypdf

    with file.open("rb") as stream:
        try:
            reader = pypdf.PdfReader(stream)
            total = len(reader.pages)
            results = []
            for page in reader.pages[: limits.pages]:
                text = _plain_text(page)
                # The file is known to be damaged, so a page with no text or image counts as damaged, not as blank.
                needs_ocr = not text and bool(page.images)
                results.append(PdfPageText(text, needs_ocr, damaged=not text and not needs_ocr))
        except pypdf.errors.FileNotDecryptedError:
            return LOCKED
        except (pypdf.errors.PyPdfError, *_BUILT_IN_ERRORS):
            return CORRUPT
    return _build_reading(results, total, [])


def _build_reading(results: list[PdfPageText], total: int, warnings: list[str]) -> Reading:
    pages = tuple(Page(number, result.text) for number, result in enumerate(results, 1))
    damaged = [number for number, result in enumerate(results, 1) if result.damaged]
    needs_ocr = [number for number, result in enumerate(results, 1) if result.needs_ocr]
    truncated = len(results) < total
    if truncated:
        warnings.append(f"Only the first {len(results):,} of {total:,} pages were read.")
    if damaged:
        warnings.append(f"Pages that are damaged and were not read: {format_pages(damaged)}.")
    if needs_ocr or any(result.text for result in results):
        status = Status.READY
    elif damaged or not results:
        return CORRUPT
    else:
        status = Status.NO_TEXT
        warnings.insert(0, "No text or image was found on the PDF's pages.")
    reason = " ".join([*warnings, "Download the file to see it all."]) if warnings else None
    return Reading(status, reason, pages, truncated, tuple(needs_ocr))
