"""Serves page images. Requests wait for the renderer without holding a thread, so they block no other route."""

from anyio import to_thread
from fastapi import Request, Response

from pipeline.extract.image.page_image import MAX_IMAGE_SIDE
from postroom.web.console.pages import LibraryDependency, Viewer, console_router

router = console_router()

THUMBNAIL_PIXELS = 240  # the longest side


@router.get("/attachments/{id}/pages/{page}/image")
async def image(
    request: Request, viewer: Viewer, library: LibraryDependency, id: str, page: int, small: bool = False
) -> Response:
    found = await to_thread.run_sync(library.attachment, viewer, id)
    longest = THUMBNAIL_PIXELS if small else MAX_IMAGE_SIDE
    # A browser may cache the image, but must revalidate it each time, so that access is checked again.
    headers = {"ETag": f'"{found.sha256}-{page}-{longest}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    async with request.app.state.render_slots:
        if await request.is_disconnected():
            return Response(status_code=204)
        picture = await to_thread.run_sync(library.picture, viewer, id, page, longest)
    return Response(picture.image.data, media_type=picture.image.media_type, headers=headers)
