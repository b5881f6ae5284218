"""Removes a mailbox that is not connected and holds no mail, together with its options and folder names.

Its tombstones and `seen` rows stay, so erased mail does not return if the mailbox is connected or imported again.
Its `attachment.erased` events stay for the feed's readers, and its `spending` rows still count against the quota.
"""

import re
import shlex
from collections.abc import Callable

import sqlalchemy as sa

from pipeline.actions.erase import FALLBACK_DELAY_SECONDS
from pipeline.actions.guard import Guard, WriteRequest
from pipeline.actions.mailboxes import lock_mailbox_row
from pipeline.errors import InvalidArgument
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.leftovers import recover_leftovers
from pipeline.jobs.erasure.purge import finish_erasure
from pipeline.jobs.erasure.scheduling import schedule_erase
from pipeline.model import Caller, Scope
from pipeline.store.catalog.schema import job, mailbox, message, notification, thread_gap
from pipeline.store.catalog.schema.locations import mail_folder, stale_location
from pipeline.store.catalog.tables.mailboxes import parse_mailbox_name


def remove_mailbox(
    context: JobContext, guard: Guard, caller: Caller, address: str, report_wait: Callable[[str], None]
) -> str:
    """Returns the mailbox's name once no copy of its folder names is left in the database's files."""
    name = parse_mailbox_name(address)
    with guard.authorize(caller, WriteRequest("remove a mailbox", name, Scope.ADMIN)):
        recover_leftovers(context)  # a killed import may have stored mail of this mailbox without recording it
        with context.catalog.write(long=True) as db:
            _check_removable(db, name)
            for table in (job, notification, stale_location, mail_folder):
                db.execute(table.delete().where(table.c.mailbox == name))
            db.execute(mailbox.delete().where(mailbox.c.name == name))
            wipe = schedule_erase(db, FALLBACK_DELAY_SECONDS)
        finish_erasure(context, wipe, report_wait)
    return name


def _check_removable(db: sa.Connection, name: str) -> None:
    steps = []
    if lock_mailbox_row(db, name).credentials is not None:
        steps.append(("is connected", f"postroom disconnect {shlex.quote(name)}"))
    if any(db.scalar(sa.select(sa.exists().where(table.c.mailbox == name))) for table in (message, thread_gap)):
        term = f"mailbox:{name}" if re.fullmatch(r"[\w@.+'-]+", name) else f'mailbox:"{name}"'
        steps.append(("holds mail", f"postroom erase {shlex.quote(term)}"))
    if steps:
        causes, commands = zip(*steps, strict=True)
        raise InvalidArgument(
            f"{name} was not removed, because it {' and '.join(causes)}. First run `{'`, then `'.join(commands)}`."
        )
