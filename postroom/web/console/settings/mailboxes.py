"""The settings pages that list mailboxes, change what they take, and disconnect them."""

import json
from dataclasses import asdict
from typing import Annotated

from fastapi import Form, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from pipeline.errors import InvalidArgument, PostroomError
from pipeline.model import Caller
from pipeline.sources.folder_choice import ALL_FOLDERS, ListedFolder
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.settings.mailbox_forms import OptionsForm, without_terminal_advice
from postroom.web.console.writes import Admin, AdminWriter
from postroom.wiring import Program

router = console_router()

MAX_FOLDER_CHECKBOXES = 900  # Starlette refuses a form with more than 1,000 fields

_LISTED_FOLDERS = TypeAdapter(list[ListedFolder])


class ChangeForm(OptionsForm):
    listed: str = ""  # the folders that the form showed, as JSON, so that one created since then is not left out
    folder: list[int] = Field(default_factory=list)  # the positions in `listed` of the ticked folders
    other_folders: bool = False


@router.get("/settings")
def list_mailboxes(request: Request, admin: Admin, program: ProgramDependency) -> Response:
    mailboxes = [each for each in program.library.mailboxes(admin) if each.provider]
    return render(request, "settings/mailboxes.html", mailboxes=mailboxes)


@router.get("/settings/mailboxes/options")
def show_options(request: Request, admin: Admin, program: ProgramDependency, address: str) -> Response:
    options = program.guarded_mailboxes.options(admin, address)
    form = ChangeForm(
        address=options.name,
        since=options.since.date().isoformat(),
        bodies=options.bodies,
        include="\n".join(options.folders.include),
        exclude="\n".join(options.folders.exclude),
        other_folders=ALL_FOLDERS not in options.folders.exclude,
    )
    listed, why_no_list = _list_folders(program, admin, options.name)
    if listed:
        form.listed = json.dumps(list(map(asdict, listed)))  # in ASCII, so that every name comes back unchanged
        form.folder = [at for at, each in enumerate(listed) if each.wanted]
    return render(
        request, "settings/mailbox_options.html", form=form, listed=listed, why_no_list=why_no_list, problem=None
    )


@router.post("/settings/mailboxes/options")
def change_options(
    request: Request, caller: AdminWriter, program: ProgramDependency, form: Annotated[ChangeForm, Form()]
) -> Response:
    old = program.guarded_mailboxes.options(caller, form.address)
    try:
        listed = _LISTED_FOLDERS.validate_json(form.listed or "[]")
    except ValidationError:
        raise InvalidArgument("This form is damaged. Go back, reload the page and try again.") from None
    try:
        ticked = {each.path for at, each in enumerate(listed) if at in form.folder}
        folders = old.folders.with_ticked(listed, ticked, form.other_folders) if listed else form.typed_folders()
        since = None if form.since == old.since.date().isoformat() else form.start()
        new = program.guarded_mailboxes.change(caller, old.name, since, folders, form.bodies)
    except InvalidArgument as error:
        values = {"form": form, "listed": listed, "why_no_list": None, "problem": without_terminal_advice(error)}
        return render(request, "settings/mailbox_options.html", 400, **values)
    backfill = " Mail that was passed over comes in now." if new.backfills else ""
    return redirect_with_notice(request, "/settings", f"Saved the options of {new.name}.{backfill} Stored mail stays.")


@router.post("/settings/mailboxes/disconnect")
def disconnect(
    request: Request, caller: AdminWriter, program: ProgramDependency, address: Annotated[str, Form()] = ""
) -> Response:
    notice = f"Disconnected {address}. Its attachments stay. To withdraw the access itself, do so at the provider."
    if program.guarded_mailboxes.disconnect(caller, address):
        notice += " Its subscription could not be stopped, and ends by itself within a week."
    return redirect_with_notice(request, "/settings", notice)


def _list_folders(program: Program, admin: Caller, name: str) -> tuple[list[ListedFolder], str | None]:
    """Returns the folders to offer as checkboxes, or else the reason why there are none."""
    try:
        listed = program.guarded_mailboxes.folders(admin, name)
    except PostroomError as error:
        return [], f"The folders could not be listed. {without_terminal_advice(error)}"
    if len(listed) > MAX_FOLDER_CHECKBOXES:
        return [], "This mailbox has too many folders to list."
    return sorted(listed, key=lambda each: (each.role != "inbox", each.path.casefold().split("/"))), None
