"""`postroom mcp`."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from pipeline.model import Caller, Scope
from postroom.cli.options import MailboxesOption, ScopesOption, parse_mailboxes
from postroom.cli.terminal import open_program

if TYPE_CHECKING:
    from postroom.wiring import Program

# MCP clients wait about this long for a server to exit before they send it a signal.
SHUTDOWN_SECONDS = 2


def mcp(mailboxes: MailboxesOption = None, scopes: ScopesOption = None) -> None:
    """Serve MCP over stdio. By default it reads every mailbox. While no `serve` runs, it also takes in mail."""
    from mcp_server.server import build_server
    from postroom.logs import start_logging

    start_logging()
    caller = Caller("stdio", parse_mailboxes(mailboxes), frozenset(scopes or {Scope.READ}))
    with open_program() as program:
        server = build_server(
            program.library,
            lambda: caller,
            console_url=program.console_url,
            downloads=program.downloads,
            uploads=program.uploads,
            sending=program.sending,
            organizing=program.organizing,
            tags=program.tags,
        )
        with nullcontext() if program.settings.broker_url else _running_fallback(program):
            server.run()


@contextmanager
def _running_fallback(program: "Program") -> Iterator[None]:
    """Serves links and ingests mail in place of `serve`. `os._exit` avoids waiting for threads blocked on a read."""
    from pipeline.operating_system.signals import STOP_SIGNALS
    from postroom.stdio_fallback import StdioFallback
    from postroom.worker_process import exit_within

    def stop_and_exit(*_: object) -> None:
        fallback.stop(SHUTDOWN_SECONDS)
        os._exit(0)

    fallback = StdioFallback(program)
    fallback.start()
    for number in STOP_SIGNALS:
        signal.signal(number, stop_and_exit)
    try:
        yield
    finally:
        fallback.stop(SHUTDOWN_SECONDS)
        exit_within(0.5, 0)
