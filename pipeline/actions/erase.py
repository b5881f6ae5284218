"""Permanently erases the files that match a whole query, or the attachments with the given ids."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import sqlalchemy as sa

from pipeline.actions.erase_selection import EraseSelection, parse_ids_or_query, select_for_erasure
from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import InvalidArgument, Unavailable
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.cascade import find_cascade
from pipeline.jobs.erasure.leftovers import count_unrecorded, preview_recovery, recover_leftovers
from pipeline.jobs.erasure.purge import finish_erasure
from pipeline.jobs.erasure.scheduling import mark_erased, schedule_erase
from pipeline.model import Attachment, Caller, Scope, Status
from pipeline.search.query.parser import Query, to_tree
from pipeline.search.query.tree import has_words
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.tables.records import to_attachment, visible_to

FALLBACK_DELAY_SECONDS = 30  # delay of the job that finishes the erasure if this process dies


class PreviewOutdated(InvalidArgument):
    """The erasure would affect a file or message that its preview did not show."""


@dataclass(frozen=True)
class EraseResult:
    selection: EraseSelection
    matches: list[Attachment]
    contents: list[Attachment]  # files inside a match, which are erased with it
    containers: list[Attachment]  # files that contain a match; their bytes and text are deleted
    unread: int  # number of files that are not extracted yet, and so may match later
    unrecorded: int  # number of messages that are in the store but not yet in the catalog
    arriving: int = 0  # number of stored files that are kept because a message being ingested has the same bytes

    @property
    def affected_ids(self) -> set[str]:
        return {each.id for each in self.matches + self.contents + self.containers} | set(self.selection.gaps)


def erase(
    context: JobContext,
    guard: Guard,
    caller: Caller,
    query: str,
    dry_run: bool,
    report_wait: Callable[[str], None] = lambda _: None,
    previewed: Collection[str] | None = None,
) -> EraseResult:
    """Returns when the erasure is complete. `query` may also be attachment ids separated by spaces.

    `previewed` is the `affected_ids` of a dry run. If anything else would be affected now, nothing is erased.
    """
    request = parse_ids_or_query(query)
    # An error message may quote the query, which must stay out of the audit trail.
    write = WriteRequest("erase", "query", Scope.ADMIN, dry_run=dry_run, redact_errors=True)
    with guard.authorize(caller, write) as permit:
        found = _find_affected(context, caller, request, permit.live)
        if previewed is not None and not found.affected_ids.issubset(previewed):
            raise PreviewOutdated("This would now erase more than the preview showed. Preview it again.")
        erased = found.matches + found.contents
        permit.result.update(erased=len(erased), emptied=len(found.containers))
        if gaps := found.selection.gaps:
            permit.result.update(gaps=len(gaps))
        if not permit.live:
            return found
        with context.catalog.write() as db:
            mark_erased(db, {each.id: each.message.id for each in erased} | {id: id for id in gaps})
            job = schedule_erase(db, FALLBACK_DELAY_SECONDS)
        arriving = finish_erasure(context, job, report_wait)
        if refused := context.spool.clear_abandoned():
            raise Unavailable(
                f"The files are erased, but a temporary copy may remain in {refused[0]}, which cannot be deleted. "
                "Close the program that uses it, and run this command again."
            )
        return replace(found, arriving=arriving)


def _find_affected(context: JobContext, caller: Caller, request: list[str] | Query, live: bool) -> EraseResult:
    if live:
        recover_leftovers(context)
    elif isinstance(request, Query) and has_words(to_tree(request.clauses)):
        context.index.wait_until_nearly_current()  # now, because the preview may hold a write transaction
    pending = sa.select(sa.func.count()).where(visible_to(caller), attachment.c.status == Status.PENDING)
    with context.catalog.read() if live else preview_recovery(context) as db:
        selection = select_for_erasure(db, context.index, caller, request)
        chosen = selection.chosen
        cascade = find_cascade(db, sorted(set(chosen.values())), chosen)
        unread = (db.scalar(pending) or 0) if isinstance(request, Query) else 0
        deleted = with_invoices(db, caller, map(to_attachment, cascade.deleted))
        emptied = with_invoices(db, caller, map(to_attachment, cascade.emptied))
    return EraseResult(
        selection,
        matches=[each for each in deleted if each.id in chosen],
        contents=[each for each in deleted if each.id not in chosen],
        containers=emptied,
        unread=unread,
        unrecorded=count_unrecorded(context),
    )
