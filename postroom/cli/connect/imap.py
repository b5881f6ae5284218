"""`postroom connect imap`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import InvalidArgument
from pipeline.model import Json
from postroom.cli.connect.request import Address, Bodies, ConnectRequest, Exclude, FromFile, Include, Since, Write
from postroom.cli.terminal import ask_password

if TYPE_CHECKING:
    from pipeline.settings import Settings


def imap(
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="The IMAP server, such as imap.gmail.com.")],
    address: Address = None,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="993 is TLS; 143 is STARTTLS.")] = 993,
    username: Annotated[str | None, typer.Option(metavar="NAME", help="Where it is not the address.")] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Trust this private authority's PEM certificate.")
    ] = None,
    authserv_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The name that your server puts first in Authentication-Results.")
    ] = None,
    write: Write = False,
    smtp_host: Annotated[
        str | None, typer.Option(metavar="HOST", help="For --write. Default: --host, with smtp. in place of imap.")
    ] = None,
    smtp_port: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=65535, help="465 is TLS; 587, the default, is STARTTLS.")
    ] = None,
    no_smtp: Annotated[
        bool, typer.Option("--no-smtp", help="With --write: allow drafts and organizing, but no sending.")
    ] = False,
    from_file: FromFile = None,
    since: Since = None,
    include: Include = None,
    exclude: Exclude = None,
    bodies: Bodies = None,
) -> None:
    """Connect a mailbox with an app password, or renew the password.

    It is asked for, or taken from POSTROOM_IMAP_PASSWORD.
    """
    from pipeline.actions.mailboxes.logins import with_write_access
    from pipeline.sources.imap.credentials import obtain_credentials
    from pipeline.sources.imap.login import ImapLogin

    if username and from_file:
        raise InvalidArgument("--username names one mailbox, so it cannot go with --from-file. Connect each by itself.")
    if (smtp_host or smtp_port) and not write:
        raise InvalidArgument("--smtp-host and --smtp-port are for sending. Add --write.")
    if no_smtp and (smtp_host or smtp_port or not write):
        raise InvalidArgument("--no-smtp goes with --write, and without --smtp-host and --smtp-port.")

    def obtain(mailbox: str, settings: "Settings") -> Json:
        password = ask_password(f"Password for {mailbox}", "POSTROOM_IMAP_PASSWORD", settings.imap_password)
        login = ImapLogin(
            mailbox, host.strip(), port, username or mailbox, password, ca_file=ca_file, authserv_id=authserv_id
        )
        return obtain_credentials(with_write_access(login, not no_smtp, smtp_host, smtp_port) if write else login)

    ConnectRequest(address, from_file, since, include, exclude, bodies).connect("imap", obtain)
