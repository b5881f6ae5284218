"""Sends a file's bytes from the console's own address. A tunnel or proxy may pass no other."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO

from fastapi import Response
from fastapi.responses import StreamingResponse

from pipeline.model import MB
from pipeline.store.objects.links import download_headers
from postroom.web.console.pages import LibraryDependency, Viewer, console_router

router = console_router()


@router.get("/attachments/{id}/download")
def download(viewer: Viewer, library: LibraryDependency, id: str) -> Response:
    file = library.link(viewer, id).attachment  # every download is audited as a link
    chunks = _chunks(library.open(viewer, id))
    first = next(chunks, b"")  # read before the headers are sent, so that a failing store gives an error page
    headers = download_headers(file) | {"Content-Length": str(file.size)}
    return StreamingResponse(chain([first], chunks), headers=headers)


def _chunks(opening: AbstractContextManager[IO[bytes]]) -> Iterator[bytes]:
    with opening as content:
        while chunk := content.read(MB // 4):
            yield chunk
