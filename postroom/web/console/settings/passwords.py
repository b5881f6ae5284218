"""The settings pages for the passwords of locked files."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.errors import InvalidArgument
from pipeline.model import Attachment
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.settings.choices import MAX_LISTED_FILES, split_list, with_field_labels
from postroom.web.console.template_filters import url
from postroom.web.console.writes import Admin, AdminWriter
from postroom.wiring import Program

PATH = "/settings/passwords"
REFRESH_SECONDS = 2

router = console_router()


@router.get(PATH)
def show_passwords(request: Request, admin: Admin, program: ProgramDependency, file: str = "") -> Response:
    """`file` is the id of the locked file whose page led here. Its sender is filled in."""
    locked = program.library.attachment(admin, file) if file else None
    sender = locked.message.envelope.sender_address if locked else None
    return _page(request, program, senders=sender or "", file=locked)


@router.post(PATH)
def add_password(
    request: Request,
    caller: AdminWriter,
    program: ProgramDependency,
    name: Annotated[str, Form()] = "",
    senders: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
) -> Response:
    try:
        added = program.passwords.add(name.strip(), split_list(senders), lambda: password, caller=caller)
    except InvalidArgument as error:
        return _page(request, program, name, senders, problem=with_field_labels(error, {"--from": "Senders"}))
    program.passwords.try_in_background(added)
    return redirect_with_notice(request, url(f"{PATH}/files", name=added.name), f"The password {added.name} is added.")


@router.get(f"{PATH}/files")
def show_opened_files(request: Request, admin: Admin, program: ProgramDependency, name: str) -> Response:
    outcome = program.library.password_outcome(admin, name, MAX_LISTED_FILES + 1)
    page = render(request, "settings/password_files.html", name=name, outcome=outcome, limit=MAX_LISTED_FILES)
    if outcome.waiting:
        page.headers["Refresh"] = str(REFRESH_SECONDS)
    return page


@router.post(f"{PATH}/remove")
def remove_password(
    request: Request, caller: AdminWriter, program: ProgramDependency, name: Annotated[str, Form()] = ""
) -> Response:
    program.passwords.remove(name, caller=caller)
    notice = f"The password {name} is removed. The text of the files that it opened stays until you erase them."
    return redirect_with_notice(request, PATH, notice)


def _page(
    request: Request,
    program: Program,
    name: str = "",
    senders: str = "",
    *,
    file: Attachment | None = None,
    problem: str | None = None,
) -> Response:
    values = {"name": name, "senders": senders, "file": file, "problem": problem}
    passwords = program.passwords.records()
    return render(request, "settings/passwords.html", 400 if problem else 200, passwords=passwords, **values)
