"""The interface through which jobs read mail from a provider.

A source serves one mailbox, makes one request at a time and has no durable state: jobs store its cursors and
subscriptions as JSON. Jobs also do the waiting and retrying. A source raises `Throttled`, `NeedsAuth` or `Unavailable`
if a failure affects the whole mailbox, and `ProviderRefused` if it affects one request. A cursor is a position from
which a listing resumes. The backlog is the mail that arrived before the first sync.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol, runtime_checkable

from pipeline.locations import Location, Moves, StoredMessage
from pipeline.model import Direction, Json, Subscription
from pipeline.settings import Settings
from pipeline.sources.folder_choice import FolderChoice, ListedFolder


@dataclass(frozen=True)
class Account:
    address: str
    credentials: Json = field(repr=False)
    since: datetime  # mail received before this time is ignored
    save_credentials: Callable[[Json], None]  # called when the provider rotates the credentials
    folders: FolderChoice = field(default_factory=FolderChoice)
    spend: Callable[[int], None] = lambda _: None  # call with the quota cost before each request; may raise


@dataclass(frozen=True)
class FoundMessage:
    """A message that may be new. Reporting one twice is harmless."""

    id: str  # the provider's immutable id
    hints: Json = field(default_factory=dict)  # data from the listing that `fetch` needs


@dataclass(frozen=True)
class MessageBatch:
    """One page of messages. The cursor is stored with its page, so set it only if it is safe to resume from there."""

    found: list[FoundMessage]
    cursor: Json | None = None
    moves: Moves = field(default_factory=Moves, compare=False)


@dataclass(frozen=True)
class FetchedMessage:
    received_at: datetime
    direction: Direction = "in"
    identity: str | None = None  # a hash of the content, if the provider's id changes when the message moves
    placeholder: bool = False  # True while a malware scanner has replaced the attachments with a notice
    authority: str | None = None  # the server whose Authentication-Results header is trusted
    locations: Sequence[Location] = field(default=(), compare=False)  # empty if only `locate` can tell


@dataclass(frozen=True)
class Finding:
    """The result of one `doctor` check. The text of a failed check says how to fix the problem."""

    ok: bool
    text: str


# Keeps a connection open until the event is set, calling back once it is listening and whenever mail may have arrived.
# If the connection fails, it raises and is called again. If the server cannot notify, it returns immediately.
Listen = Callable[[Account, Settings, Callable[[], None], threading.Event], None]


class SignInPrompt(Protocol):
    """Interacts with the user who runs `connect`."""

    port: int  # the port on 127.0.0.1 to which the provider redirects the browser

    def visit(self, url: str) -> dict[str, str]:
        """Asks the user to open the URL, and returns the query parameters of the redirect."""

    def tell(self, text: str) -> None: ...


class Source(Protocol):
    def subscribe(self, current: Subscription | None, secret: str) -> Subscription | None:
        """Starts or renews notifications. Returns None if no notification target is configured.

        Every sync calls this. It returns `current` without a request unless renewal is due or the target has changed.
        `secret` is for providers that authenticate a notification by including the secret in it.
        """

    def unsubscribe(self, current: Subscription) -> None: ...

    def check(self, current: Subscription | None) -> Iterator[Finding]:
        """Checks the credentials, scopes, chosen folders and subscription for `doctor`, without side effects."""

    def folders(self) -> list[ListedFolder]:
        """Lists every folder that can be chosen, excluded ones too."""

    def changes(self, cursor: Json | None) -> Iterator[MessageBatch]:
        """Yields the mail that arrived after the cursor. The last batch has a cursor. May raise `CursorExpired`.

        Without a cursor, it finds the current position, and `backlog` reports any mail that this call does not.
        """

    def backlog(self, cursor: Json | None) -> MessageBatch:
        """Returns one page of the mail received since `Account.since`. The last page has no cursor."""

    def fetch(self, found: FoundMessage, target: Path) -> FetchedMessage | None:
        """Writes the raw MIME to `target`. Returns None if the message was deleted or is now in an excluded folder."""

    def locate(self, message: StoredMessage) -> list[Location]:
        """Returns the folders that hold the message now, excluded ones too. Returns none if it was deleted."""

    def close(self) -> None: ...


@runtime_checkable
class HasUnstableIds(Protocol):
    """A source whose provider can give a message a new id, although its ids are meant to be immutable."""

    def exists(self, id: str) -> bool:
        """Returns whether a message with this id exists in any folder that the mailbox's owner can see."""
