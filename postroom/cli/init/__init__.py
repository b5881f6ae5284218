"""`postroom init`: asks questions that lead from an empty home folder to a first search."""

import sys

import typer

from pipeline.errors import InvalidArgument
from postroom.cli.terminal import open_program

STOPPED_STATUS = 130  # as a shell reports Ctrl-C


def init() -> None:
    """Start here: connect your mailbox, and run a first search.

    It also offers to set up an MCP client, and to start Postroom at login. It is safe to run again.
    """
    if not sys.stdin.isatty():
        raise InvalidArgument("`init` asks questions, so it needs a terminal. In a script, use `postroom connect`.")
    from postroom.cli.init.dialog import say

    try:
        _run_steps()
    except (KeyboardInterrupt, typer.Abort):
        say("\nStopped. Finished steps are saved. To go on, run `postroom init` again.")
        raise typer.Exit(STOPPED_STATUS) from None


def _run_steps() -> None:
    from postroom.cli.init.first_mail import first_search, taking_in_mail, wait_for_mail
    from postroom.cli.init.mailbox import connect_mailbox
    from postroom.cli.init.offers import offer_clients, offer_service, show_next_steps
    from postroom.logs import start_logging
    from postroom.worker_process import EXIT_SECONDS, exit_within

    start_logging(quiet=True)
    try:
        with open_program() as program:
            name = connect_mailbox(program)
            with taking_in_mail(program):
                wait_for_mail(program, name)
                first_search(program, name)
                offer_clients(program)
            offer_service(program)
            show_next_steps(program, name)
    except (KeyboardInterrupt, typer.Abort):
        exit_within(EXIT_SECONDS, STOPPED_STATUS)
        raise
    exit_within(EXIT_SECONDS, 0)
