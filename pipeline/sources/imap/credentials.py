"""Builds the credentials that `connect imap` stores, and verifies them by logging in."""

import ssl
from dataclasses import asdict, replace
from pathlib import Path

from pipeline.errors import InvalidArgument, NeedsAuth, Unavailable
from pipeline.model import Json
from pipeline.sources.imap.login import SUBMISSION_PORT, TLS_PORT, ImapLogin, disconnect
from pipeline.sources.imap.smtp import SmtpConnection

STARTTLS_PORT = 143
SMTP_TLS_PORT = 465
SMTP_STARTTLS_PORTS = (25, SUBMISSION_PORT)


def obtain_credentials(login: ImapLogin, implicit_tls: bool | None = None) -> Json:
    """Without `implicit_tls`, the port decides between TLS and STARTTLS, and an unusual port is tried with both."""
    _check(login)
    login = replace(login, implicit_tls=login.port != STARTTLS_PORT if implicit_tls is None else implicit_tls)
    if login.ca_file and not login.ca:
        path = Path(login.ca_file).expanduser().absolute()
        login = replace(login, ca_file=str(path), ca=extract_certificates(path.read_text("ascii", "ignore"), str(path)))
    try:
        disconnect(login.open())
    except Unavailable as error:
        if implicit_tls is not None or login.port in (TLS_PORT, STARTTLS_PORT) or not _is_tls_handshake_failure(error):
            raise
        login = replace(login, implicit_tls=False)
        disconnect(login.open())
    return asdict(_with_smtp(login) if login.smtp_host else login)


def _with_smtp(login: ImapLogin) -> ImapLogin:
    login = replace(login, smtp_implicit_tls=login.smtp_port not in SMTP_STARTTLS_PORTS)
    try:
        return _with_smtp_username(login)
    except Unavailable as error:
        if login.smtp_port in (SMTP_TLS_PORT, *SMTP_STARTTLS_PORTS) or not _is_tls_handshake_failure(error):
            raise
        return _with_smtp_username(replace(login, smtp_implicit_tls=False))


def _with_smtp_username(login: ImapLogin) -> ImapLogin:
    """Retries SMTP with the full address: iCloud requires it there, but accepts the local part for IMAP."""
    try:
        SmtpConnection(login).close()
    except NeedsAuth:
        if login.username == login.address:
            raise
        login = replace(login, smtp_username=login.address)
        SmtpConnection(login).close()
    return login


def _is_tls_handshake_failure(error: Unavailable) -> bool:
    return isinstance(error.__cause__, ssl.SSLError) and not isinstance(error.__cause__, ssl.SSLCertVerificationError)


def check_host(host: str, example: str, port_option: str) -> None:
    labels = host.removesuffix(".").split(".")
    if (
        host.count(":") == 1
        or any(char in "/@ " or not char.isprintable() for char in host)
        or not all(0 < len(label) < 64 for label in labels)
    ):
        raise InvalidArgument(f"{host!r} is not a host. Give one such as {example}, and {port_option} apart.")


def _check(login: ImapLogin) -> None:
    check_host(login.host, "imap.example.com", "--port")
    if login.smtp_host is not None:
        check_host(login.smtp_host, "smtp.example.com", "--smtp-port")
    for name, value in (("password", login.password), ("user name", login.username)):
        if not value or any(char in value for char in "\r\n\0"):
            raise InvalidArgument(f"The {name} is empty or holds a line break. Give it again.")


def extract_certificates(text: str, source: str) -> str:
    """Returns only the certificates, because the text may also contain a private key."""
    end = ssl.PEM_FOOTER
    found = "".join(f"{ssl.PEM_HEADER}{each.partition(end)[0]}{end}\n" for each in text.split(ssl.PEM_HEADER)[1:])
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError, TypeError):
        raise InvalidArgument(f"{source} holds no certificate in PEM form. Give the authority's .pem file.") from None
    return found
