"""An IMAP mailbox as a `Source`.

The cursor holds each folder's last STATUS and, as "held", the UIDs skipped for their flags or labels. A moved message
gets a new UID in its new folder and is found there as new mail. Its content hash prevents a duplicate record.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from imapclient import IMAPClient

from pipeline.errors import CursorExpired, PostroomError, ProviderRefused, Unavailable
from pipeline.locations import FolderContents, Location, Moves, StoredMessage
from pipeline.model import Json, Subscription, from_unix_time
from pipeline.settings import Settings
from pipeline.sources.folder_choice import ALL_FOLDERS, FolderChoice, ListedFolder
from pipeline.sources.imap.download import download
from pipeline.sources.imap.folders import GMAIL_CAPABILITY, ImapFolder, list_folders
from pipeline.sources.imap.listing import (
    PAGE_SIZE,
    SelectedFolder,
    folder_status,
    may_have_lost_mail,
    oldest_visible_date,
)
from pipeline.sources.imap.locating import MessageFinder, to_folder
from pipeline.sources.imap.login import ImapLogin
from pipeline.sources.imap.session import ImapSession
from pipeline.sources.protocol import Account, FetchedMessage, Finding, FoundMessage, MessageBatch


class ImapSource:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._account = account
        self._login = ImapLogin(**account.credentials)
        self._session = ImapSession(self._login)
        self._wanted_folders: dict[str, ImapFolder] = {}  # the wanted folders from the most recent listing

    def subscribe(self, current: Subscription | None, secret: str) -> Subscription | None:
        return None

    def unsubscribe(self, current: Subscription) -> None:
        """IMAP has no subscriptions."""

    def close(self) -> None:
        self._session.close()

    def folders(self) -> list[ListedFolder]:
        wanted = self._list_wanted_folders()
        listed = self._session.run(partial(list_folders, choice=FolderChoice()))
        return [ListedFolder(each.path, each.role, each.name in wanted, each.wanted) for each in listed]

    def changes(self, cursor: Json | None) -> Iterator[MessageBatch]:
        folders = self._list_wanted_folders()
        states = {name: state for name, state in (cursor or {}).get("folders", {}).items() if name in folders}
        expired, refused, shrunk = False, {}, []
        for name, folder in folders.items():
            try:
                found, contents, states[name] = self._session.run(
                    partial(self._new_messages, folder=folder, state=states.get(name), first=cursor is None)
                )
            except CursorExpired:
                expired = True
            except ProviderRefused as error:
                refused[name] = error
            else:
                for page in (found[at : at + PAGE_SIZE] for at in range(0, len(found), PAGE_SIZE)):
                    yield MessageBatch(page, moves=Moves({} if folder.all_mail else {each.id: name for each in page}))
                if contents:
                    shrunk.append(contents)
        watched = [to_folder(each, folders.values()) for each in folders.values()]
        yield MessageBatch([], {"folders": states}, Moves(contents=shrunk, folders=watched, missed=cursor is None))
        # Errors are raised last, so that a failing folder does not delay the mail in other folders.
        if expired:
            raise CursorExpired("A folder has to be listed again.")
        if problem := self._first_error(refused):
            raise ProviderRefused(problem)

    def backlog(self, cursor: Json | None) -> MessageBatch:
        """Lists each folder from its highest UID down. Each page comes from the folder with the newest mail left.

        In a folder's state, "end" is the lowest UID listed so far, and "reached" is the last page's median date.
        """
        folders = self._list_wanted_folders()
        todo: Json = dict.fromkeys(folders) if cursor is None else cursor["folders"]
        todo = {name: todo[name] for name in folders if name in todo}
        refused = {}
        for name in sorted(todo, key=lambda name: -todo[name]["reached"] if todo[name] else float("-inf")):
            try:
                found, todo[name] = self._session.run(partial(self._older_page, folder=folders[name], state=todo[name]))
            except ProviderRefused as error:
                refused[name] = error
                continue
            if todo[name] is None:
                del todo[name]
            if found:
                return MessageBatch(found, {"folders": todo} if todo else None)
            if name in todo:
                return MessageBatch([], {"folders": todo})
        if problem := self._first_error(refused):
            raise Unavailable(problem)
        return MessageBatch([])

    def fetch(self, found: FoundMessage, target: Path) -> FetchedMessage | None:
        for location in self._locations(found):
            try:
                identity = download(self._session, location, target, self._account.spend)
            except ProviderRefused:
                if location["folder"] in self._list_wanted_folders():
                    raise
                continue
            if identity:
                return FetchedMessage(
                    received_at=from_unix_time(location["received"]),
                    direction="out" if location["sent"] else "in",
                    identity=identity,
                    authority=f"id:{self._login.authserv_id}" if self._login.authserv_id else None,
                    # At Gmail, a message can be in more folders than the one that listed it.
                    locations=[]
                    if "gmail_id" in location or location != found.hints
                    else [Location(location["folder"], found.id, position=location)],
                )
        return None

    def locate(self, message: StoredMessage) -> list[Location]:
        return self._session.run(lambda client: MessageFinder(client, self._account, message).locations())

    def check(self, current: Subscription | None) -> Iterator[Finding]:
        try:
            self._session.close()  # only a new login verifies the password
            yield from self._findings()
        except PostroomError as error:
            yield Finding(False, str(error))

    def _findings(self) -> Iterator[Finding]:
        login, choice = self._login, self._account.folders
        folders = self._session.run(partial(list_folders, choice=choice))
        yield Finding(True, f"{login.host}:{login.port} accepts the password of {login.username}.")
        for name in sorted({*choice.include, *choice.exclude} - {ALL_FOLDERS}):
            only = self._session.run(partial(list_folders, choice=FolderChoice((name,), (ALL_FOLDERS,))))
            if not any(folder.wanted for folder in only):
                paths = ", ".join(folder.path for folder in folders)
                yield Finding(False, f"No folder is called {name}. Run `{login.command}` with one of: {paths}.")
        wanted = [folder for folder in folders if folder.wanted]
        for folder in wanted:
            try:
                self._session.run(partial(folder_status, folder=folder))
                if start := self._session.run(partial(oldest_visible_date, folder=folder)):
                    yield Finding(
                        start < self._account.since,
                        f"The server may show only the newest part of {folder.path}, which starts on {start:%Y-%m-%d}. "
                        "If you need mail from before that, move it into smaller folders.",
                    )
            except ProviderRefused as error:
                yield Finding(False, self._unreadable_message(folder, error))
        yield Finding(bool(wanted), f"{len(wanted)} of {len(folders)} folders are taken; --include adds others.")
        if self._session.run(lambda client: client.has_capability(GMAIL_CAPABILITY)) and not any(
            f.all_mail for f in folders
        ):
            yield Finding(False, "Archived mail is hidden. In Gmail's settings, under Labels, show All Mail in IMAP.")
        idles = self._session.run(lambda client: client.has_capability("IDLE"))
        yield Finding(True, "The server announces new mail in the inbox." if idles else "New mail is found by polling.")

    def _list_wanted_folders(self) -> dict[str, ImapFolder]:
        listed = self._session.run(partial(list_folders, choice=self._account.folders))
        self._wanted_folders = {folder.name: folder for folder in listed if folder.wanted}
        return self._wanted_folders

    def _new_messages(
        self, client: IMAPClient, folder: ImapFolder, state: Json | None, first: bool
    ) -> tuple[list[FoundMessage], FolderContents | None, Json]:
        current = folder_status(client, folder)
        previous, held = (state["status"], state["held"]) if state else (None, [])
        if previous == current and not (held and "highestmodseq" not in current):
            return [], None, {"status": current, "held": held}
        if previous and (previous["uidvalidity"] != current["uidvalidity"] or previous["uidnext"] > current["uidnext"]):
            raise CursorExpired(f"{folder.path} has been numbered anew.")
        with SelectedFolder(client, folder, self._account) as opened:
            uids = [] if first else opened.between(previous["uidnext"] if previous else 1, current["uidnext"])
            if not previous and len(uids) > PAGE_SIZE:
                raise CursorExpired(f"{folder.path} is new, and big enough to wait behind live mail.")
            still_held = opened.deleted_or_draft()
            found = opened.describe(sorted({*uids, *held} - {*still_held}))
            if first and folder.all_mail and self._account.folders.exclude:
                # This fills `skipped_uids`. The backlog skips the same messages, but cannot record them in this cursor.
                opened.describe(opened.between(1, current["uidnext"]))
            lost_mail = previous and may_have_lost_mail(previous, current)
            contents = FolderContents(folder.name, opened.validity, set(opened.search())) if lost_mail else None
        return found, contents, {"status": current, "held": sorted({*still_held, *opened.skipped_uids})}

    def _older_page(
        self, client: IMAPClient, folder: ImapFolder, state: Json | None
    ) -> tuple[list[FoundMessage], Json | None]:
        current = folder_status(client, folder)
        if state is None or state["validity"] != current["uidvalidity"]:
            state = {"validity": current["uidvalidity"], "end": current["uidnext"], "reached": 0}
        with SelectedFolder(client, folder, self._account) as opened:
            uids = opened.last_page(state["end"])
            found = opened.describe(sorted({*uids} - {*opened.deleted_or_draft()})) if uids else []
        if len(uids) < PAGE_SIZE:
            return found, None
        # The median date is used because old mail that was recently moved here has UIDs among those of new mail.
        reached = found[len(found) // 2].hints["received"] if found else state["reached"]
        return found, state | {"end": uids[0], "reached": reached}

    def _locations(self, found: FoundMessage) -> Iterator[Json]:
        """Yields the message's listed location, then other locations that `changes` might not report as new."""
        listed = found.hints
        if listed["folder"] in self._wanted_folders or listed["folder"] in self._list_wanted_folders():
            yield listed
        if "gmail_id" in listed or listed["folder"] not in self._wanted_folders:
            for folder in sorted(self._list_wanted_folders().values(), key=lambda folder: not folder.all_mail):
                try:
                    yield from self._session.run(partial(self._find_in_folder, folder=folder, listed=listed))
                except ProviderRefused:
                    if "gmail_id" in listed:
                        raise

    def _find_in_folder(self, client: IMAPClient, folder: ImapFolder, listed: Json) -> list[Json]:
        """Finds the message under another Gmail label, or in a renamed folder that may be renamed back unnoticed."""
        if "gmail_id" not in listed and folder_status(client, folder)["uidvalidity"] != listed["validity"]:
            return []
        with SelectedFolder(client, folder, self._account) as opened:
            key = ("X-GM-MSGID", listed["gmail_id"]) if "gmail_id" in listed else ("UID", listed["uid"])
            return [each.hints for each in opened.describe(opened.search(*key))]

    def _first_error(self, refused: dict[str, ProviderRefused]) -> str | None:
        """Returns an error message for the first refused folder that still exists, or None."""
        folders = self._list_wanted_folders() if refused else {}
        return next(
            (self._unreadable_message(folders[name], error) for name, error in refused.items() if name in folders), None
        )

    def _unreadable_message(self, folder: ImapFolder, error: ProviderRefused) -> str:
        return (
            f"The folder {folder.path} cannot be read. {error} "
            f"Repair it at the server, or leave it out: run `{self._login.command}` with --exclude."
        )
