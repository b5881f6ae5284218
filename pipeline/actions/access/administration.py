"""Authorizes and audits a change to tokens or passwords, which both the command line and the console make."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import Forbidden
from pipeline.model import OPERATOR, Caller, Json, Scope
from pipeline.store.catalog.tables.audit import record_audit

RecordChange = Callable[[sa.Connection, Json], None]


@contextmanager
def administering(guard: Guard, caller: Caller | None, action: str, subject: str) -> Iterator[RecordChange]:
    """Yields a function with which the action audits its change. Either way, there is one audit row.

    `caller` is None for the command line, which does not pass the guard, so that it works in read-only mode too.
    """
    if caller is None:
        yield lambda db, detail: record_audit(db, OPERATOR, action, subject, **detail)
        return
    with guard.authorize(caller, WriteRequest(action, subject, Scope.ADMIN)) as permit:
        if not caller.is_global_admin:
            raise Forbidden("This covers every mailbox. Use a token made with --all-mailboxes --scope admin.")
        yield lambda _, detail: permit.result.update(detail)
