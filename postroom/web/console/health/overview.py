"""The console's health page: the state of mailboxes, job queues and rules."""

from datetime import timedelta
from typing import Literal

from fastapi import Request, Response

from pipeline.library.monitoring.activity import UNREADABLE_STATUSES, ArrivalPeriod, Backlog
from pipeline.library.results import MailboxStatus
from pipeline.model import MailboxState
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, render
from postroom.web.console.template_filters import url

router = console_router()

CHART_SPANS = {"day": (timedelta(hours=1), 24), "month": (timedelta(days=1), 30)}
HEALTHY_STATES = (MailboxState.OK, MailboxState.BACKFILLING)


@router.get("/health")
def health(
    request: Request, viewer: Viewer, library: LibraryDependency, span: Literal["day", "month"] = "month"
) -> Response:
    mailboxes, backlog = library.mailboxes(viewer), library.backlog(viewer)
    troubled = _needing_attention(mailboxes, backlog)
    queues = library.queues(viewer) if viewer.is_global_admin else []
    return render(
        request,
        "health/overview.html",
        mailboxes=troubled + [each for each in mailboxes if each not in troubled],
        troubled=troubled,
        backlog=backlog,
        span=span,
        periods=library.arrivals(viewer, *CHART_SPANS[span]),
        arrivals_url=_arrivals_url,
        queue_problems=[each.problem for each in queues if each.problem],
        rules=library.rules(viewer) if viewer.is_global_admin else None,
    )


@router.get("/health/mailboxes")
def mailboxes_that_need_attention(request: Request, viewer: Viewer, library: LibraryDependency) -> Response:
    backlog = library.backlog(viewer)
    troubled = _needing_attention(library.mailboxes(viewer), backlog)
    return render(request, "health/troubled.html", mailboxes=troubled, troubled=troubled, backlog=backlog)


def _needing_attention(mailboxes: list[MailboxStatus], backlog: Backlog) -> list[MailboxStatus]:
    troubled = [each for each in mailboxes if each.state not in HEALTHY_STATES or backlog.has_failures(each.mailbox)]
    return sorted(troubled, key=lambda each: each.state in HEALTHY_STATES)


def _arrivals_url(first: ArrivalPeriod, last: ArrivalPeriod, only_unreadable: bool = False) -> str:
    """Returns the search that lists the files that `Library.arrivals` counts in these periods."""
    start, end = (f"{moment:%Y-%m-%dT%H:%M}".removesuffix("T00:00") for moment in (first.start, last.end))
    statuses = " OR ".join(f"status:{each}" for each in UNREADABLE_STATUSES) if only_unreadable else ""
    return url("/", q=f"after:{start} before:{end} -is:decoration {statuses}".strip())
