"""The settings page that lists, tests, adds and removes rules."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated

from fastapi import Form, Request, Response
from pydantic import BaseModel

from pipeline.errors import Forbidden, InvalidArgument, PostroomError
from pipeline.library import Library
from pipeline.model import Caller, Origin, now
from pipeline.search.matching.events import Event
from pipeline.search.matching.rule_triggers import DEFAULT_ORIGINS, Trigger
from pipeline.store.catalog.rule_actions import RuleActions
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.settings.choices import MAX_LISTED_FILES, split_list, with_field_labels
from postroom.web.console.writes import Admin, AdminWriter
from postroom.wiring import Program

PATH = "/settings/rules"
TESTED_DAYS = 30
ORIGIN_LABELS = {
    Origin.LIVE: "New mail",
    Origin.UPLOAD: "Uploads",
    Origin.BACKFILL: "Old mail",
    Origin.IMPORT: "Imports",
    Origin.REPROCESS: "Files that are read again or unlocked",
}
_FIELD_LABELS = {
    "--url": "Webhook URL",
    "--tag": "Tags",
    "--move": "Move to folder",
    "--label": "Gmail label",
    "--sent": "Sent mail too",
}

router = console_router()


class RuleForm(BaseModel):
    name: str = ""
    query: str = ""
    url: str = ""
    tags: str = ""
    move: str = ""
    label: str = ""
    origin: list[Origin] = []
    sent: bool = False

    def trigger(self) -> Trigger:
        if not self.origin:
            raise InvalidArgument("Choose at least one kind of file under “Fires for”.")
        return Trigger(self.query.strip(), self.origin, self.sent)

    def actions(self) -> RuleActions:
        return RuleActions(split_list(self.tags), self.move.strip() or None, self.label.strip() or None)


@dataclass(frozen=True)
class RuleTest:
    rule: str | None  # None for a rule that is not stored yet
    fired: list[Event]
    other_origins: list[Event]  # they match the query, but the rule does not fire for their origin


@router.get(PATH)
def show_rules(request: Request, admin: Admin, program: ProgramDependency, test: str = "") -> Response:
    library = program.library
    tested = _test(library, admin, library.rule_trigger(admin, test)) if test else None
    return _page(request, program, admin, tested=tested)


@router.post(f"{PATH}/test")
def preview_rule(
    request: Request, caller: AdminWriter, program: ProgramDependency, form: Annotated[RuleForm, Form()]
) -> Response:
    """This is a POST only because the form holds the webhook's URL, which may be secret."""
    try:
        (trigger := form.trigger()).check()
        return _page(request, program, caller, form, tested=_test(program.library, caller, trigger))
    except InvalidArgument as error:
        return _page(request, program, caller, form, error=error)


@router.post(PATH)
def add_rule(
    request: Request, caller: AdminWriter, program: ProgramDependency, form: Annotated[RuleForm, Form()]
) -> Response:
    """A reload adds no second rule, because the name is taken."""
    name, url = form.name.strip(), form.url.strip() or None
    try:
        secret = program.rules.add(caller, name, form.trigger(), url, form.actions())
    except (InvalidArgument, Forbidden) as error:
        return _page(request, program, caller, form, error=error)
    if url is None:
        return redirect_with_notice(request, PATH, f"The rule {name} is added. It acts on files from now on.")
    return _page(request, program, caller, added=(name, secret))


@router.post(f"{PATH}/remove")
def remove_rule(
    request: Request, caller: AdminWriter, program: ProgramDependency, name: Annotated[str, Form()] = ""
) -> Response:
    dropped = " What it had not delivered is dropped." if program.rules.remove(caller, name) else ""
    return redirect_with_notice(request, PATH, f"The rule {name} is removed.{dropped}")


def _test(library: Library, caller: Caller, trigger: Trigger) -> RuleTest:
    """A mailbox that was just connected has only old mail, so the test also shows what the query matches there."""
    since = now() - timedelta(days=TESTED_DAYS)
    others = replace(trigger, origins=[each for each in ORIGIN_LABELS if each not in trigger.origins], rule=None)
    fired, skipped = (
        [event for event in reversed(library.triggered_events(caller, each, since)) if event.attachment]
        for each in (trigger, others)
    )
    return RuleTest(trigger.rule, fired, skipped)


def _page(
    request: Request,
    program: Program,
    caller: Caller,
    form: RuleForm | None = None,
    *,
    error: PostroomError | None = None,
    tested: RuleTest | None = None,
    added: tuple[str, str] | None = None,
) -> Response:
    return render(
        request,
        "settings/rules.html",
        403 if isinstance(error, Forbidden) else 400 if error else 200,
        rules=program.library.rules(caller),
        form=form or RuleForm(origin=list(DEFAULT_ORIGINS)),
        problem=error and with_field_labels(error, _FIELD_LABELS),
        tested=tested,
        added=added,
        origin_labels=ORIGIN_LABELS,
        days=TESTED_DAYS,
        limit=MAX_LISTED_FILES,
        may_move=program.settings.allow_organize,
    )
