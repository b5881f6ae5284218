"""The forms that try failed messages, jobs, files and deliveries again."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.actions.retry import Requeued
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice
from postroom.web.console.template_filters import page_url
from postroom.web.console.writes import AdminWriter

router = console_router()

Field = Annotated[str, Form()]


@router.post("/health/retry")
def retry_mailbox(request: Request, caller: AdminWriter, program: ProgramDependency, mailbox: Field = "") -> Response:
    """Without a mailbox, it retries everything that has failed."""
    return redirect_with_notice(request, "/health", _notice(program.retries.retry_mailbox(caller, mailbox or None)))


@router.post("/health/retry/job")
def retry_job(request: Request, caller: AdminWriter, program: ProgramDependency, id: Field = "") -> Response:
    return redirect_with_notice(request, "/health/jobs", _notice(program.retries.retry_job(caller, id)))


@router.post("/health/retry/file")
def retry_file(request: Request, caller: AdminWriter, program: ProgramDependency, id: Field = "") -> Response:
    return redirect_with_notice(request, page_url(id), _notice(program.retries.retry_file(caller, id)))


@router.post("/health/retry/rule")
def replay_rule(request: Request, caller: AdminWriter, program: ProgramDependency, rule: Field = "") -> Response:
    program.rules.replay(caller, rule)
    return redirect_with_notice(request, "/health", f"The rule {rule} is trying again. Reload in a moment.")


def _notice(requeued: Requeued) -> str:
    if requeued.jobs or requeued.files:
        return "Postroom is trying again. Reload in a moment."
    return "Nothing was left to try again."
