"""The preview of an erasure, and its confirmation."""

from typing import Annotated

from fastapi import Form, Request, Response

from pipeline.actions.erase import PreviewOutdated, erase
from pipeline.actions.erase_selection import describe_request, parse_ids_or_query
from pipeline.errors import InvalidArgument
from postroom.web.console.pages import ProgramDependency, console_router, redirect_with_notice, render
from postroom.web.console.template_filters import url
from postroom.web.console.writes import Admin, AdminWriter

router = console_router()

MAX_PREVIEWED = 5000  # files and messages; the page shows every file, and its form holds every id


@router.get("/erase")
def preview(request: Request, admin: Admin, program: ProgramDependency, q: str = "") -> Response:
    try:
        selector = parse_ids_or_query(q)
        found = erase(program.job_context, program.guard, admin, q, dry_run=True)
        if len(found.affected_ids) > MAX_PREVIEWED:
            raise InvalidArgument(
                f"A preview holds at most {MAX_PREVIEWED:,} files and messages. "
                "Narrow the query, or use `postroom erase`."
            )
    except InvalidArgument as error:
        return render(request, "erase.html", 400, q=q, problem=error, found=None)
    by_id = isinstance(selector, list)
    back = f"/attachments/{found.matches[0].id}" if by_id and found.matches else url("/", q="" if by_id else q)
    reading = [] if by_id else describe_request(selector)
    return render(request, "erase.html", q=q, problem=None, found=found, reading=reading, back=back)


@router.post("/erase")
def confirm(
    request: Request,
    caller: AdminWriter,
    program: ProgramDependency,
    q: Annotated[str, Form()] = "",
    chosen: Annotated[str, Form()] = "",
    previewed: Annotated[str, Form()] = "",
) -> Response:
    """Erases by the ids of the preview. The query is never run again, so a file that arrived since then stays."""
    try:
        done = erase(program.job_context, program.guard, caller, chosen, dry_run=False, previewed=previewed.split())
    except PreviewOutdated as error:
        return render(request, "erase.html", 409, q=q, problem=error, found=None, outdated=True)
    said = [f"Files erased: {len(done.matches) + len(done.contents):,}."]
    for what, count in (
        ("Containers that lost their bytes and text", len(done.containers)),
        ("Messages without attachments erased", len(done.selection.gaps)),
        ("Files whose bytes stay, since another message is just bringing a copy", done.arriving),
    ):
        said += [f"{what}: {count:,}."] if count else []
    return redirect_with_notice(request, url("/", q="" if q.lstrip().startswith("att_") else q), " ".join(said))
