"""Saves drafts through IMAP, and sends mail through the same mailbox's SMTP server."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from imapclient import DRAFT, SEEN, IMAPClient

from pipeline.errors import Forbidden, PostroomError
from pipeline.failure_words import connection_failure
from pipeline.settings import Settings
from pipeline.sources.composing import ascii_address, check_size, encoded_size, sender_address, temporary_mime_file
from pipeline.sources.folder_choice import FolderChoice, Role
from pipeline.sources.imap.folders import decode_folder_name, list_folders
from pipeline.sources.imap.login import ImapLogin
from pipeline.sources.imap.session import ImapSession
from pipeline.sources.imap.smtp import SmtpConnection
from pipeline.sources.outbox import OutgoingMessage
from pipeline.sources.protocol import Account

T = TypeVar("T")

# These servers save a sent copy themselves, possibly only after Postroom would have searched for it.
HOSTS_THAT_SAVE_SENT_MAIL = {"smtp.gmail.com", "smtp.googlemail.com", "smtp.office365.com", "smtp-mail.outlook.com"}


class ImapOutbox:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._login = ImapLogin(**account.credentials)

    def check(self, mail: OutgoingMessage, sending: bool) -> None:
        self._check_writable(sending)
        size = encoded_size(mail)
        if sending:
            with closing(SmtpConnection(self._login)) as submission:
                submission.check_size(size)
        else:
            check_size(size, self._run_once(_append_limit), self._login.host)

    def draft(self, mail: OutgoingMessage) -> str:
        self._check_writable(sending=False)
        return self._run_once(partial(self._append, mail=mail, role="drafts", flags=(DRAFT, SEEN)))

    def send(self, mail: OutgoingMessage) -> str | None:
        self._check_writable(sending=True)
        recipients = list(dict.fromkeys(map(ascii_address, (*mail.to, *mail.cc, *mail.bcc))))
        with temporary_mime_file(mail, with_bcc=False) as path, closing(SmtpConnection(self._login)) as submission:
            submission.send(sender_address(mail), recipients, path)
        if str(self._login.smtp_host).lower().rstrip(".") in HOSTS_THAT_SAVE_SENT_MAIL:
            return None
        try:
            self._run_once(partial(self._save_sent_copy, mail=mail))
        except Exception as error:  # noqa: BLE001 - raising here would wrongly imply that nothing was sent
            cause = error if isinstance(error, PostroomError) else f"{connection_failure(error).capitalize()}."
            return f"The message was sent, but no copy could be filed in the sent folder. {cause}"
        return None

    def close(self) -> None:
        """Does nothing, because no connection is kept open."""

    def _check_writable(self, sending: bool) -> None:
        if sending and not self._login.smtp_host:
            command = replace(self._login, write_without_smtp=False).command
            state = "with --no-smtp" if self._login.write_without_smtp else "read-only"
            raise Forbidden(f"{self._login.address} is connected {state}. Run `{command} --write`.")
        self._login.check_writable()

    def _run_once(self, request: Callable[[IMAPClient], T]) -> T:
        """Uses a new session, because a session only retries a request on a reused connection."""
        with closing(ImapSession(self._login)) as session:
            return session.run(request)

    def _save_sent_copy(self, client: IMAPClient, mail: OutgoingMessage) -> None:
        client.select_folder(_find_or_create_folder(client, "sent"), readonly=True)
        if not client.search(["HEADER", "Message-ID", mail.internet_id]):
            self._append(client, mail, "sent", (SEEN,))

    def _append(self, client: IMAPClient, mail: OutgoingMessage, role: Role, flags: tuple[bytes, ...]) -> str:
        check_size(encoded_size(mail), _append_limit(client), self._login.host)
        folder = _find_or_create_folder(client, role)
        with temporary_mime_file(mail, with_bcc=True) as path:
            answer = client.append(folder, path.read_bytes(), flags)
        uid = re.search(rb"\[APPENDUID \d+ (\d+)\]", answer)
        return f"{decode_folder_name(folder)}/{uid[1].decode()}" if uid else mail.internet_id


def _append_limit(client: IMAPClient) -> int | None:
    limits = (re.fullmatch(rb"APPENDLIMIT=(\d+)", capability) for capability in client.capabilities())
    return next((int(limit[1]) for limit in limits if limit), None)


def _find_or_create_folder(client: IMAPClient, role: Role) -> str:
    """Returns the top folder with this role (subfolders inherit the role), and creates it if there is none."""
    if found := [folder for folder in list_folders(client, FolderChoice()) if folder.role == role]:
        return min(found, key=lambda folder: folder.path.count("/")).name
    personal = client.namespace().personal if client.has_capability("NAMESPACE") else None
    name = f"{personal[0][0].decode() if personal else ''}{role.title()}"
    client.create_folder(name)
    client.subscribe_folder(name)
    return name
