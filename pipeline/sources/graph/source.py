"""A Microsoft 365 mailbox as a `Source`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from pipeline.errors import ProviderRefused
from pipeline.locations import FolderContents, Location, Moves, StoredMessage
from pipeline.model import Json, Subscription, now, timestamp
from pipeline.settings import Settings
from pipeline.sources.folder_choice import ListedFolder
from pipeline.sources.graph import delta, poll_schedule, subscriptions
from pipeline.sources.graph.checks import findings
from pipeline.sources.graph.client import NEXT_LINK, PAGE_SIZE, GraphClient, query
from pipeline.sources.graph.defender_placeholder import is_placeholder
from pipeline.sources.graph.failures import AccessDenied, MimeExportFailed, NotFound
from pipeline.sources.graph.folders import FolderTree, GraphFolder
from pipeline.sources.graph.mime_fallback import build_mime
from pipeline.sources.protocol import Account, FetchedMessage, Finding, FoundMessage, MessageBatch

METADATA_FIELDS = ["receivedDateTime", "parentFolderId"]


class GraphSource:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._since = account.since.replace(microsecond=0)  # Graph's times are whole seconds
        self._account = account
        # Mail.Read.Shared allows reading a mailbox but not subscribing to it.
        self._hook_url = None if account.credentials.get("shared") else settings.hook_url("graph")
        self._client = GraphClient(account, settings)
        self._folders = FolderTree(self._client, account.folders)

    def subscribe(self, current: Subscription | None, secret: str) -> Subscription | None:
        return subscriptions.ensure_subscription(self._client, current, self._hook_url, secret)

    def unsubscribe(self, current: Subscription) -> None:
        subscriptions.remove(self._client, current.id)

    def check(self, current: Subscription | None) -> Iterator[Finding]:
        return findings(self._client, self._account, self._hook_url, current)

    def folders(self) -> list[ListedFolder]:
        return [self._account.folders.listed(each.path, each.role) for each in self._folders.walk()]

    def changes(self, cursor: Json | None) -> Iterator[MessageBatch]:
        """Reads each due folder from its position, or in full if it has none. `poll_schedule` explains the marks."""
        # The first sync leaves older mail to the backlog and cannot be resumed, so only its last batch has a cursor.
        earliest = self._since if cursor else max(self._since, now().replace(microsecond=0))
        folders = self._folders.list_wanted()
        positions, marks = (
            {each.id: (cursor or {}).get(key, {}).get(each.id) for each in folders} for key in ("folders", "marks")
        )
        refusal = None
        for folder in poll_schedule.due_folders(self._client, folders, marks):
            mark = marks[folder.id]
            marks[folder.id], had_entries = None, False  # the folder stays due if the sync is interrupted
            try:
                for entries, position in delta.read_delta(self._client, folder.id, positions[folder.id], self._since):
                    positions[folder.id] = position
                    found = [_to_found_message(entry, folder) for entry in entries if _may_be_new(entry, earliest)]
                    if entries:
                        had_entries = True
                        position = {"folders": dict(positions), "marks": dict(marks)}
                        yield MessageBatch(found, position if cursor else None, _to_moves(entries, folder))
                marks[folder.id] = poll_schedule.updated_mark(folder, mark, had_entries)
            except NotFound:
                del positions[folder.id]
                # Graph also returns 404 for a folder that it lists but does not allow a delta query on.
                if any(each.id == folder.id for each in self._folders.list_wanted()):
                    refusal = ProviderRefused(
                        f"Microsoft Graph lists the folder {folder.path!r} of {self._client.address}, but does not "
                        "give its mail. Check that Postroom has access to the whole mailbox, or --exclude the folder."
                    )
            except ProviderRefused as error:
                refusal = error  # raised at the end, so that the other folders are still read
        empty = [FolderContents(each.id) for each in folders if not each.count]  # their deltas are not read
        moves = Moves(contents=empty, folders=[each.to_folder() for each in folders], missed=cursor is None)
        yield MessageBatch([], {"folders": positions, "marks": marks}, moves)
        if refusal:
            raise refusal

    def backlog(self, cursor: Json | None) -> MessageBatch:
        """Lists newest first. The cursor is a time, since Graph's offset links skip a message after a deletion.

        The cursor also holds the folders that were wanted at the start. A folder can be moved to the trash and back
        between two syncs, and no delta query would list its old mail again.
        """
        wanted = cursor.get("wanted", {}) if cursor else {each.id: each.hints for each in self._folders.list_wanted()}
        period = f"receivedDateTime ge {timestamp(self._since)}"
        if cursor:
            period += f" and receivedDateTime lt {cursor['before']}"
        listing = query(
            self._client.mailbox.messages,
            select=METADATA_FIELDS,
            filter=period,
            orderby=["receivedDateTime desc"],
            top=PAGE_SIZE,
        )
        found: list[FoundMessage] = []
        hints_for = cache(lambda folder_id: wanted.get(folder_id) or self._hints_if_wanted(folder_id))
        for page in self._client.pages(listing):
            messages = page["value"]
            for each in messages:
                if (hints := hints_for(each["parentFolderId"])) is not None:
                    found.append(FoundMessage(each["id"], hints))
            if messages and NEXT_LINK in page:
                # The next page repeats the last message's second, since more messages may have that time.
                before = timestamp(_received_at(messages[-1]) + timedelta(seconds=1))
                if not cursor or before < cursor["before"]:
                    return MessageBatch(found, {"before": before, "wanted": wanted})
        return MessageBatch(found)

    def _hints_if_wanted(self, folder_id: str) -> Json | None:
        try:
            folder = self._folders.find_wanted(folder_id)
        except NotFound:
            return {}  # the deleted folder's mail may have been moved, so `fetch` decides
        return folder.hints if folder else None

    def fetch(self, found: FoundMessage, target: Path) -> FetchedMessage | None:
        try:
            return self._fetch(found, target)
        except AccessDenied as error:
            self._folders.list_wanted()  # raises `AccessDenied` if the whole mailbox is inaccessible
            raise ProviderRefused(f"Microsoft Graph denies access to the message {found.id}.") from error

    def _fetch(self, found: FoundMessage, target: Path) -> FetchedMessage | None:
        message = self._client.mailbox.messages.by_message_id(found.id)
        try:
            metadata = self._client.json(query(message, select=METADATA_FIELDS))
        except NotFound:
            return None
        folder_id = metadata["parentFolderId"]
        folder = (
            self._folders.find_wanted(folder_id, found.hints) if found.hints else self._folders.find_polled(folder_id)
        )
        if folder is None or _received_at(metadata) < self._since:
            return None
        try:
            try:
                self._client.download(message.content.to_get_request_information(), target)
            except MimeExportFailed:
                build_mime(self._client, message, target)
        except NotFound:
            return None
        return FetchedMessage(
            _received_at(metadata),
            folder.direction,
            placeholder=is_placeholder(target),
            authority="exchange",
            locations=[folder.location_of(found.id)],
        )

    def locate(self, message: StoredMessage) -> list[Location]:
        found = []
        for id in sorted({each.source for each in message.locations} or {message.source}):
            with suppress(NotFound):
                request = query(self._client.mailbox.messages.by_message_id(id), select=METADATA_FIELDS)
                if not self._folders.holds_deleted_mail(folder_id := self._client.json(request)["parentFolderId"]):
                    found.append(self._folders.find_any(folder_id).location_of(id))
        return found

    def exists(self, id: str) -> bool:
        try:
            metadata = self._client.json(query(self._client.mailbox.messages.by_message_id(id), select=METADATA_FIELDS))
        except NotFound:
            return False
        return not self._folders.holds_deleted_mail(metadata["parentFolderId"])

    def close(self) -> None:
        """Does nothing, because connections and tokens are shared by the whole process."""


def _received_at(message: Json) -> datetime:
    return datetime.fromisoformat(message["receivedDateTime"]).astimezone(UTC)


def _may_be_new(entry: Json, earliest: datetime) -> bool:
    """A delta entry can lack its date. Such an entry is kept, and `fetch` checks the date."""
    return not entry.get("receivedDateTime") or _received_at(entry) >= earliest


def _to_moves(entries: list[Json], folder: GraphFolder) -> Moves:
    removed = {entry["id"] for entry in entries if "@removed" in entry}
    return Moves({entry["id"]: None if entry["id"] in removed else folder.id for entry in entries})


def _to_found_message(entry: Json, folder: GraphFolder) -> FoundMessage:
    """Graph may report a message moved out and back only as removed. Without hints, `fetch` looks up its folder."""
    return FoundMessage(entry["id"], {} if "@removed" in entry else folder.hints)
