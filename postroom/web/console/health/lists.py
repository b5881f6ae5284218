"""The lists of jobs, deliveries and rule actions that the counts on the health page open."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response

from pipeline.library.monitoring.activity_lists import JobChoice, JobState, RuleWorkState
from pipeline.store.catalog.tables.job_table import Kind
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, render

router = console_router()

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Text = Annotated[str | None, Query(pattern=r"^[^\x00]*$")]  # PostgreSQL rejects NUL


@router.get("/health/jobs")
def jobs(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    state: JobState = "failed",
    kind: Kind | None = None,
    mailbox: Text = None,
    error: Text = None,
    page: PageNumber = 1,
) -> Response:
    choice = JobChoice(state, kind, mailbox, error)
    return render(request, "health/jobs.html", choice=choice, page=library.jobs(viewer, choice, page))


@router.get("/health/deliveries")
def deliveries(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    rule: str,
    state: RuleWorkState = "failed",
    page: PageNumber = 1,
) -> Response:
    found = library.deliveries(viewer, rule, state, page)
    return render(request, "health/rule_work.html", kind="delivery", rule=rule, state=state, page=found)


@router.get("/health/actions")
def actions(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    rule: str,
    state: Literal["waiting", "failed"] = "failed",
    page: PageNumber = 1,
) -> Response:
    found = library.rule_actions(viewer, rule, state, page)
    return render(request, "health/rule_work.html", kind="action", rule=rule, state=state, page=found)
