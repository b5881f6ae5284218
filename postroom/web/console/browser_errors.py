"""Shows a page in place of a JSON error when a person opens an address in a browser."""

import json

from anyio import to_thread
from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.errors import NotFound, PostroomError, Unavailable
from postroom.web.auth.bearer import find_session
from postroom.web.console.pages import SECURITY_HEADERS, local_path, redirect, render, requested_address
from postroom.web.error_responses import NO_SUCH_ROUTE, UNEXPECTED_FAILURE


def browser_errors_middleware(app: ASGIApp) -> ASGIApp:
    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _is_from_browser(scope):
            await app(scope, receive, send)
            return
        request = Request(dict(scope))  # a mounted app changes the scope
        started = False
        held: list[Message] = []

        async def send_or_hold(message: Message) -> None:
            nonlocal started
            if held or _starts_json_error(message):
                held.append(message)
            else:
                started = True
                await send(message)

        async def send_page(status: int, error: PostroomError) -> None:
            response = await to_thread.run_sync(_error_page, request, status, error)
            response.headers.update(SECURITY_HEADERS)
            await response(scope, receive, send)

        try:
            await app(scope, receive, send_or_hold)
        except Exception:
            if not started:
                await send_page(500, Unavailable(UNEXPECTED_FAILURE))
            raise
        if held and (error := _postroom_error(held)):
            await send_page(held[0]["status"], error)
        else:
            for message in held:
                await send(message)

    return middleware


def _is_from_browser(scope: Scope) -> bool:
    """Some HTTP libraries accept HTML by default, so the addresses for programs also need a browser's XHTML."""
    headers = Headers(scope=scope)
    is_for_programs = scope["path"].startswith(("/api/", "/mcp", "/.well-known/", "/hooks/", "/files/", "/uploads"))
    wanted = "application/xhtml+xml" if is_for_programs else "text/html"
    return wanted in headers.get("Accept", "") and "Authorization" not in headers


def _starts_json_error(message: Message) -> bool:
    status: int = message.get("status", 0)
    return status >= 400 and "json" in Headers(raw=message["headers"]).get("Content-Type", "")


def _postroom_error(messages: list[Message]) -> PostroomError | None:
    """Returns None for JSON of another shape, such as the report of `/readyz`."""
    match json.loads(b"".join(each.get("body", b"") for each in messages) or b"null"):
        case {"error": {"code": str(code), "message": str(text)}}:
            error = PostroomError(text)
            error.code = code
            return error
    return None


def _error_page(request: Request, status: int, error: PostroomError) -> Response:
    if str(error) == NO_SUCH_ROUTE:
        path, mark, query = requested_address(request).partition("?")
        if path.endswith("/") and request.method == "GET":
            return redirect(local_path(f"{path.rstrip('/')}{mark}{query}"))
        error = NotFound("There is nothing at this address. Was it copied whole?")
    if status < 500:  # otherwise the database may be what failed
        find_session(request.app.state.program, request)
    response = render(request, "refusal.html", status, error=error)
    if status == 500:
        response.headers["Connection"] = "close"  # uvicorn closes the connection after an exception
    return response
