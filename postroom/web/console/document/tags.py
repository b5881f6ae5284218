"""The route that adds a tag to files or removes it, for a file's page and for the table of invoices."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from fastapi import Form, Request, Response

from pipeline.errors import InvalidArgument
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice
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
    return redirect_with_notice(request, _sending_page(request) or page_url(ids[0]), tagged.summary)


def _sending_page(request: Request) -> str | None:
    """Returns the path and query of the page with the form. The result never leads to another site."""
    try:
        page = urlsplit(request.headers.get("Referer", ""))
    except ValueError:
        return None
    return (
        f"{page.path}?{page.query}".removesuffix("?") if page.path.startswith(("/invoices", "/attachments/")) else None
    )
