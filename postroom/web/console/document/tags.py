"""The route that adds a tag to files or removes it, for a file's page and for the table of invoices."""

from typing import Annotated, Literal

from fastapi import Form, Request, Response

from pipeline.errors import InvalidArgument
from postroom.web.console.pages import ProgramDependency, console_router, page_with_form, redirect_with_notice
from postroom.web.console.template_filters import page_url
from postroom.web.console.writes import Writer

router = console_router()


@router.post("/tags")
def change_tag(
    request: Request,
    caller: Writer,
    program: ProgramDependency,
    ids: Annotated[list[str], Form(alias="id", default_factory=list)],
    tag: Annotated[str, Form()] = "",
    change: Annotated[Literal["add", "remove"], Form()] = "add",
) -> Response:
    if not ids:
        raise InvalidArgument("No invoice was selected. Go back, and tick the ones whose tags should change.")
    tags = [tag.strip()]
    add, remove = (tags, []) if change == "add" else ([], tags)
    tagged = program.tags.change(caller, ids, add=add, remove=remove)
    back = page_with_form(request)
    return redirect_with_notice(request, page_url(ids[0]) if back == "/" else back, tagged.summary)
