"""Builds the ASGI app with all routes of `postroom serve`."""

from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_server.http import http_app
from pipeline.actions.uploads import UPLOAD_PATH
from pipeline.errors import InvalidArgument
from pipeline.model import MB
from pipeline.settings import Settings
from pipeline.sources.gmail.push import PushVerifier
from pipeline.store.objects.folder import FolderBucket
from postroom.web.api import build_api
from postroom.web.auth.bearer import mcp_token_verifier
from postroom.web.auth.oauth import OAuthTokenVerifier
from postroom.web.auth.single_sign_on import SingleSignOn
from postroom.web.console import add_console
from postroom.web.console.settings import upload
from postroom.web.error_responses import add_error_handlers, add_http_exception_handler, error_middleware
from postroom.web.files.downloads import downloads_router
from postroom.web.files.upload_urls import upload_urls_router
from postroom.web.hooks import hooks_router
from postroom.web.monitoring.routes import monitoring_router
from postroom.wiring import Program

MAX_BODY_BYTES = 2 * MB
# These routes are exempt from MAX_BODY_BYTES. They enforce the upload limit and the caller's quota instead.
UPLOAD_ROUTES = {("POST", "/api/v1/attachments"), ("PUT", UPLOAD_PATH), ("POST", upload.PATH)}


def build_app(program: Program, host: str) -> FastAPI:
    settings = program.settings
    oauth = OAuthTokenVerifier(settings.oauth_issuer, settings, program.library) if settings.oauth_issuer else None
    mcp = http_app(
        program.library,
        mcp_token_verifier(program, oauth),
        settings.public_url,
        host,
        oauth.sign_in if oauth else None,
        origins=settings.mcp_origins,
        console_url=program.console_url,
        uploads=program.uploads,
        sending=program.sending,
        organizing=program.organizing,
        tags=program.tags,
    )
    mcp.app.add_middleware(error_middleware)
    add_http_exception_handler(mcp.app)  # the MCP app is mounted at the root, so it receives all unmatched paths
    app = FastAPI(lifespan=mcp.lifespan, openapi_url=None)
    app.state.program = program
    app.add_middleware(_body_limit_middleware)
    add_error_handlers(app)

    app.include_router(monitoring_router(program))
    app.include_router(hooks_router(program.notifications, PushVerifier(settings)))
    if isinstance(program.bucket, FolderBucket):
        app.include_router(downloads_router(program.library, program.local_links, program.bucket))
    app.include_router(upload_urls_router(program))
    add_console(app, _single_sign_on(settings, oauth))
    app.mount("/api/v1", build_api(program))
    app.mount("/", mcp.app)
    return app


def _single_sign_on(settings: Settings, oauth: OAuthTokenVerifier | None) -> SingleSignOn | None:
    if not settings.oauth_client_id:
        return None
    if oauth is None:
        raise InvalidArgument("POSTROOM_OAUTH_CLIENT_ID needs POSTROOM_OAUTH_ISSUER, where people sign in.")
    return SingleSignOn(settings.oauth_client_id, settings, oauth)


def _body_limit_middleware(app: ASGIApp) -> ASGIApp:
    limited = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        is_upload = (scope.get("method"), scope.get("path")) in UPLOAD_ROUTES
        await (app if is_upload else limited)(scope, receive, send)

    return middleware
