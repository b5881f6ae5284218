"""Formats the status and date range of each mailbox. Mailboxes with problems come first."""

from collections.abc import Sequence

from mcp_server.size_limits.budget import byte_size
from mcp_server.size_limits.hard_cap import render_within_cap
from mcp_server.untrusted import NOTICE, fence
from mcp_server.wording import one_line, pluralize
from pipeline.library.results import MailboxStatus
from pipeline.model import MailboxState, now, timestamp
from pipeline.store.catalog.tables.mailboxes import UPLOADS_PREFIX


def mailbox_text(mailboxes: Sequence[MailboxStatus]) -> str:
    if not mailboxes:
        return "No mailbox is open to you yet. The user can add one with `postroom init` or `postroom import`."
    return render_within_cap(lambda room: _format_mailboxes(mailboxes, room))


def _format_mailboxes(mailboxes: Sequence[MailboxStatus], room: int) -> str:
    """Details use at most a fifth of the `room` bytes. The remaining mailboxes are listed by name only."""
    with_problems = sum(map(_has_problem, mailboxes))
    total = "1 mailbox" if len(mailboxes) == 1 else f"{len(mailboxes):,} mailboxes"
    lines = [f"{total}, {with_problems:,} with problems, at {timestamp(now())}. Search one with mailbox:NAME."]
    if any(each.problem for each in mailboxes):
        lines.append(NOTICE)
    ordered = sorted(mailboxes, key=lambda each: not _has_problem(each))
    detailed = _take_fitting([_format_mailbox(each) for each in ordered], room // 5)
    lines += detailed
    if rest := ordered[len(detailed) :]:
        names = _take_fitting(
            [
                one_line(each.mailbox, 254) + ("" if each.state is MailboxState.OK else f" ({each.state})")
                for each in rest
            ],
            room * 3 // 4,
        )
        more = [f"{len(rest) - len(names):,} more"] if len(rest) > len(names) else []
        lines.append(f"Without details, which `postroom status` shows: {', '.join(names + more)}")
    return "\n".join(lines)


def _has_problem(mailbox: MailboxStatus) -> bool:
    return bool(mailbox.failed) or mailbox.state not in (MailboxState.OK, MailboxState.BACKFILLING)


def _take_fitting(entries: list[str], room: int) -> list[str]:
    for index, entry in enumerate(entries):
        if (room := room - byte_size(entry) - 2) < 0:
            return entries[:index]
    return entries


def _format_mailbox(mailbox: MailboxStatus) -> str:
    facts = [one_line(mailbox.mailbox, 254), mailbox.state]
    if mailbox.provider:
        facts.append(mailbox.provider if mailbox.connected else f"{mailbox.provider}, disconnected: no new mail")
        facts.append(f"last sync {timestamp(mailbox.last_sync)}" if mailbox.last_sync else "never synced")
    else:
        facts.append("uploaded files" if mailbox.mailbox.startswith(UPLOADS_PREFIX) else "imported files only")
    if mailbox.since and mailbox.backfill_listed is not None:
        reached = f", now at {mailbox.backfill_reached.date()}" if mailbox.backfill_reached else ""
        facts.append(f"still fetching mail back to {mailbox.since.date()}{reached}")
    elif mailbox.since:
        facts.append(f"takes mail since {mailbox.since.date()}")
    if mailbox.bodies:
        facts.append("keeps bodies")
    counts = [
        f"{count:,} {name}" for name, count in (("pending", mailbox.pending), ("failed", mailbox.failed)) if count
    ]
    facts.append(", ".join([pluralize(mailbox.attachments, "attachment"), *counts]))
    # The problem is marked as untrusted because it can quote a server's reply or part of a message.
    return " | ".join(facts) + (f"\n{fence(f'problem: {one_line(mailbox.problem, 400)}')}" if mailbox.problem else "")
