"""The console page that shows one attachment."""

from contextlib import suppress
from functools import cache
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request, Response

from pipeline.errors import NotFound, NotReady, NotSupported
from pipeline.library.document.rendering import can_render
from pipeline.library.tables.page_layout import lay_out
from pipeline.model import Page
from postroom.web.console.document.marks import Citation, MarkedText
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, redirect, render
from postroom.web.console.search.trail import TrailDependency

router = console_router()
catch_all_router = console_router()  # must be included after the other routers

PAGES_PER_RESPONSE = 3


@router.get("/attachments/{id}")
def attachment(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    id: str,
    trail: TrailDependency,
    page: int | None = None,
) -> Response:
    if page is not None:
        return redirect(trail.page_url(library.attachment(viewer, id).id, page))
    return pages(request, viewer, library, id, 1, Citation(), trail)


@router.get("/attachments/{id}/pages/{first}")
def pages(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    id: str,
    first: int,
    citation: Annotated[Citation, Depends()],
    trail: TrailDependency,
) -> Response:
    found = library.attachment(viewer, id)
    count = found.pages or int(can_render(found))
    if not 1 <= first <= max(count, 1):
        raise NotFound(f"This file has no page {first}. Its pages end at {max(count, 1):,}.")
    last = min(first + PAGES_PER_RESPONSE - 1, count)
    shown = [Page(number, "") for number in range(first, last + 1) if can_render(found)]
    with suppress(NotReady, NotSupported):  # the page then shows why the file has no text
        shown = list(library.pages(viewer, id, f"{first}-{last}"))

    @cache
    def load(number: int) -> Page:
        (page,) = [each for each in shown if each.number == number] or library.pages(viewer, id, str(number))
        return page

    wanted = trail.wanted
    return render(
        request,
        "attachment.html",
        file=found,
        other_iban=library.invoice_with_other_iban(viewer, id) if found.invoice else None,
        pages=shown,
        count=count,
        first=first,
        earlier=max(first - PAGES_PER_RESPONSE, 1),
        trail=trail,
        blocks={page.number: lay_out(found, page, load) for page in shown},
        marked={
            page.number: MarkedText(page.text, wanted, citation if page.number == first else None) for page in shown
        },
        around=library.related_files(viewer, id),
        thread=library.emails(viewer, id, thread=True),
    )


@catch_all_router.get("/attachments/{rest:path}")
def stray(viewer: Viewer, rest: str) -> Response:
    """A citation may have been cut short, or have gained a slash."""
    if rest.endswith("/"):
        return redirect(f"/attachments/{quote(rest.rstrip('/'))}")
    raise NotFound("There is nothing at this address. Was it copied whole?")
