"""Converts errors to JSON responses."""

import math
from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipeline.errors import CursorGone, InvalidArgument, PostroomError, Throttled, TooLarge

HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "FORBIDDEN": 403,
    "NOT_FOUND": 404,
    "NOT_READY": 409,
    "TOO_LARGE": 413,
    "NOT_SUPPORTED": 422,
    "UNAVAILABLE": 503,
}
_ERROR_CODE_BY_STATUS = {status: code for code, status in HTTP_STATUS.items()} | {405: "NOT_SUPPORTED"}
NO_SUCH_ROUTE = "There is no such route. /api/v1/docs lists those of REST. MCP is at /mcp, and the console at /."
UNEXPECTED_FAILURE = "Postroom failed unexpectedly. Its log says why."
# These replace the framework's default messages, such as "Not Found".
_MESSAGE_BY_STATUS = {
    404: NO_SUCH_ROUTE,
    405: "This route does not take this method. /api/v1/docs lists those that it takes.",
    413: "The request's body is larger than this route takes.",
}


class Unauthenticated(PostroomError):
    code = "UNAUTHENTICATED"


def error_response(error: PostroomError) -> JSONResponse:
    headers = {}
    if isinstance(error, Unauthenticated):
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Throttled):
        headers["Retry-After"] = str(math.ceil(error.seconds))
    return _json_error(
        410 if isinstance(error, CursorGone) else HTTP_STATUS[error.code], error.code, str(error), headers
    )


def error_middleware(app: ASGIApp) -> ASGIApp:
    """Converts errors that other middleware raises, such as the token check. Exception handlers do not see those."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except PostroomError as error:
            await error_response(error)(scope, receive, send)

    return middleware


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(PostroomError)
    async def handle_error(_: Request, error: PostroomError) -> JSONResponse:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
        return error_response(
            InvalidArgument(" ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors()[:5]))
        )

    @app.exception_handler(Exception)
    async def handle_unexpected_error(_: Request, error: Exception) -> JSONResponse:
        """After this response, uvicorn logs the error and closes the connection."""
        return _json_error(500, "UNAVAILABLE", UNEXPECTED_FAILURE, {"Connection": "close"})

    add_http_exception_handler(app)
    app.add_middleware(_json_413_middleware)


def add_http_exception_handler(app: Starlette) -> None:
    async def handle_http_exception(_: Request, error: Exception) -> JSONResponse:
        assert isinstance(error, HTTPException)
        status = error.status_code
        return _json_error(
            status,
            _ERROR_CODE_BY_STATUS.get(status, "INVALID_ARGUMENT"),
            _MESSAGE_BY_STATUS.get(status, error.detail),
            error.headers,
        )

    app.add_exception_handler(HTTPException, handle_http_exception)


def _json_413_middleware(app: ASGIApp) -> ASGIApp:
    """Replaces the plain-text 413 response of Starlette's body limit, which bypasses the exception handlers."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        replaced = False

        async def send_as_json(message: Message) -> None:
            nonlocal replaced
            if message.get("status") == 413 and "plain" in Headers(raw=message["headers"]).get("content-type", ""):
                replaced = True
                await error_response(TooLarge(_MESSAGE_BY_STATUS[413]))(scope, receive, send)
            elif not replaced:
                await send(message)

        await app(scope, receive, send_as_json)

    return middleware


def _json_error(status: int, code: str, message: str, headers: Mapping[str, str] | None) -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": message}}, status, headers)
