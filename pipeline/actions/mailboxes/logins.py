"""The steps of a mailbox's login that `connect`, `init` and the console share."""

import re
from collections.abc import Callable
from dataclasses import replace

from pipeline.errors import InvalidArgument, NeedsAuth, Unavailable
from pipeline.model import Json
from pipeline.settings import Settings
from pipeline.sources.imap.known_providers import KnownProvider, provider_of_address
from pipeline.sources.imap.login import SUBMISSION_PORT, TLS_PORT, ImapLogin

APP_PASSWORD = (
    "Most providers want an app password: a separate password for one program, which you can revoke at any time. "
    "Postroom stores it encrypted, changes nothing in your mailbox, and marks no mail as read."
)


def suggested_login(address: str) -> ImapLogin:
    """The host is empty unless the address belongs to a known provider."""
    provider = provider_of_address(address)
    return ImapLogin(address, (provider and provider.host) or "", TLS_PORT, address, password="")


def password_advice(provider: KnownProvider | None) -> str:
    if provider:
        return f"{provider.name}: {provider.advice}"
    return "Look for app passwords in your account's security settings. If there are none, use your normal password."


def parse_port(typed: str, usual: int = TLS_PORT) -> int:
    if not (typed.isdecimal() and len(typed) <= 5 and 0 < int(typed) < 65536):
        raise InvalidArgument(f"A port is a number from 1 to 65535. Most servers use {usual}.")
    return int(typed)


def with_write_access(login: ImapLogin, sends: bool, smtp_host: str | None, smtp_port: int | None) -> ImapLogin:
    """Allows drafts and organizing and, if `sends`, sending. The SMTP host defaults to `smtp.` in place of `imap.`."""
    if not sends:
        return replace(login, write_without_smtp=True)
    host = (smtp_host or re.sub(r"(?i)^imap\.", "smtp.", login.host)).strip()
    return replace(login, smtp_host=host, smtp_port=smtp_port or SUBMISSION_PORT)


def microsoft_app_credentials(
    address: str, client_id: str, tenant: str | None, settings: Settings, write: bool, tell: Callable[[str], None]
) -> Json:
    """The client secret is the one in `settings`. During an outage, the credentials are returned unchecked."""
    from pipeline.sources.graph.auth.connecting import verify
    from pipeline.sources.graph.auth.credentials import obtain_credentials

    credentials = obtain_credentials(address, client_id, tenant, settings, write=write)
    try:
        verify(address, credentials, settings)
    except NeedsAuth:
        raise
    except Unavailable as error:
        tell(f"The credentials of {address} could not be checked. {error} Run `postroom doctor` later.")
    return credentials
