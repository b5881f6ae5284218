"""A connection to a mailbox's SMTP server. The password is only sent over TLS, except on loopback."""

import base64
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.errors import NeedsAuth, PostroomError, ProviderRefused, TooLarge, Unavailable
from pipeline.minimum_rate import MinimumRateConnection, TooSlow
from pipeline.model import MB
from pipeline.settings import is_loopback
from pipeline.sources.composing import check_size
from pipeline.sources.imap.login import ImapLogin
from pipeline.sources.outbox import OutcomeUnknown

CONNECT_SECONDS = 15
ANSWER_SECONDS = 120  # a server may scan the whole message before it answers
EHLO_NAME = "[127.0.0.1]"  # by default smtplib sends this machine's host name, which recipients would see

SmtpReply = tuple[int, bytes]


class _MinimumRateSmtp(MinimumRateConnection):
    peer_kind = "SMTP server"

    def __init__(self, host: str, *args: object, **options: object) -> None:
        self.host = host
        super().__init__(host, *args, **options)  # type: ignore[call-arg]


class _PlainSmtp(_MinimumRateSmtp, smtplib.SMTP):
    pass


class _TlsSmtp(_MinimumRateSmtp, smtplib.SMTP_SSL):
    pass


class SmtpConnection:
    def __init__(self, login: ImapLogin) -> None:
        self._login = login
        self._host = host = str(login.smtp_host)
        context = login.tls_context()
        with self._translate_errors(), ExitStack() as on_failure:
            self._smtp: smtplib.SMTP = (
                _TlsSmtp(host, login.smtp_port, EHLO_NAME, timeout=CONNECT_SECONDS, context=context)
                if login.smtp_implicit_tls
                else _PlainSmtp(host, login.smtp_port, EHLO_NAME, timeout=CONNECT_SECONDS)
            )
            on_failure.callback(self._smtp.close)
            self._smtp.ehlo_or_helo_if_needed()
            if not login.smtp_implicit_tls:
                self._start_tls(context)
            if self._smtp.sock:
                self._smtp.sock.settimeout(ANSWER_SECONDS)
            if self._smtp.has_extn("auth"):  # a relay may authorize clients by IP address instead
                self._sign_in()
            on_failure.pop_all()

    def check_size(self, size: int) -> None:
        limit = self._smtp.esmtp_features.get("size", "")
        check_size(size, int(limit) if limit.isdecimal() else None, self._host)

    def send(self, sender: str, recipients: list[str], message: Path) -> None:
        """Sends to all recipients or to none. smtplib's `sendmail` would skip the rejected ones and continue."""
        size = message.stat().st_size
        self.check_size(size)
        with self._translate_errors():
            declared = f" SIZE={size}" if self._smtp.has_extn("size") else ""
            self._expect(self._smtp.docmd("MAIL", f"FROM:<{sender}>{declared}"), f"mail from {sender}")
            for recipient in recipients:
                self._expect(self._smtp.docmd("RCPT", f"TO:<{recipient}>"), f"the recipient {recipient}")
            if (answer := self._smtp.docmd("DATA"))[0] != 354:
                raise self._refusal(answer, "the message")
            with message.open("rb") as file:
                while lines := file.readlines(MB // 4):
                    self._smtp.send(b"".join(b"." + line if line.startswith(b".") else line for line in lines))
        self._finish()

    def close(self) -> None:
        with suppress(OSError, TooSlow):
            self._smtp.putcmd("QUIT")
        with suppress(OSError):
            self._smtp.close()

    def _finish(self) -> None:
        """Sends the final "." line. The server delivers nothing until it receives this line."""
        answer: SmtpReply = (0, b"")
        with suppress(OSError, TooSlow):
            answer = self._smtp.docmd(".")
        if 400 <= answer[0] < 600:
            if answer[0] == 552 and b"5.3.4" in answer[1]:
                raise TooLarge(f"{self._host} finds the message too large. Send a link to the file instead.")
            raise self._refusal(answer, "the message")
        if not 200 <= answer[0] < 300:
            raise OutcomeUnknown(
                f"{self._host} got the whole message and gave no clear answer, so it may have been sent. "
                "Ask a recipient before sending it again."
            )

    def _start_tls(self, context: ssl.SSLContext) -> None:
        if self._smtp.has_extn("starttls"):
            self._smtp.starttls(context=context)
            self._smtp.ehlo_or_helo_if_needed()
        elif not is_loopback(self._host):
            raise Unavailable(
                f"{self._host}:{self._login.smtp_port} offers no encryption, so the password was not sent. "
                "Connect with --smtp-port 465, or turn on STARTTLS at the server."
            )

    def _sign_in(self) -> None:
        """Replaces smtplib's `login`, which supports only ASCII and retries a wrong password with each mechanism."""
        login, offered = self._login, self._smtp.esmtp_features["auth"].upper().split()
        username = login.smtp_username or login.username
        if "PLAIN" in offered:
            mechanism, secrets = "PLAIN", [f"\0{username}\0{login.password}"]
        elif "LOGIN" in offered:
            mechanism, secrets = "LOGIN", [username, login.password]
        else:
            raise NeedsAuth(f"{self._host} takes no password (it offers neither PLAIN nor LOGIN). Check --smtp-host.")
        answer = self._smtp.docmd("AUTH", mechanism)
        for secret in secrets:
            if answer[0] == 334:
                answer = self._smtp.docmd(base64.b64encode(secret.encode()).decode())
        # Only the status code is shown, because the server's text can quote the password.
        if answer[0] >= 500:
            raise NeedsAuth(
                f"{self._host} refused the password of {username} for sending (SMTP {answer[0]}). "
                f"Check that the app password may use SMTP. Run: `{login.command}`."
            )
        if answer[0] != 235:
            raise Unavailable(f"{self._host} takes no login at present (SMTP {answer[0]}). Try again later.")

    def _expect(self, answer: SmtpReply, what: str) -> None:
        if not 200 <= answer[0] < 300:
            raise self._refusal(answer, what)

    def _refusal(self, answer: SmtpReply, what: str) -> PostroomError:
        kind = ProviderRefused if answer[0] >= 500 else Unavailable
        text = "".join(filter(str.isprintable, " ".join(answer[1].decode(errors="replace").split())))
        return kind(f"{self._host} refused {what} ({answer[0]} {text[:300]}). Nothing was sent to anyone.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"The certificate of {self._host} is not trusted ({error.verify_message}), so the password was not "
                "sent. Check --smtp-host, or name the authority that signed it with --ca-file."
            ) from error
        except TooSlow as error:
            raise Unavailable(f"{error} Nothing was sent.") from error
        except OSError as error:
            raise Unavailable(
                f"The SMTP connection to {self._host}:{self._login.smtp_port} failed: {str(error)[:300]}. "
                "Nothing was sent. If this lasts, check --smtp-host and --smtp-port."
            ) from error
