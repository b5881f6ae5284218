"""The REST routes that list, search and read attachments."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse

from pipeline.library.search.attachment_search import MAX_LIMIT
from pipeline.library.search.listing import MAX_RECORDS
from pipeline.model import MB
from pipeline.store.objects.folder import FolderBucket
from postroom.web.api import schemas
from postroom.web.api.callers import AuthenticatedCaller
from postroom.web.api.parameters import reject_unknown_parameters
from postroom.wiring import Program

QueryParameter = Annotated[
    str, Query(description='Words, "phrases", prefix*, -word, OR, from:, type:, after: and more.')
]
RecordLimit = Annotated[int, Query(ge=1, le=MAX_RECORDS, description="The most items in a page.")]
HitLimit = Annotated[int, Query(ge=1, le=MAX_LIMIT, description="The most items in a page.")]
Cursor = Annotated[str | None, Query(description="The last page's next_cursor. Repeat q exactly.")]
PageRange = Annotated[str | None, Query(description="As in 3 or 1-3,7. Default: all.")]


def attachments_router(program: Program) -> APIRouter:
    router = APIRouter(dependencies=[Depends(reject_unknown_parameters)])
    library = program.library

    @router.get("/attachments", response_model=schemas.Attachments)
    def list_attachments(
        caller: AuthenticatedCaller, q: QueryParameter = "", limit: RecordLimit = 100, cursor: Cursor = None
    ) -> JSONResponse:
        """Every strict match, newest first: nested, decoration and failed ones too."""
        found = library.listing(caller, q, limit, cursor)
        return schemas.page_response((each.record() for each in found.attachments), found.next_cursor, found.notes)

    @router.get("/search", response_model=schemas.Hits)
    def search(
        caller: AuthenticatedCaller, q: QueryParameter = "", limit: HitLimit = 10, cursor: Cursor = None
    ) -> JSONResponse:
        """The best matches for words or a question, with page-cited passages. Copies of one file make one hit."""
        found = library.search(caller, q, limit, cursor)
        total = {"total": found.total, "total_is_estimate": found.total_is_estimate}
        return schemas.page_response((hit.record() for hit in found.hits), found.next_cursor, found.notes, **total)

    @router.get("/attachments/{id}", response_model=schemas.Attachment)
    def get_attachment(caller: AuthenticatedCaller, id: str) -> JSONResponse:
        """One record."""
        return JSONResponse(library.attachment(caller, id).record())

    @router.get("/attachments/{id}/text", response_model=schemas.Text)
    def get_text(caller: AuthenticatedCaller, id: str, pages: PageRange = None) -> StreamingResponse:
        """The text, page by page. Where some of it is missing, a note says so."""
        found = library.attachment(caller, id)
        incomplete = "The text is incomplete." if found.truncated or found.pages_pending else None
        notes = [note for note in (incomplete, found.reason) if note]
        # Buffer the body, so that a slow client holds no transaction and an error cannot cut the response short.
        with ExitStack() as on_error:
            body = on_error.enter_context(SpooledTemporaryFile(MB, dir=str(program.settings.home)))
            body.write(b'{"id":%b,"pages":[' % _json(id))
            for at, page in enumerate(library.pages(caller, id, pages)):
                body.write((b"," if at else b"") + _json(page.record()))
            body.write(b'],"notes":%b}' % _json(notes) if notes else b"]}")
            on_error.pop_all()
        length = {"Content-Length": str(body.tell())}
        return StreamingResponse(_chunks(body), headers=length, media_type="application/json")

    @router.get(
        "/attachments/{id}/content",
        response_class=RedirectResponse,
        status_code=307,
        response_description="Location holds the link.",
    )
    def get_content(request: Request, caller: AuthenticatedCaller, id: str) -> RedirectResponse:
        """Redirects to a signed link to the bytes, which lasts 15 minutes and needs no token."""
        url = library.link(caller, id).url
        if isinstance(program.bucket, FolderBucket) and not program.settings.public_url:
            # The server's own address would not be reachable for a caller who came through a tunnel.
            url = urlsplit(url)._replace(scheme=request.url.scheme, netloc=request.url.netloc).geturl()
        return RedirectResponse(url, headers={"Cache-Control": "no-store"})

    return router


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _chunks(body: IO[bytes]) -> Iterator[bytes]:
    with body:
        body.seek(0)
        while chunk := body.read(MB // 4):
            yield chunk
