"""Explains why connected mailboxes have brought no attachment yet."""

from collections import defaultdict
from collections.abc import Sequence

from pipeline.library.results import MailboxStatus
from pipeline.library.search.coverage import list_names
from pipeline.model import MailboxState


def why_empty(mailboxes: Sequence[MailboxStatus]) -> list[str]:
    """Returns one line for each reason, and none if no connected mailbox is empty."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for mailbox in mailboxes:
        if mailbox.connected and not mailbox.attachments:
            names[_reason(mailbox)].append(mailbox.mailbox)
    return [f"{list_names(sharing)}: {reason}" for reason, sharing in names.items()]


def _reason(mailbox: MailboxStatus) -> str:
    if mailbox.problem:
        return mailbox.problem
    if mailbox.pending or mailbox.state is MailboxState.BACKFILLING:
        return "Its mail is still being fetched. That goes on while `postroom serve` runs."
    return "The mail fetched so far has none. For older mail or other folders, run `postroom mailbox set`."
