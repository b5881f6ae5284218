"""The console page that compares two attachments."""

from fastapi import Request, Response

from postroom.web.console.pages import LibraryDependency, Viewer, console_router, render

router = console_router()

CHANGES_PER_RESPONSE = 200


@router.get("/compare")
def compare(
    request: Request, viewer: Viewer, library: LibraryDependency, old: str, new: str, start: int = 0
) -> Response:
    comparison = library.compare(viewer, old, new)
    start = max(start, 0)
    return render(request, "compare.html", comparison=comparison, start=start, end=start + CHANGES_PER_RESPONSE)
