"""Finds a stored message on an IMAP server, where its UID changes with every move."""

import re
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from imapclient import DELETED, IMAPClient

from pipeline.errors import ProviderRefused
from pipeline.model import Json, derive_id, from_unix_time
from pipeline.sources.imap.download import download
from pipeline.sources.imap.folders import GMAIL_CAPABILITY, ImapFolder
from pipeline.sources.imap.listing import PAGE_SIZE, received_at
from pipeline.sources.imap.session import ImapSession
from pipeline.sources.organizer import StoredMessage
from pipeline.sources.protocol import Account

MAX_DOWNLOADS_PER_SEARCH = 20

_SOURCE = re.compile(r"(.*);UIDVALIDITY=(\d+);UID=(\d+);(\d{8}T\d{6}Z)", re.DOTALL)


@dataclass(frozen=True)
class ServerMessage:
    position: Json  # "folder", "validity", "uid" and "received", as in a listing's hints
    flags: frozenset[bytes]  # in lower case
    labels: frozenset[str]  # Gmail's, in modified UTF-7
    id_header: str


class MessageFinder:
    def __init__(self, session: ImapSession, account: Account) -> None:
        self._session = session
        self._account = account

    def find(
        self, message: StoredMessage, folders: Sequence[ImapFolder], also_in: Collection[str] = ()
    ) -> ServerMessage | None:
        """Looks where the message was last seen, then in `also_in`, then in every other folder."""
        seen = message.locator or _first_position(message.source, folders)
        paths = {folder.name: folder.path for folder in folders}
        if seen.get("folder") in paths and (found := self._at(message, seen)):
            return found
        for names in ([name for name in paths if name in also_in], [name for name in paths if name not in also_in]):
            copies: list[ServerMessage] = []
            refusals = []
            for name in names:
                try:
                    copies += filter(None, [self._search(message, name, seen.get("received"))])
                except ProviderRefused as error:
                    refusals.append(f"The message may be in {paths[name]}, which cannot be read. {error}")
            if len(copies) > 1:
                places = " and ".join(paths[each.position["folder"]] for each in copies)
                raise ProviderRefused(f"The message has copies in {places}. Change the right one in a mail program.")
            if copies:
                return copies[0]
            if refusals:
                raise ProviderRefused(refusals[0])
        return None

    def in_folder(self, message: StoredMessage, position: Json) -> ServerMessage | None:
        """Looks in the position's folder only. The position may lack the UID."""
        return self._at(message, position) or self._search(message, position["folder"], position["received"])

    def by_gmail_id(self, message: StoredMessage, folders: Sequence[str]) -> ServerMessage | None:
        if re.fullmatch("[0-9a-f]{1,16}", message.source):  # mail that was imported from a file has another source
            criteria = ["X-GM-MSGID", int(message.source, 16)]
            for name in folders:
                if found := self._session.run(partial(_matching, folder=name, criteria=criteria)):
                    return found[0]
        return None

    def _at(self, message: StoredMessage, position: Json) -> ServerMessage | None:
        """A server that was restored from a backup can reuse a UID, so the UID alone proves nothing."""
        if "uid" not in position:
            return None
        criteria = ["UID", position["uid"]]
        for found in self._session.run(partial(_matching, folder=position["folder"], criteria=criteria)):
            same_place = all(found.position[key] == position.get(key) for key in ("validity", "uid", "received"))
            same_header = message.internet_id and found.id_header.strip("<>") == message.internet_id.strip("<>")
            if (same_place and same_header) or self._has_same_content(message, found):
                return found
        return None

    def _search(self, message: StoredMessage, folder: str, received: int | None) -> ServerMessage | None:
        """Any sender can repeat a Message-ID, so the content decides. Of equal copies, it returns the last added."""
        if message.internet_id and re.fullmatch(r"[\w.@<>+=$/-]+", message.internet_id, re.ASCII):
            criteria: list[object] = ["HEADER", "Message-ID", message.internet_id]
            candidates = self._session.run(partial(_matching, folder=folder, criteria=criteria))
        elif received is not None:
            day = from_unix_time(received).date()  # SEARCH compares days in the server's time zone
            criteria = ["SINCE", day - timedelta(days=1), "BEFORE", day + timedelta(days=2)]
            nearby = self._session.run(partial(_matching, folder=folder, criteria=criteria))
            candidates = [each for each in nearby if each.position["received"] == received]
        else:
            return None
        for candidate in candidates[:MAX_DOWNLOADS_PER_SEARCH]:
            if self._has_same_content(message, candidate):
                return candidate
        if len(candidates) > MAX_DOWNLOADS_PER_SEARCH:
            raise ProviderRefused(f"{len(candidates)} messages there look like it. Change it in a mail program.")
        return None

    def _has_same_content(self, message: StoredMessage, found: ServerMessage) -> bool:
        """The id of a message from IMAP is derived from the hash of its content."""
        with tempfile.TemporaryDirectory() as folder:
            digest = download(self._session, found.position, Path(folder) / "message", self._account.spend)
        return digest is not None and derive_id("msg", self._account.address, digest) == message.id


def _first_position(source: str, folders: Sequence[ImapFolder]) -> Json:
    """Returns the position that the message had when it was fetched."""
    if not (parts := _SOURCE.fullmatch(source)):
        return {}
    return {
        "folder": next((folder.name for folder in folders if folder.path == parts[1]), None),
        "validity": int(parts[2]),
        "uid": int(parts[3]),
        "received": int(datetime.fromisoformat(parts[4]).timestamp()),
    }


def _matching(client: IMAPClient, folder: str, criteria: list[object]) -> list[ServerMessage]:
    """Returns the highest UID first, without the mail marked as deleted that some programs leave after a move."""
    opened = client.select_folder(folder, readonly=True)
    uids = sorted(client.search(criteria), reverse=True) if opened[b"EXISTS"] else []
    items = ["FLAGS", "INTERNALDATE", "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID)]"]
    if client.has_capability(GMAIL_CAPABILITY):
        items.append("X-GM-LABELS")
    found = []
    for at in range(0, len(uids), PAGE_SIZE):
        for uid, data in client.fetch(uids[at : at + PAGE_SIZE], items).items():
            flags = frozenset(map(bytes.lower, data.get(b"FLAGS", ())))
            if b"INTERNALDATE" not in data or DELETED.lower() in flags:
                continue
            received = int(received_at(data).timestamp())
            header = next((value for key, value in data.items() if key.startswith(b"BODY[")), None) or b""
            labels = data.get(b"X-GM-LABELS") or ()
            found.append(
                ServerMessage(
                    {"folder": folder, "validity": opened[b"UIDVALIDITY"], "uid": uid, "received": received},
                    flags,
                    frozenset(
                        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in labels
                    ),
                    header.partition(b":")[2].strip().decode(errors="replace"),
                )
            )
    return found
