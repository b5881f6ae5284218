"""A Gmail mailbox as a `Source`. The sync cursor is a history id; the backlog cursor is a page token."""

import base64
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import cast

from pipeline.errors import CursorExpired, ProviderRefused
from pipeline.locations import Location, Moves, StoredMessage
from pipeline.model import MB, Json, Subscription, now
from pipeline.settings import Settings
from pipeline.sources.folder_choice import ListedFolder, Role
from pipeline.sources.gmail import checks
from pipeline.sources.gmail.api import GmailApi
from pipeline.sources.gmail.failures import RequestRejected
from pipeline.sources.gmail.labels import LabelFilter, is_folder, label_folders, label_locations
from pipeline.sources.gmail.replies import HistoryPage, MessagePage, MessageRef, Summary, Watch
from pipeline.sources.protocol import Account, FetchedMessage, Finding, FoundMessage, MessageBatch

RENEW_AFTER = timedelta(days=1)
# Search can lag behind delivery, so mail from just before a new cursor may be in neither history nor backlog. That
# period is searched again at each of these delays, in seconds, after the cursor was created. The cursor stores
# its creation time as "made", and the delays that remain as "looks".
RECHECK_SECONDS = (600, 3600)
DECODE_CHUNK_SIZE = MB  # a multiple of 4, so that each chunk of base64 can be decoded separately


