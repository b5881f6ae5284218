"""Response schemas for OpenAPI. Responses are built by `record()` methods, and a test checks them against these."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from pipeline.invoice_fields import InvoiceKind, WarningCode
from pipeline.model import Direction, Json, Origin, PageKind, SenderAuth, Status


class Message(BaseModel):
    """The outer message. A loose document or an upload has one too, with no sender or subject."""

    id: str
    mailbox: str
    source: str = Field(description="The provider's id, or the imported file's path.")
    thread_id: str
    sender: str | None = Field(alias="from")
    to: list[str]
    subject: str | None
    date: datetime = Field(description="As the sender wrote it.")
    received_at: datetime
    direction: Direction
    sender_auth: SenderAuth = Field(description="The receiving provider's DMARC verdict.")


class Evidence(BaseModel):
    page: int
    text: str = Field(description="The line that the value was read from.")


class InvoiceWarning(BaseModel):
    code: WarningCode
    message: str


class Invoice(BaseModel):
    """A field is null where it is absent or unsure. Amounts are decimal strings."""

    kind: InvoiceKind
    source: Literal["xml", "text", "ocr"]
    supplier: str | None
    supplier_vat_id: str | None
    number: str | None
    date: str | None = Field(description="YYYY-MM-DD.")
    due_date: str | None = Field(description="YYYY-MM-DD.")
    currency: str | None = Field(description="ISO 4217.")
    net: str | None
    tax: str | None
    total: str | None = Field(description="Including tax, before any prepayment.")
    iban: str | None
    evidence: dict[str, Evidence] = Field(description="By field name.")
    duplicate_of: str | None = Field(description="The first attachment that was the same invoice.")
    warnings: list[InvoiceWarning]


class Attachment(BaseModel):
    """One file in a message."""

    id: str
    filename: str = Field(description="Safe to save under.")
    original_filename: str | None
    media_type: str
    size: int
    sha256: str | None = Field(description="Null where no bytes are stored.")
    status: Status
    reason: str | None = Field(description="Why there is no text, or not all of it.")
    pages: int | None
    pages_pending: int = Field(description="Pages that wait for OCR.")
    truncated: bool
    revision: int = Field(description="Rises when reprocessing changes the result.")
    parent_id: str | None = Field(description="The attached mail, zip or PDF that held this file.")
    inline: bool
    decoration: bool = Field(description="A signature logo or the like.")
    body: bool = Field(description="True if it stands for a message that has no attachment.")
    url: str | None = Field(description="Where a linked file lies.")
    folder: str | None = Field(description="Its folder inside the archive that held it.")
    forwarded_from: str | None = Field(description="The sender of the attached mail that held it. Never authenticated.")
    tags: list[str] = Field(description="Set by users and rules, in lower case.")
    invoice: Invoice | None = Field(description="Null unless it is an invoice, a credit note or a receipt.")
    message: Message


class Passage(BaseModel):
    page: int
    text: str
    ocr: bool = False


class Relative(BaseModel):
    id: str
    filename: str
    mailbox: str
    received_at: datetime
    sender_address: str | None
    sender_auth: SenderAuth


class Later(Relative):
    """A later file with other bytes, which may replace the hit."""

    match: Literal["name", "thread"]
    other_sender: bool
    order_sure: bool = Field(description="False if it could also be the earlier version.")


class Hit(Attachment):
    """An attachment, with where it matches."""

    passages: list[Passage]
    missing: list[str] = Field(description="The query's words that this file lacks.")
    by_meaning: bool = Field(description="It is close to the query in meaning, and lacks most of its words.")
    copies: list[Relative] = Field(description="The earliest few other attachments with the same bytes.")
    copy_count: int
    later: list[Later]
    container: str | None = Field(description="The name of the file that held this one.")


class Page(BaseModel):
    page: int
    text: str
    kind: PageKind
    title: str | None
    ocr: bool


class Erased(BaseModel):
    id: str


class Event(BaseModel):
    """An item of the feed, and a webhook's body."""

    id: str
    type: Literal["attachment.ready", "attachment.unreadable", "attachment.erased"]
    timestamp: datetime
    origin: Origin
    data: Attachment | Erased


class _Noted(BaseModel):
    notes: list[str] = Field([], description="What to know about this answer. Absent where there is nothing.")


class Text(_Noted):
    id: str
    pages: list[Page]


class Attachments(_Noted):
    items: list[Attachment]
    next_cursor: str | None = Field(description="Null on the last page.")


class Hits(_Noted):
    items: list[Hit]
    total: int = Field(description="The hits on all pages. Copies of one file count once.")
    total_is_estimate: bool
    next_cursor: str | None = Field(description="Null on the last page.")


class Events(_Noted):
    items: list[Event]
    next_cursor: str = Field(description="Keep it, even from an empty page.")


class Problem(BaseModel):
    code: Literal[
        "INVALID_ARGUMENT",
        "UNAUTHENTICATED",
        "FORBIDDEN",
        "NOT_FOUND",
        "NOT_READY",
        "TOO_LARGE",
        "NOT_SUPPORTED",
        "UNAVAILABLE",
    ]
    message: str = Field(description="What is wrong, and what to do next.")


class Refusal(BaseModel):
    error: Problem


def page_response(items: Iterable[Json], next_cursor: str | None, notes: Sequence[str], **more: object) -> JSONResponse:
    page = {"items": list(items), "next_cursor": next_cursor, **more}
    return JSONResponse(page | ({"notes": notes} if notes else {}))
