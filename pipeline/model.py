"""The core data types, such as messages, attachments and pages. Every datetime is timezone-aware and in UTC."""

import base64
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, Literal

from pipeline.invoice_fields import Invoice, InvoiceFields

Json = dict[str, Any]
Direction = Literal["in", "out"]
SenderAuth = Literal["pass", "fail", "unknown"]
PageKind = Literal["page", "slide", "sheet", "section"]

MB = 1024 * 1024
DEFAULT_PORT = 8470
# The part paths of a message's body that is kept as a record. The text of a reply leaves out what it quotes.
BODY_PATH, REPLY_PATH = BODY_PATHS = ("body", "reply")


class Status(StrEnum):
    PENDING = "pending"
    READY = "ready"
    NO_TEXT = "no_text"
    NEEDS_OCR = "needs_ocr"
    LOCKED = "locked"
    CORRUPT = "corrupt"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too_large"
    LINKED = "linked"
    FAILED = "failed"


class Origin(StrEnum):
    LIVE = "live"
    BACKFILL = "backfill"
    IMPORT = "import"
    UPLOAD = "upload"
    REPROCESS = "reprocess"
    ERASE = "erase"


class MailboxState(StrEnum):
    OK = "ok"
    BACKFILLING = "backfilling"
    THROTTLED = "throttled"
    NEEDS_AUTH = "needs_auth"
    ERROR = "error"


class Scope(StrEnum):
    READ = "read"
    UPLOAD = "upload"
    SEND = "send"
    ORGANIZE = "organize"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    """The identity behind a request. `mailboxes` is None if the caller may see all of them."""

    name: str
    mailboxes: frozenset[str] | None = None
    scopes: frozenset[Scope] = frozenset({Scope.READ})

    def has_scope(self, scope: Scope) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes

    @property
    def is_global_admin(self) -> bool:
        return self.has_scope(Scope.ADMIN) and self.mailboxes is None


OPERATOR = Caller("operator", scopes=frozenset({Scope.ADMIN}))


@dataclass(frozen=True)
class Limits:
    """The resource limits for processing one message or file."""

    seconds: float = 120
    memory_bytes: int = 2048 * MB
    pages: int = 10_000
    message_bytes: int = 512 * MB
    file_bytes: int = 1024 * MB
    depth: int = 16  # containers within containers
    parts: int = 5_000  # in one message, at every depth together
    unpacked_bytes: int = 2048 * MB  # in one message, at every depth together
    pixels: int = 200_000_000  # of one image


@dataclass(frozen=True)
class Subscription:
    """A registration with a mail provider, which then sends a notification when the mailbox changes."""

    id: str  # notifications carry this id; it is unique among the provider's mailboxes
    target: str  # the URL or topic that notifications are sent to
    expires_at: datetime
    renew_at: datetime


@dataclass(frozen=True)
class Envelope:
    """A message's headers and cover note (its body text). It is empty for a file that did not come in a message."""

    sender: str | None = None  # the display form: Name <a@example.com>
    sender_address: str | None = None  # parsed, in lower case
    to: tuple[str, ...] = ()
    recipient_addresses: tuple[str, ...] = ()  # To and Cc: parsed, in lower case
    subject: str | None = None
    date: datetime | None = None
    note: str = ""  # the cover note, as plain text
    internet_id: str | None = None  # Message-ID; used for threading, never to identify a message
    references: tuple[str, ...] = ()  # References, then In-Reply-To: the thread's root comes first


@dataclass(frozen=True)
class Message:
    id: str
    mailbox: str
    source: str
    thread_id: str
    envelope: Envelope
    received_at: datetime
    origin: Origin
    direction: Direction = "in"
    sender_auth: SenderAuth = "unknown"

    def record(self) -> Json:
        return {
            "id": self.id,
            "mailbox": self.mailbox,
            "source": self.source,
            "thread_id": self.thread_id,
            "from": self.envelope.sender,
            "to": list(self.envelope.to),
            "subject": self.envelope.subject,
            "date": timestamp(self.envelope.date or self.received_at),
            "received_at": timestamp(self.received_at),
            "direction": self.direction,
            "sender_auth": self.sender_auth,
        }


@dataclass(frozen=True)
class Attachment:
    id: str
    message: Message
    filename: str
    original_filename: str | None
    media_type: str
    size: int
    sha256: str | None  # None if no bytes are stored
    status: Status
    reason: str | None
    pages: int | None
    pages_pending: int
    truncated: bool
    revision: int
    parent_id: str | None
    inline: bool
    decoration: bool  # True for an image such as a signature logo
    url: str | None  # the location of a `linked` file
    folder: str | None = None  # inside the archive that holds it
    forwarded_from: str | None = None  # the sender that the attached mail around it claims; never authenticated
    invoice: Invoice | None = None
    body: bool = False  # True if it stands for a message that has no attachment
    tags: tuple[str, ...] = ()  # sorted

    @property
    def display_name(self) -> str:
        """The file's name, after its folder if it has one."""
        return f"{self.folder}/{self.filename}" if self.folder else self.filename

    @property
    def has_text(self) -> bool:
        return has_text(self.status, self.pages)

    def record(self) -> Json:
        """The public attachment record."""
        invoice = self.invoice.record() if self.invoice else None
        converted = {"status": self.status.value, "message": self.message.record(), "tags": list(self.tags)}
        return vars(self) | converted | {"invoice": invoice}


def has_text(status: Status, pages: int | None) -> bool:
    """A pending file has text if only some of its pages wait for OCR."""
    return status in (Status.READY, Status.PENDING) and bool(pages)


@dataclass(frozen=True)
class Page:
    number: int  # from 1
    text: str
    kind: PageKind = "page"
    title: str | None = None  # a sheet's name, a section's first heading
    ocr: bool = False

    def record(self) -> Json:
        return {"page": self.number, "text": self.text, "kind": self.kind, "title": self.title, "ocr": self.ocr}


@dataclass(frozen=True)
class Reading:
    """The result of extracting a stored file's text. Unless it is `ready`, the reason says what a person can do."""

    status: Status
    reason: str | None = None
    pages: tuple[Page, ...] = ()
    truncated: bool = False
    wants_ocr: tuple[int, ...] = ()  # the numbers of the pages that need OCR
    invoice: InvoiceFields | None = None
    invoice_version: int = 0  # the version of the code that looked for an invoice in the pages; 0 if none did


def now() -> datetime:
    return datetime.now(UTC)


def from_unix_time(seconds: int) -> datetime:
    """Unlike `datetime.fromtimestamp`, this accepts a time before 1970 on Windows too."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def derive_id(prefix: str, *parts: str) -> str:
    """Uses 100 bits of a hash. Among a billion ids, the chance of any collision is below one in a trillion."""
    digest = hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).digest()
    return f"{prefix}_{base64.b32encode(digest).decode()[:20].lower()}"