class GmailSource:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._account = account
        self._settings = settings
        self._topic = settings.gmail_topic
        self._api = GmailApi(account, settings)

    def subscribe(self, current: Subscription | None, secret: str) -> Subscription | None:
        if not self._topic:
            return None
        if current and current.target == self._topic and now() < current.renew_at:
            return current
        try:
            expires_at = self._watch(self._topic).expiration
        except RequestRejected as error:
            raise ProviderRefused(
                f"{error} Check that POSTROOM_GMAIL_TOPIC names a topic in the project of the OAuth client, "
                "and that gmail-api-push@system.gserviceaccount.com may publish to it."
            ) from None
        renew_at = now() + min(RENEW_AFTER, (expires_at - now()) / 2)
        return Subscription(self._account.address.lower(), self._topic, expires_at, renew_at)

    def unsubscribe(self, current: Subscription) -> None:
        self._api.stop()

    def check(self, current: Subscription | None) -> Iterator[Finding]:
        return checks.check(self._api, self._account, self._settings, current)

    def folders(self) -> list[ListedFolder]:
        labels = label_folders(self._api.label_names())
        return [self._account.folders.listed(each.path, cast(Role | None, each.role)) for each in labels]

    def changes(self, cursor: Json | None) -> Iterator[MessageBatch]:
        if cursor is None:
            history_id, made = self._api.profile().history_id, int(now().timestamp())
            moves = Moves(folders=label_folders(self._api.label_names()), missed=True)
            yield MessageBatch([], {"history_id": history_id, "made": made, "looks": list(RECHECK_SECONDS)}, moves)
            return
        page = self._history(cursor, None)
        while page.next_page_token:
            # Every page has the mailbox's current history id, which is only safe to store after the last page.
            yield self._to_batch(page, None)
            page = self._history(cursor, page.next_page_token)
        cursor = cursor | {"history_id": page.history_id}
        yield self._to_batch(page, cursor)
        looks = cursor.get("looks", [])
        if (later := [look for look in looks if cursor["made"] + look > now().timestamp()]) != looks:
            yield MessageBatch(list(self._search_around(cursor["made"])), cursor | {"looks": later})

    def backlog(self, cursor: Json | None) -> MessageBatch:
        try:
            page = self._search(cursor["page_token"] if cursor else None)
        except RequestRejected as error:
            if not cursor or error.status != 400:
                raise
            page = self._search(None)  # the stored page token has expired, and listing twice is harmless
        found = [FoundMessage(message.id) for message in page.messages]
        return MessageBatch(found, {"page_token": page.next_page_token} if page.next_page_token else None)

    def fetch(self, found: FoundMessage, target: Path) -> FetchedMessage | None:
        try:
            # Listings have no labels. Fetching the labels first avoids downloading excluded mail.
            if self._account.folders.exclude and not self._wants(self._api.summary(found.id)):
                return None
            message = self._api.raw_message(found.id)
        except RequestRejected as error:
            if error.status == 404:
                return None
            raise
        if not (self._account.folders.exclude or self._wants(message)):
            return None
        if not message.raw:
            if "CHAT" in message.label_ids:  # Gmail lists old chats among the mail
                return None
            raise ProviderRefused(f"Gmail gave no content for the message {found.id}.")
        _decode_into(target, message.raw)
        return FetchedMessage(
            message.internal_date,
            "out" if "SENT" in message.label_ids else "in",
            authority="gmail",
            locations=label_locations(found.id, message.label_ids),
        )

    def locate(self, message: StoredMessage) -> list[Location]:
        try:
            return label_locations(message.source, self._api.summary(message.source).label_ids)
        except RequestRejected as error:
            if error.status == 404:
                return []
            raise

    def close(self) -> None:
        self._api.close()

    def _watch(self, topic: str) -> Watch:
        try:
            return self._api.watch(topic)
        except RequestRejected as error:
            if "only one user push notification client" not in str(error).lower():
                raise
        self._api.stop()
        return self._api.watch(topic)

    def _labels(self) -> LabelFilter:
        """Not cached, since labels can change at any time. Label names only matter if a folder is excluded."""
        choice = self._account.folders
        return LabelFilter(choice, self._api.label_names() if choice.exclude else {})

    def _wants(self, message: Summary) -> bool:
        return message.internal_date >= self._account.since and self._labels().wants(message.label_ids)

    def _search(self, page_token: str | None, start: int = 0, end: int | None = None) -> MessagePage:
        # Gmail reads a date as midnight in California, so use seconds. Subtract one, as `after` may be exclusive.
        after, choice = max(int(self._account.since.timestamp()), start) - 1, self._account.folders
        terms = [f"after:{after}"] if after > 0 else []
        terms += [f"before:{end}"] if end else []
        terms += [] if choice.wants("drafts", "drafts") else ["-in:drafts"]
        spam_and_trash = choice.wants("spam", "spam") or choice.wants("trash", "trash")
        return self._api.messages(" ".join(terms), page_token, spam_and_trash=spam_and_trash)

    def _search_around(self, moment: int) -> Iterator[FoundMessage]:
        token = None
        while True:
            page = self._search(token, moment - RECHECK_SECONDS[-1], moment + RECHECK_SECONDS[0])
            yield from (FoundMessage(message.id) for message in page.messages)
            if not (token := page.next_page_token):
                return

    def _to_batch(self, page: HistoryPage, cursor: Json | None) -> MessageBatch:
        """The labels are listed every time, because renaming one leaves no trace in the history."""
        names = self._api.label_names()
        changes = (change for record in page.history for change in (*record.labels_added, *record.labels_removed))
        moved = dict.fromkeys(change.message.id for change in changes if any(map(is_folder, change.label_ids)))
        moved |= dict.fromkeys(change.message.id for record in page.history for change in record.messages_deleted)
        found = self._new_messages(
            page, LabelFilter(self._account.folders, names if self._account.folders.exclude else {})
        )
        return MessageBatch(found, cursor, Moves(moved, folders=label_folders(names)))

    def _new_messages(self, page: HistoryPage, labels: LabelFilter) -> list[FoundMessage]:
        """Returns new messages, and messages that a label change may have made wanted."""
        none = frozenset[str]()
        messages: list[MessageRef] = []
        for record in page.history:
            added = (change.message for change in record.messages_added)
            # History entries may omit labels, so an empty set does not mean that the message is archived.
            messages += (each for each in added if not each.label_ids or labels.wants(each.label_ids))
            # `fetch` decides if these are wanted: a move is two changes, and the labels here may be from between them.
            messages += (each.message for each in record.labels_added if labels.may_become_wanted(each.label_ids, none))
            messages += (
                each.message for each in record.labels_removed if labels.may_become_wanted(none, each.label_ids)
            )
        return [FoundMessage(id) for id in dict.fromkeys(message.id for message in messages)]

    def _history(self, cursor: Json, page_token: str | None) -> HistoryPage:
        try:
            return self._api.history(cursor["history_id"], page_token)
        except RequestRejected as error:
            if error.status == 404:
                raise CursorExpired(f"Gmail no longer has the history of {self._account.address}.") from None
            raise


def _decode_into(target: Path, raw: str) -> None:
    with target.open("wb") as file:
        for start in range(0, len(raw), DECODE_CHUNK_SIZE):
            piece = raw[start : start + DECODE_CHUNK_SIZE]
            try:
                file.write(base64.b64decode(piece + "=" * (-len(piece) % 4), altchars="-_", validate=True))
            except ValueError:
                raise ProviderRefused("Gmail sent a message that is not valid base64.") from None
