"""The confirmation that a supplier's new IBAN is genuine, which ends the warning about it."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.errors import InvalidArgument
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.template_filters import page_url
from postroom.web.console.writes import Admin, AdminWriter

router = console_router()


@router.get("/invoices/accept-iban")
def confirm(request: Request, admin: Admin, program: ProgramDependency, id: str = "") -> Response:
    file = program.library.attachment(admin, id)
    if not (file.invoice and any(each.code == "iban_changed" for each in file.invoice.warnings)):
        raise InvalidArgument("This file has no warning about a changed IBAN, so there is nothing to accept.")
    earlier = program.library.invoice_with_other_iban(admin, id)
    return render(request, "invoices/accept_iban.html", file=file, earlier=earlier)


@router.post("/invoices/accept-iban")
def accept(
    request: Request,
    caller: AdminWriter,
    program: ProgramDependency,
    id: Annotated[str, Form()] = "",
    iban: Annotated[str, Form()] = "",
) -> Response:
    accepted = program.ibans.accept_shown(program.guard, caller, id, iban)
    return redirect_with_notice(request, page_url(id), f"{accepted.iban} is accepted for this supplier.")
