"""The console's sign-in and sign-out routes."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Form, Request, Response

from pipeline.actions.access.console_sessions import COOKIE_LIFETIME
from pipeline.errors import Forbidden
from postroom.web.auth.bearer import SESSION_COOKIE
from postroom.web.console.pages import console_router, redirect, render
from postroom.web.console.writes import reject_cross_site_request
from postroom.wiring import Program

router = console_router()

# Matches a path on this site. Browsers treat `//host` and `/\host` as another site, and ignore tabs and line breaks.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def show(request: Request, code: str = "", next: str = "/") -> Response:
    program: Program = request.app.state.program
    if not code:
        return render(request, "login.html", next=next, problem=None)
    try:
        return _redirect_with_cookie(request, program.sign_ins.with_code(code), next)
    except Forbidden as error:
        if program.sign_ins.session(request.cookies.get(SESSION_COOKIE, "")):
            return redirect("/")  # the link was clicked twice
        return render(request, "login.html", 403, next=next, problem=error)


@router.post("/login")
def sign_in(request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    reject_cross_site_request(request)
    try:
        return _redirect_with_cookie(request, request.app.state.program.sign_ins.with_token(token.strip()), next)
    except Forbidden as error:
        return render(request, "login.html", 403, next=next, problem=error)


@router.post("/logout")
def sign_out(request: Request) -> Response:
    reject_cross_site_request(request)
    request.app.state.program.sign_ins.sign_out(request.cookies.get(SESSION_COOKIE, ""))
    response = redirect("/login")
    response.delete_cookie(SESSION_COOKIE)
    response.headers["Clear-Site-Data"] = '"cache"'  # removes cached page images
    return response


def _redirect_with_cookie(request: Request, cookie: str, next: str) -> Response:
    public = urlsplit(request.app.state.program.settings.public_url or "")
    # Behind a proxy that terminates TLS, the request's own scheme is http.
    secure = request.url.scheme == "https" or (public.scheme == "https" and public.hostname == request.url.hostname)
    response = redirect(next if _LOCAL_PATH.fullmatch(next) else "/")
    # SameSite is Lax so that the cookie is sent when the user follows a citation link from an agent's chat.
    response.set_cookie(
        SESSION_COOKIE,
        cookie,
        max_age=int(COOKIE_LIFETIME.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=secure,
    )
    return response
