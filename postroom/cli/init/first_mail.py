"""The middle steps of `init`: takes in the first mail, shows the progress, and runs a search."""

import time
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

import typer
from rich.progress import Progress, SpinnerColumn, TextColumn

from pipeline.errors import InvalidArgument, NotReady
from pipeline.library.results import MailboxStatus
from pipeline.model import OPERATOR, MailboxState
from postroom.cli.init.dialog import ask, heading, say, warn
from postroom.cli.terminal import rich_console
from postroom.cli.views import show_hit
from postroom.wiring import Program

FIRST_WAIT_SECONDS = 15
LATER_WAIT_SECONDS = 60
POLL_SECONDS = 0.3
HITS_SHOWN = 3


def taking_in_mail(program: Program) -> AbstractContextManager[None]:
    """Runs a worker in this process, unless `serve` or the workers on a broker do that work."""
    return nullcontext() if program.settings.broker_url or program.serve_lock.url() else program.working()


def mailbox_status(program: Program, name: str) -> MailboxStatus:
    for each in program.library.mailboxes(OPERATOR):
        if each.mailbox == name:
            return each
    raise NotReady(f"{name} was removed in the meantime. Run `postroom init` again.")


def has_backlog(mailbox: MailboxStatus) -> bool:
    return mailbox.last_sync is None or mailbox.backfill_listed is not None or mailbox.pending > 0


def wait_for_mail(program: Program, name: str) -> None:
    """Returns when all mail is in, when the mailbox is paused, or when the user chooses to go on."""
    heading("Fetching mail")
    if program.settings.broker_url:
        say("POSTROOM_BROKER_URL is set, so `postroom worker` fetches the mail.")
    elif program.serve_lock.url():
        say("The running `postroom serve` fetches the mail.")
    earlier_sync = mailbox_status(program, name).last_sync
    program.notifications.request_sync([name])
    seconds = FIRST_WAIT_SECONDS
    while True:
        mailbox = _show_progress(program, name, earlier_sync, seconds)
        is_complete = _is_complete(mailbox, earlier_sync)
        say(f"Done: {_files(mailbox.attachments)}." if is_complete else f"So far: {_counts(mailbox)}.")
        if mailbox.problem and mailbox.state is not MailboxState.BACKFILLING:
            warn(mailbox.problem)
        elif mailbox.failed:
            warn(f"{_files(mailbox.failed)} could not be read. To see why, run: postroom list status:failed")
        if is_complete or _is_paused(mailbox):
            return
        say("You need not wait. The rest arrives while you go on, and afterwards whenever Postroom runs.")
        if not typer.confirm("Keep waiting?", default=False):
            return
        seconds = LATER_WAIT_SECONDS


def _show_progress(program: Program, name: str, earlier_sync: datetime | None, seconds: float) -> MailboxStatus:
    deadline = time.monotonic() + seconds
    columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=rich_console(), transient=True) as progress:
        task = progress.add_task("Connecting", total=None)
        while True:
            mailbox = mailbox_status(program, name)
            if _is_complete(mailbox, earlier_sync) or _is_paused(mailbox) or time.monotonic() > deadline:
                return mailbox
            progress.update(task, description=_counts(mailbox))
            time.sleep(POLL_SECONDS)


def _is_complete(mailbox: MailboxStatus, earlier_sync: datetime | None) -> bool:
    return mailbox.last_sync != earlier_sync and not has_backlog(mailbox)


def _is_paused(mailbox: MailboxStatus) -> bool:
    return mailbox.state in (MailboxState.NEEDS_AUTH, MailboxState.THROTTLED)


def _counts(mailbox: MailboxStatus) -> str:
    facts = [f"{_files(mailbox.attachments)} stored"]
    if mailbox.pending:
        facts.append(f"{mailbox.pending:,} in the queue")
    if mailbox.backfill_reached:
        facts.append(f"back to {mailbox.backfill_reached:%Y-%m-%d}")
    return ", ".join(facts)


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def first_search(program: Program, name: str) -> None:
    heading("Your first search")
    mailbox = mailbox_status(program, name)
    if not mailbox.attachments:
        if has_backlog(mailbox):
            say("No file has arrived yet, so there is nothing to search.")
        else:
            say(f"{name} has no attachments since {mailbox.since:%Y-%m-%d}, so there is nothing to search yet.")
            say(f"To go further back, run:\n  postroom mailbox set {name} --since DATE")
        return
    say("Type words from a file, or a whole question. Enter alone shows the newest files.")
    query = ask("Search", str, "")
    shown_notes: set[str] = set()
    while True:
        _search(program, query, shown_notes)
        if not (query := ask("Search again, or press Enter to go on", str, "")):
            return


def _search(program: Program, query: str, shown_notes: set[str]) -> None:
    """Shows each note once, because most of them are about the mailbox and come with every search."""
    try:
        results = program.library.search(OPERATOR, query, HITS_SHOWN, None)
    except InvalidArgument as error:
        warn(str(error))
        return
    say("")
    for hit in results.hits:
        show_hit(hit)
    for note in results.notes:
        if note not in shown_notes:
            say(note, "dim")
    shown_notes.update(results.notes)
    say(f"Hits shown: {len(results.hits)} of {results.written_total}.\n" if results.hits else "No hits.\n")
