"""The fields of the forms that set up a mailbox. A secret is a `SecretStr`, which no page can show."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, time

from fastapi import UploadFile
from pydantic import BaseModel, SecretStr

from pipeline.actions.mailboxes import parse_address
from pipeline.actions.mailboxes.guarded import NewConnection
from pipeline.actions.mailboxes.logins import parse_port, with_write_access
from pipeline.errors import InvalidArgument
from pipeline.model import Json
from pipeline.sources.folder_choice import FolderChoice
from pipeline.sources.imap.credentials import extract_certificates
from pipeline.sources.imap.login import SUBMISSION_PORT, TLS_PORT, ImapLogin

# The pipeline's messages name the options of `postroom connect`. These are the same things in the console's words.
_CONSOLE_WORDS = {
    "Run the command again": "Start again",
    "give --client-id: the": "give the",
    "give --tenant: your": "give your",
    "name the authority that signed it with --ca-file": "give the certificate of the private authority that signed it",
    "add --user": "set “Sign in as” to",
    "--client-id": "the client id",
    "--tenant": "the tenant",
    "--host": "the server's name",
    "with --port": "with port",
    "--port": "the port",
    "--smtp-port": "the port",
    "--write": "Write access",
}


def without_terminal_advice(message: object) -> str:
    sentences = re.split(r"(?<=\.) (?=[A-Z])", str(message))
    text = " ".join(each for each in sentences if "postroom connect" not in each) or str(message)
    for terminal, console in _CONSOLE_WORDS.items():
        text = text.replace(terminal, console)
    return text


class OptionsForm(BaseModel):
    address: str = ""
    since: str = ""
    bodies: bool = False
    include: str = ""  # this field and the next hold one folder a line
    exclude: str = ""

    def start(self) -> datetime:
        try:
            return datetime.combine(date.fromisoformat(self.since.strip()), time(), UTC)
        except ValueError:
            raise InvalidArgument("Give the start date, such as 2026-03-02.") from None

    def typed_folders(self) -> FolderChoice:
        include, exclude = (
            tuple(filter(None, map(str.strip, lines.splitlines()))) for lines in (self.include, self.exclude)
        )
        return FolderChoice(include, exclude)


class ConnectForm(OptionsForm):
    """The fields of all three providers. Those that a provider stores have the names of its credentials' fields."""

    provider: str = "imap"
    has_options: bool = False  # false when credentials are renewed, which keeps the mailbox's options
    write: bool = False

    host: str = ""
    port: str = str(TLS_PORT)
    security: str = ""  # "tls", "starttls", or empty to go by the port
    username: str = ""
    password: SecretStr = SecretStr("")
    ca: str = ""
    ca_upload: UploadFile | None = None
    authserv_id: str = ""
    smtp_host: str = ""
    smtp_port: str = str(SUBMISSION_PORT)

    credentials: UploadFile | None = None
    drive: bool = False

    client_id: str = ""
    tenant: str = ""
    user: str = ""
    client_secret: SecretStr = SecretStr("")

    def fill_in(self, stored: Json) -> None:
        """Takes over a connected mailbox's login details, so that renewing its credentials changes nothing else."""
        for name in ("host", "port", "username", "ca", "authserv_id", "smtp_host", "smtp_port", "client_id", "tenant"):
            setattr(self, name, str(stored.get(name) or getattr(self, name)))
        self.user = "" if stored.get("user") == self.address else stored.get("user", "")
        self.drive = stored.get("drive", False)
        self.write = any(stored.get(name) for name in ("write", "smtp_host", "write_without_smtp"))
        if "implicit_tls" in stored:
            self.security = "tls" if stored["implicit_tls"] else "starttls"

    def new_connection(self) -> NewConnection:
        address = parse_address(self.address)
        if not self.has_options:
            return NewConnection(address)
        return NewConnection(address, self.start(), self.typed_folders(), self.bodies)

    def keep_only_certificates(self) -> None:
        """Call this before the form is shown again, because a PEM file may also hold a private key."""
        uploaded = self.ca_upload.file.read().decode("ascii", "ignore") if self.ca_upload else ""
        text, self.ca = uploaded or self.ca.replace("\r\n", "\n"), ""
        if text.strip():
            self.ca = extract_certificates(text, "What you gave as the authority's certificate")

    def imap_login(self, address: str, stored: Json) -> ImapLogin:
        port, username = parse_port(self.port.strip()), self.username.strip() or address
        login = ImapLogin(address, self.host.strip(), port, username, self.password.get_secret_value())
        ca_file = stored.get("ca_file") if self.ca == stored.get("ca") else None
        login = replace(login, ca=self.ca or None, ca_file=ca_file, authserv_id=self.authserv_id.strip() or None)
        if not self.write:
            return login
        smtp_host = self.smtp_host.strip()
        return with_write_access(login, bool(smtp_host), smtp_host, parse_port(self.smtp_port.strip(), SUBMISSION_PORT))
