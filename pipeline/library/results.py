"""The result types of `Library`, other than attachments and pages."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pipeline.model import Attachment, Json, MailboxState, SenderAuth, timestamp

if TYPE_CHECKING:
    from pipeline.search.matching.events import Event


@dataclass(frozen=True)
class Passage:
    page: int
    text: str
    ocr: bool = False

    def record(self) -> Json:
        return {"page": self.page, "text": self.text} | ({"ocr": True} if self.ocr else {})


@dataclass(frozen=True)
class RelatedFile:
    id: str
    filename: str
    mailbox: str
    received_at: datetime
    sender_address: str | None
    sender_auth: SenderAuth

    def record(self) -> Json:
        return vars(self) | {"received_at": timestamp(self.received_at)}


@dataclass(frozen=True)
class LaterFile:
    """A later file with different bytes, which may be a newer version of the hit."""

    file: RelatedFile
    match: Literal["name", "thread"]  # "name": a similar name; "thread": similar text in the same thread
    other_sender: bool
    order_sure: bool  # False if it could also be the earlier version

    def record(self) -> Json:
        facts = {"match": self.match, "other_sender": self.other_sender, "order_sure": self.order_sure}
        return self.file.record() | facts


@dataclass(frozen=True)
class FileVersion:
    """A file with different bytes that has a similar name, or similar text in the same thread."""

    file: RelatedFile
    later: bool  # only a guess unless `order_sure`
    order_sure: bool
    has_text: bool


@dataclass(frozen=True)
class RelatedFiles:
    copies: tuple[RelatedFile, ...]  # the earliest other attachments with the same bytes
    copy_count: int
    versions: tuple[FileVersion, ...]  # latest first


@dataclass(frozen=True)
class Hit:
    attachment: Attachment
    passages: tuple[Passage, ...]  # best first
    by_envelope: bool = field(default=False, kw_only=True)  # only its name or its mail matches, not a page
    by_meaning: bool = field(default=False, kw_only=True)  # it is close in meaning, and lacks most of the words
    missing: tuple[str, ...] = ()  # the query's words that this file lacks
    copies: tuple[RelatedFile, ...] = ()  # the earliest few other attachments with the same bytes
    copy_count: int = 0  # counts all copies, including those not in `copies`
    later: tuple[LaterFile, ...] = ()
    container: str | None = None  # the name of the file that contains this one

    def record(self) -> Json:
        return self.attachment.record() | {
            "passages": [passage.record() for passage in self.passages],
            "missing": list(self.missing),
            "by_meaning": self.by_meaning,
            "copies": [copy.record() for copy in self.copies],
            "copy_count": self.copy_count,
            "later": [later.record() for later in self.later],
            "container": self.container,
        }


@dataclass(frozen=True)
class SearchResults:
    hits: tuple[Hit, ...]
    next_cursor: str | None
    notes: tuple[str, ...] = ()  # warnings and advice about these results
    total: int = 0  # the hits on all result pages, with copies counted once
    total_is_estimate: bool = False
    start: int = 0  # the number of hits on earlier result pages
    previous_cursor: str | None = None  # None on the first two pages, since the first one needs no cursor
    corrections: tuple[str, ...] = ()  # the words that were searched in place of misspelt ones
    unread: tuple[tuple[str, str], ...] = ()  # for each kind of file that was not searched, its label and its query

    @property
    def written_total(self) -> str:
        return f"{'about ' if self.total_is_estimate else ''}{self.total:,}"


@dataclass(frozen=True)
class Listing:
    attachments: tuple[Attachment, ...]
    next_cursor: str | None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class EventPage:
    events: tuple[Event, ...]
    next_cursor: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class DownloadLink:
    attachment: Attachment
    url: str
    expires_at: datetime
    warning: str | None = None  # why the link would not work right now


@dataclass(frozen=True)
class MailboxStatus:
    mailbox: str
    provider: str | None  # None if the mailbox has only imported or uploaded files
    connected: bool
    state: MailboxState
    problem: str | None  # what is wrong, and the command that fixes it
    since: datetime | None
    bodies: bool  # True if it is connected and takes in mail without attachments too
    last_sync: datetime | None
    subscribed_until: datetime | None
    attachments: int
    pending: int  # messages not yet fetched, and attachments not yet read
    failed: int
    backfill_listed: int | None  # during a backfill: the number of messages found so far
    backfill_reached: datetime | None  # during a backfill: the time of the oldest message fetched
    queue_state: str  # "no_worker" or "stalled" if such a queue has an overdue job of this mailbox, or else "ok"
    slow_provider: bool

    def record(self) -> Json:
        return {name: timestamp(value) if isinstance(value, datetime) else value for name, value in vars(self).items()}
