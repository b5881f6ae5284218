"""Connects and logs in to an IMAP server. The password is only sent over TLS, except on loopback."""

import logging
import re
import shlex
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import truststore
from imapclient import IMAPClient, SocketTimeout
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from pipeline.errors import Forbidden, NeedsAuth, PostroomError, Throttled, Unavailable
from pipeline.settings import is_loopback
from pipeline.sources.imap.connection import MinimumRateClient

logging.getLogger("imapclient").setLevel(logging.WARNING)  # lower levels log the protocol traffic

TLS_PORT = 993
SUBMISSION_PORT = 587
TIMEOUT = SocketTimeout(connect=15, read=60)
BUSY_SECONDS = 60  # the pause after a server reports that it is busy

_BUSY_CODE = re.compile(r"\[(UNAVAILABLE|LIMIT|INUSE|OVERQUOTA|THROTTLED)\]")
# This is only matched against login responses. Other responses quote folder names, which can contain any words.
_BUSY_WORDS = re.compile(r"too many|maximum number|bandwidth|temporar|try (again )?later", re.IGNORECASE)
# imaplib sends the user name of a LOGIN without quotes, which is safe only for these characters.
_SAFE_UNQUOTED = re.compile(r"[\w.@+'=/-]+", re.ASCII)


@dataclass(frozen=True)
class ImapLogin:
    """The fields of this class are stored as the mailbox's credentials."""

    address: str
    host: str
    port: int
    username: str
    password: str = field(repr=False)
    implicit_tls: bool = True  # otherwise STARTTLS
    ca_file: str | None = None
    ca: str | None = None  # the certificates from `ca_file`, since workers may run on other machines
    authserv_id: str | None = None  # the server name in the Authentication-Results header that is trusted
    smtp_host: str | None = None  # None if the mailbox cannot send
    smtp_port: int = SUBMISSION_PORT
    smtp_implicit_tls: bool = False
    smtp_username: str | None = None  # set if the SMTP server rejects `username`
    write_without_smtp: bool = False  # the mailbox allows drafts and organizing, but cannot send

    @property
    def command(self) -> str:
        options = {
            "--host": self.host,
            "--port": self.port != TLS_PORT and str(self.port),
            "--username": self.username != self.address and self.username,
            "--ca-file": self.ca_file
            or (self.ca and "FILE"),  # a certificate that was given in the console has no file
            "--authserv-id": self.authserv_id,
            "--smtp-host": self.smtp_host,
            "--smtp-port": self.smtp_port != SUBMISSION_PORT and str(self.smtp_port),
        }
        given = [word for name, value in options.items() if value for word in (name, value)]
        write = ["--write"] if self.smtp_host else ["--write", "--no-smtp"] if self.write_without_smtp else []
        return shlex.join(["postroom", "connect", "imap", self.address, *given, *write])

    def check_writable(self) -> None:
        if not (self.smtp_host or self.write_without_smtp):
            raise Forbidden(
                f"{self.address} is connected read-only. Run `{self.command} --write`. "
                "Add --no-smtp if it need not send mail."
            )

    def tls_context(self) -> ssl.SSLContext:
        """Trusts the --ca-file, or else the operating system: python.org's macOS Python has no root certificates."""
        if self.ca:
            return ssl.create_default_context(cadata=self.ca)
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()  # so that SSL_CERT_FILE counts on macOS and Windows too
        return context

    def open(self) -> IMAPClient:
        context = self.tls_context()
        with self.translate_errors(), ExitStack() as on_failure:
            client = MinimumRateClient(
                self.host, self.port, ssl=self.implicit_tls, ssl_context=context, timeout=TIMEOUT
            )
            on_failure.callback(disconnect, client)
            client.normalise_times = False
            client.folder_encode = False  # folder names are sent back to the server exactly as received
            if not self.implicit_tls:
                if client.has_capability("STARTTLS"):
                    client.starttls(context)
                elif not is_loopback(self.host):
                    raise Unavailable(
                        f"{self.host}:{self.port} offers no encryption, so the password was not sent. "
                        f"Connect with --port {TLS_PORT}, or turn on STARTTLS at the server."
                    )
            self._sign_in(client)
            _send_client_id(client)
            on_failure.pop_all()
        return client

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Converts connection and protocol errors to `Unavailable` or `Throttled`, which affect the whole mailbox."""
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"The certificate of {self.host} is not trusted ({error.verify_message}), so the password was not "
                "sent. Check --host, or name the authority that signed it with --ca-file."
            ) from error
        except (OSError, IMAPClientError) as error:
            raise self.throttled(error) or Unavailable(
                f"The IMAP connection to {self.host}:{self.port} failed: {error_text(error)}."
            ) from error

    def throttled(self, error: Exception) -> Throttled | None:
        if isinstance(error, IMAPClientError) and _BUSY_CODE.search(str(error)):
            return self._busy(error_text(error))
        return None

    def _busy(self, reason: str) -> Throttled:
        return Throttled(f"{self.host} is busy, and is asked again shortly: {reason}.", BUSY_SECONDS)

    def _sign_in(self, client: IMAPClient) -> None:
        """Prefers LOGIN, since iCloud offers AUTHENTICATE PLAIN but is reported to refuse it."""
        can_use_login = (
            _SAFE_UNQUOTED.fullmatch(self.username)
            and self.password.isascii()
            and not client.has_capability("LOGINDISABLED")
        )
        try:
            if client.has_capability("AUTH=PLAIN") and not can_use_login:
                client.plain_login(self.username, self.password)
            elif (self.username + self.password).isascii():
                client.login(self.username, self.password)
            else:
                raise NeedsAuth(f"{self.host} takes only ASCII passwords. Make one, and run `{self.command}`.")
        except LoginError as error:
            if isinstance(error.__context__, IMAPClientAbortError):  # IMAPClient reports a disconnect as LoginError
                raise
            raise self._login_error(error) from None

    def _login_error(self, error: Exception) -> PostroomError:
        reason = error_text(error).replace(self.password, "…")
        if "[SERVERBUG]" in reason:
            return Unavailable(f"{self.host} failed during the login: {reason}.")
        if "[AUTHENTICATIONFAILED]" not in reason and (_BUSY_CODE.search(str(error)) or _BUSY_WORDS.search(str(error))):
            return self._busy(reason)
        return NeedsAuth(
            f"{self.host} refused the password of {self.username} ({reason}). "
            f"Most providers want an app password. Run: `{self.command}`."
        )


def _send_client_id(client: IMAPClient) -> None:
    """Sends the ID command (RFC 2971). NetEase's servers refuse to open a folder without it."""
    if client.has_capability("ID"):
        try:
            client.id_({"name": "Postroom"})
        except IMAPClientAbortError:
            raise
        except IMAPClientError:
            pass  # a server that rejects ID does not require it


def error_text(error: Exception) -> str:
    """Returns the server's error text. imaplib formats some errors as the repr of bytes."""
    return re.sub(r"""^b(['"])(.*)\1$""", r"\2", str(error))[:300].rstrip(". ")


def disconnect(client: IMAPClient) -> None:
    """Closes the socket without LOGOUT, which would block if the server is unresponsive."""
    with suppress(OSError):
        client.shutdown()
