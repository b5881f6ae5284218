"""The settings page that lists, creates and revokes tokens."""

from datetime import timedelta
from typing import Annotated

from fastapi import Form, Request, Response
from pydantic import BaseModel, Field

from pipeline.errors import InvalidArgument
from pipeline.model import Caller, Scope, now
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.settings.choices import SCOPE_DESCRIPTIONS, grantable_mailboxes
from postroom.web.console.writes import Admin, AdminWriter
from postroom.wiring import Program

PATH = "/settings/tokens"
LIFETIMES = {1: "In a day", 7: "In a week", 30: "In 30 days", 90: "In 90 days", 365: "In a year", 0: "Never"}

router = console_router()


class TokenForm(BaseModel):
    name: str = ""
    mailbox: list[str] = []
    all_mailboxes: bool = False
    scope: list[Scope] = []
    days: int = Field(default=90, ge=0, le=max(LIFETIMES))  # 0 for a token that never expires


@router.get(PATH)
def show_tokens(request: Request, admin: Admin, program: ProgramDependency) -> Response:
    return _page(request, program, admin)


@router.post(PATH)
def create_token(
    request: Request, caller: AdminWriter, program: ProgramDependency, form: Annotated[TokenForm, Form()]
) -> Response:
    """The token is only in this answer's body. A reload creates no second one, because the name is taken."""
    name, expires_at = form.name.strip(), now() + timedelta(days=form.days) if form.days else None
    try:
        if bool(form.mailbox) == form.all_mailboxes:
            raise InvalidArgument("Say what the token may see: either “All mailboxes” or some of them.")
        if not form.scope:
            raise InvalidArgument("Choose at least one scope.")
        mailboxes = frozenset(form.mailbox) or None
        secret = program.tokens.create(name, mailboxes, frozenset(form.scope), expires_at, caller=caller)
    except InvalidArgument as error:
        return _page(request, program, caller, form, problem=error)
    return _page(request, program, caller, created=(name, secret))


@router.post(f"{PATH}/revoke")
def revoke_token(
    request: Request, caller: AdminWriter, program: ProgramDependency, name: Annotated[str, Form()] = ""
) -> Response:
    program.tokens.revoke(name, caller=caller)
    notice = f"The token {name} is revoked. Links that it was given work until they expire."
    return redirect_with_notice(request, PATH, notice)


def _page(
    request: Request,
    program: Program,
    caller: Caller,
    form: TokenForm | None = None,
    *,
    problem: InvalidArgument | None = None,
    created: tuple[str, str] | None = None,
) -> Response:
    return render(
        request,
        "settings/tokens.html",
        400 if problem else 200,
        tokens=sorted(program.tokens.records(), key=lambda each: each.state != "active"),
        mailboxes=grantable_mailboxes(program.library, caller),
        scopes=SCOPE_DESCRIPTIONS,
        lifetimes=LIFETIMES,
        form=form or TokenForm(scope=[Scope.READ]),
        problem=problem,
        created=created,
    )
