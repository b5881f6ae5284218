"""Prints attachments, search hits, emails and mailboxes to the terminal."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from textwrap import indent
from typing import TYPE_CHECKING

from rich.text import Text

from pipeline.model import Attachment, MailboxState, Page, Status
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX
from postroom.cli.terminal import print_line, rich_console, sanitize, sanitize_line

if TYPE_CHECKING:
    from rich.table import Table

    from pipeline.library.emails import Email
    from pipeline.library.results import Hit, MailboxStatus
    from pipeline.thread_gap import Gap

_MIN_WIDTH = 72  # with fewer columns, Rich would truncate the ids
_MIN_WIDTH_FOR_SIZE = 110
_DMARC_WARNING = "  This mail failed its sender check (DMARC), so the sender may be forged."


def show_attachments(attachments: Iterable[Attachment]) -> int:
    """Prints a row for each file, and under it a line with its sender and subject. Returns the number of files."""
    console, shown = rich_console(), 0
    console.width = max(console.width, _MIN_WIDTH)
    for shown, found in enumerate(attachments, 1):
        console.print(_attachment_row(found, wide=console.width >= _MIN_WIDTH_FOR_SIZE, with_header=shown == 1))
        if about := " | ".join(sanitize_line(fact) for fact in _mail_facts(found) if fact):
            line = Text(f"  {about}", style="dim")
            if console.is_terminal:
                line.truncate(console.width, overflow="ellipsis")
            print_line(line)
    return shown


def _mail_facts(found: Attachment) -> tuple[str | None, ...]:
    original = found.forwarded_from and f"originally from (unverified) {found.forwarded_from}"
    tags = " ".join(f"tag:{each}" for each in found.tags)
    return tags, found.message.envelope.sender, original, found.message.envelope.subject


def _attachment_row(found: Attachment, wide: bool, with_header: bool) -> Table:
    from rich.filesize import decimal
    from rich.table import Table

    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True, show_header=with_header)
    table.add_column("ID", width=len(found.id), no_wrap=True, style="cyan")
    table.add_column("Received", width=10, no_wrap=True)
    table.add_column("Text", width=11, no_wrap=True)
    table.add_column("File", ratio=1, overflow="fold")
    if wide:
        table.add_column("Size", width=9, justify="right", no_wrap=True)
    name = Text(sanitize_line(found.display_name))
    if found.reason and found.status is not Status.UNSUPPORTED:  # this status needs no explanation
        name.append(f"\n{sanitize_line(found.reason)}", style="dim")
    size = [decimal(found.size)] if wide else []
    table.add_row(found.id, str(found.message.received_at.date()), _pages_or_status(found), name, *size)
    return table


def show_hit(hit: Hit) -> None:
    from rich.padding import Padding
    from rich.table import Table

    found = hit.attachment
    _show_heading(found)
    about = [str(found.message.received_at.date()), *_mail_facts(found), found.reason]
    rich_console().print(
        Padding.indent(Text(" | ".join(sanitize_line(fact) for fact in about if fact), style="dim"), 2)
    )
    if hit.by_meaning:
        rich_console().print("  found by meaning, not by your words", style="yellow")
    if hit.missing:
        rich_console().print(f"  lacks: {sanitize_line(', '.join(hit.missing))}", style="yellow")
    _show_related_files(hit)
    passages = Table.grid(padding=(0, 2, 0, 0))
    passages.add_column(style="green", no_wrap=True)
    passages.add_column(overflow="fold")
    for passage in hit.passages:
        passages.add_row(f"  page {passage.page}{' (OCR)' if passage.ocr else ''}", sanitize(passage.text).strip())
    rich_console().print(passages)
    rich_console().print()


def _show_related_files(hit: Hit) -> None:
    if hit.attachment.message.sender_auth == "fail":
        print_line(_DMARC_WARNING, style="red")
    copies = [f"{copy.id} ({copy.received_at.date()}, {copy.mailbox})" for copy in hit.copies]
    if hit.copy_count > len(copies):
        copies.append(f"{hit.copy_count - len(copies):,} more")
    for label, value in {"inside": hit.container, "link": hit.attachment.url, "also in": ", ".join(copies)}.items():
        if value:
            print_line(f"  {label}: {sanitize_line(value)}", style="dim")
    for later in hit.later:
        file, why = later.file, "with a like name" if later.match == "name" else "in this thread"
        facts = [file.id, str(file.received_at.date())]
        if file.sender_auth == "fail":
            facts.append("failed its sender check")
        if not later.order_sure:
            facts.append("order not sure")
        if later.other_sender:
            facts.append(f"from another sender, {file.sender_address or 'unknown'}")
        about = sanitize_line(" | ".join([*facts, file.filename]))
        print_line(f"  later file {why}: {about}", style="yellow")


def show_email(email: Email) -> None:
    message, envelope = email.message, email.message.envelope
    mailboxes = sanitize_line(", ".join((message.mailbox, *email.also_in)))
    heading = Text.assemble(
        (message.id, "cyan"), f"  {_format_time(envelope.date or message.received_at)}  {mailboxes}"
    )
    print_line(heading)
    if message.sender_auth == "fail":
        print_line(_DMARC_WARNING, style="red")
    for label, value in email.headers().items():
        print_line(f"  {label.title()}: {sanitize_line(value)}")
    if note := sanitize(envelope.note).strip():
        print(indent(note, "  | ", lambda _: True))
    for depth, found in email.tree():
        rich_console().print("  " * (depth + 1), end="")
        _show_heading(found)
    rich_console().print()


def show_gaps(gaps: Iterable[Gap]) -> None:
    from pipeline.thread_gap import NOT_KEPT

    for gap in gaps:
        sender = sanitize_line(gap.sender or "No sender")
        print_line(Text.assemble((gap.id, "cyan"), f"  {sender}, {gap.day}: {NOT_KEPT}"))
        rich_console().print()


def show_text(found: Attachment, pages: Iterable[Page]) -> None:
    for index, page in enumerate(pages):
        if not index:
            _show_heading(found)
        label = f"{page.kind} {page.number} {page.title or ''} {'(read by OCR)' if page.ocr else ''}"
        print_line(f"\n--- {sanitize_line(label)} ---", style="green")
        # Rich is bypassed, because it would wrap table rows and is slow on long text.
        print(sanitize(page.text).rstrip() or "(no text on this page)")


def show_mailboxes(mailboxes: list[MailboxStatus]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    table.add_column("Mailbox", overflow="fold")
    table.add_column("State", no_wrap=True)
    table.add_column("Last sync (UTC)", no_wrap=True)
    for heading in ("Files", "Pending", "Failed"):
        table.add_column(heading, justify="right", no_wrap=True)
    for mailbox in mailboxes:
        state = Text(mailbox.state, style="green" if mailbox.state is MailboxState.OK else "yellow")
        source = "uploads" if mailbox.mailbox.startswith(UPLOADS_PREFIX) else "import only"
        synced = (
            _format_time(mailbox.last_sync) if mailbox.connected else "disconnected" if mailbox.provider else source
        )
        counts = (f"{count:,}" for count in (mailbox.attachments, mailbox.pending, mailbox.failed))
        table.add_row(sanitize_line(mailbox.mailbox), state, synced, *counts)
    rich_console().print(table)
    if keeping := [mailbox.mailbox for mailbox in mailboxes if mailbox.bodies]:
        print_line(sanitize_line(f"Bodies are kept for {', '.join(keeping)}."))
    if any(not (mailbox.connected or mailbox.attachments) for mailbox in mailboxes):
        print_line("To remove an empty mailbox that is not connected, run `postroom mailbox remove ADDRESS`.")
    for mailbox in mailboxes:
        if mailbox.problem:
            print_line(sanitize_line(f"{mailbox.mailbox}: {mailbox.problem}"), style="yellow")
        if mailbox.backfill_listed and mailbox.since:
            reached = f", and is back at {mailbox.backfill_reached:%Y-%m-%d}" if mailbox.backfill_reached else ""
            progress = (
                f"the backfill to {mailbox.since:%Y-%m-%d} has found {mailbox.backfill_listed:,} messages{reached}"
            )
            print_line(f"{sanitize_line(mailbox.mailbox)}: {progress}.")


def _show_heading(found: Attachment) -> None:
    name = (sanitize_line(found.display_name), "bold")
    print_line(Text.assemble((found.id, "cyan"), "  ", name, "  (", _pages_or_status(found), ")"))


def _pages_or_status(found: Attachment) -> Text:
    if found.status is not Status.READY:
        return Text(found.status, style="yellow")
    if found.truncated:
        return Text(f"{found.pages}+ pages", style="yellow")
    return Text("1 page" if found.pages == 1 else f"{found.pages} pages")


def _format_time(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "never"
