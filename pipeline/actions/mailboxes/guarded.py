"""Connects, changes and disconnects mailboxes for a signed-in caller, through the guard.

No method logs in with a stored password or with a secret from the server's environment. Each takes the secret from its
caller, so a caller cannot have one that it does not know sent to a server of its choice.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import SecretStr

from pipeline.actions.guard import Guard, Permit, WriteRequest
from pipeline.actions.mailboxes import Mailboxes, MailboxOptions, parse_address
from pipeline.actions.mailboxes.logins import microsoft_app_credentials
from pipeline.errors import Forbidden
from pipeline.model import Caller, Json, Scope
from pipeline.settings import Settings
from pipeline.sources.folder_choice import FolderChoice, ListedFolder
from pipeline.sources.gmail.auth import connecting as google
from pipeline.sources.gmail.auth.credentials import load_uploaded_credentials
from pipeline.sources.imap.credentials import obtain_credentials
from pipeline.sources.imap.login import ImapLogin


@dataclass(frozen=True)
class NewConnection:
    """A mailbox to connect, and what it takes. An option that is None keeps its earlier value or its default."""

    address: str
    since: datetime | None = None
    folders: FolderChoice | None = None
    bodies: bool | None = None


@dataclass(frozen=True)
class PendingSignIn:
    """A sign-in at Google or Microsoft that waits for the browser to return. It holds secrets."""

    provider: str
    registration: Json = field(repr=False)  # the OAuth client, and the access that was asked for
    flow: Json = field(repr=False)  # the `auth_uri` to open, the `state`, and the PKCE verifier


class GuardedMailboxes:
    def __init__(
        self, mailboxes: Mailboxes, guard: Guard, settings: Settings, wake_workers: Callable[[], None]
    ) -> None:
        self._mailboxes = mailboxes
        self._guard = guard
        self._settings = settings
        self._wake_workers = wake_workers

    def login_details(self, caller: Caller, name: str) -> Json:
        _check_admin(caller)
        return self._mailboxes.login_details(name)

    def options(self, caller: Caller, name: str) -> MailboxOptions:
        _check_admin(caller)
        return self._mailboxes.options(name)

    def folders(self, caller: Caller, name: str) -> list[ListedFolder]:
        _check_admin(caller)
        return self._mailboxes.folders(name)

    def connect_imap(self, caller: Caller, new: NewConnection, login: ImapLogin, implicit_tls: bool | None) -> None:
        with self._authorize(caller, "connect", new.address) as permit:
            permit.result |= {"host": login.host[:255], "port": login.port}
            self._store("imap", new, obtain_credentials(login, implicit_tls), permit)

    def connect_microsoft_app(
        self, caller: Caller, new: NewConnection, client_id: str, tenant: str, secret: str, write: bool
    ) -> list[str]:
        """Returns warnings for the caller."""
        warnings: list[str] = []
        with self._authorize(caller, "connect", new.address) as permit:
            settings = self._settings.model_copy(update={"graph_client_secret": SecretStr(secret)})
            credentials = microsoft_app_credentials(new.address, client_id, tenant, settings, write, warnings.append)
            self._store("graph", new, credentials, permit)
        return warnings

    def connect_google(
        self, caller: Caller, new: NewConnection, file: bytes, choices: Json, port: int, state: str
    ) -> PendingSignIn | list[str]:
        """An OAuth client's file begins a sign-in. Any other file connects at once, which returns its warnings."""
        from pipeline.sources.gmail.auth.sign_in import begin_sign_in

        warnings: list[str] = []
        with self._authorize(caller, "connect", new.address) as permit:
            stored = load_uploaded_credentials(file, new.address, self._settings)
            if stored["type"] == "client":
                flow = begin_sign_in(stored, new.address, *google.sign_in_scopes(choices), port, state)
                permit.incomplete = True
                return PendingSignIn("gmail", stored | {"choices": choices}, flow)
            credentials = google.verified_credentials(stored, choices, new.address, self._settings, warnings.append)
            self._store("gmail", new, credentials, permit)
        return warnings

    def begin_microsoft_sign_in(
        self, caller: Caller, address: str, client_id: str, tenant: str, user: str, write: bool, port: int, state: str
    ) -> PendingSignIn:
        from pipeline.sources.graph.auth.sign_in import begin_sign_in, delegated_registration

        with self._authorize(caller, "connect", address) as permit:
            stored = delegated_registration(address, client_id, tenant, user and parse_address(user), write)
            permit.incomplete = True
            return PendingSignIn("graph", stored, begin_sign_in(address, stored, self._settings, port, state))

    def finish_sign_in(
        self, caller: Caller, new: NewConnection, pending: PendingSignIn, answer: dict[str, str]
    ) -> None:
        """`answer` holds the query parameters of the provider's redirect."""
        address, stored, settings = new.address, pending.registration, self._settings
        with self._authorize(caller, "connect", address) as permit:
            if pending.provider == "gmail":
                from pipeline.sources.gmail.auth.sign_in import finish_sign_in

                tokens = finish_sign_in(stored, pending.flow, answer)
                credentials = google.verified_credentials(tokens, stored["choices"], address, settings, lambda _: None)
            else:
                from pipeline.sources.graph.auth import sign_in as microsoft

                reply = microsoft.finish_sign_in(address, stored, settings, pending.flow, answer)
                credentials = microsoft.verified_credentials(address, stored, reply, settings)
            self._store(pending.provider, new, credentials, permit)

    def change(
        self, caller: Caller, name: str, since: datetime | None, folders: FolderChoice, bodies: bool
    ) -> MailboxOptions:
        """`folders` replaces the earlier choice."""
        with self._authorize(caller, "mailbox set", name) as permit:
            return self._mailboxes.change(name, since, folders, True, bodies, permit)

    def disconnect(self, caller: Caller, name: str) -> str | None:
        with self._authorize(caller, "disconnect", name) as permit:
            return self._mailboxes.disconnect(name, permit)

    def _store(self, provider: str, new: NewConnection, credentials: Json, permit: Permit) -> None:
        self._mailboxes.connect(provider, new.address, credentials, new.since, new.folders, new.bodies, permit)

    @contextmanager
    def _authorize(self, caller: Caller, action: str, address: str) -> Iterator[Permit]:
        # A mail server's error text can quote what it was sent, so it is left out of the audit row.
        with self._guard.authorize(caller, WriteRequest(action, address, Scope.ADMIN, redact_errors=True)) as permit:
            _check_admin(caller)
            yield permit
        self._wake_workers()


def _check_admin(caller: Caller) -> None:
    if not caller.is_global_admin:
        raise Forbidden("Only the operator and admins with all mailboxes may set up a mailbox.")
