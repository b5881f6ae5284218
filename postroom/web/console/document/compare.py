"""The console pages that choose a file to compare with, and compare two files."""

from functools import cache

from fastapi import Request, Response

from pipeline.errors import InvalidArgument, NotSupported
from pipeline.library.compare.comparison import Excerpt
from pipeline.library.compare.passages import PageText
from pipeline.library.results import SearchResults
from pipeline.library.versions.order import SideOrder
from postroom.web.console.document.marks import mark_url
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, redirect, render
from postroom.web.console.template_filters import page_url, url

router = console_router()

CHANGES_PER_RESPONSE = 200
FILES_PER_RESPONSE = 20
SIDE_NAMES = {
    SideOrder.AS_GIVEN: ("Old", "New"),
    SideOrder.REVERSED: ("New", "Old"),
    SideOrder.UNSURE: ("First file", "Second file"),
}


@router.get("/compare")
def compare(
    request: Request, viewer: Viewer, library: LibraryDependency, old: str, new: str, start: int = 0
) -> Response:
    comparison = library.compare(viewer, old, new)
    start = max(start, 0)

    @cache
    def page_text(id: str, page: int) -> PageText:
        return PageText("".join(each.text for each in library.pages(viewer, id, str(page))))

    def change_url(id: str, excerpt: Excerpt) -> str:
        quotation = page_text(id, excerpt.page).quote(excerpt)
        return mark_url(id, excerpt.page, *quotation) if quotation else page_url(id, excerpt.page)

    return render(
        request,
        "compare.html",
        comparison=comparison,
        names=SIDE_NAMES[comparison.order],
        change_url=change_url,
        start=start,
        step=CHANGES_PER_RESPONSE,
    )


@router.get("/attachments/{id}/compare")
def choose_file(
    request: Request, viewer: Viewer, library: LibraryDependency, id: str, q: str = "", cursor: str | None = None
) -> Response:
    found = library.attachment(viewer, id)
    if not found.has_text:
        raise NotSupported("No text has been read from this file, so it cannot be compared.")
    try:
        results, problem = library.search(viewer, q, FILES_PER_RESPONSE, cursor), None
    except InvalidArgument as error:
        results, problem = SearchResults((), None), error
    hits = [hit.attachment for hit in results.hits if hit.attachment.id != id]
    versions = () if cursor else library.related_files(viewer, id).versions
    if q:
        matching = {each.id for each in hits} | {copy.id for hit in results.hits for copy in hit.copies}
        versions = tuple(version for version in versions if version.file.id in matching)
    listed = {version.file.id for version in versions}
    return render(
        request,
        "compare_with.html",
        400 if problem else 200,
        file=found,
        q=q,
        versions=versions,
        others=[each for each in hits if each.id not in listed],
        cursor=results.next_cursor,
        problem=problem,
    )


@router.get("/attachments/{id}/compare/{other}")
def compare_in_order(viewer: Viewer, library: LibraryDependency, id: str, other: str) -> Response:
    """Puts the file that seems to be the earlier one on the left."""
    old, new = (id, other) if library.version_order(viewer, id, other).direction >= 0 else (other, id)
    return redirect(url("/compare", old=old, new=new))
