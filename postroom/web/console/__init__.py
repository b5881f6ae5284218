"""The console: web pages that read through the `Library` and write through the actions."""

import mimetypes
from pathlib import Path

from anyio import Semaphore
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from pipeline.library.document.rendering import MAX_CONCURRENT_RENDERS
from postroom.web.auth.single_sign_on import SingleSignOn
from postroom.web.console import health, search, settings
from postroom.web.console.browser_errors import browser_errors_middleware
from postroom.web.console.document import attachment, compare, download, page_images, tags
from postroom.web.console.invoices import accept_iban, table
from postroom.web.console.sign_in import login, single_sign_on


def add_console(app: FastAPI, issuer: SingleSignOn | None) -> None:
    app.state.single_sign_on = issuer
    app.add_middleware(browser_errors_middleware)
    app.state.render_slots = Semaphore(MAX_CONCURRENT_RENDERS)
    for router in settings.ROUTERS:  # before search, because a mail provider's sign-in returns to `/`
        app.include_router(router)
    documents = (attachment, compare, download, page_images, tags)
    for view in (login, single_sign_on, search, *documents, health, table, accept_iban):
        app.include_router(view.router)
    app.include_router(attachment.catch_all_router)
    # On Windows these types come from the registry, where other programs often store wrong ones.
    for extension, media_type in {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(media_type, extension)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
