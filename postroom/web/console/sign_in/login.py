"""The routes that sign in with a link or a token, and that sign out."""

import re
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Form, Request, Response

from pipeline.actions.access.console_sessions import LINK_LIFETIME, REMEMBERED_FOR, SESSION_LIFETIME
from pipeline.errors import Forbidden, PostroomError
from postroom.web.auth.bearer import find_session, why_signed_out
from postroom.web.auth.cookies import SESSION, cookie_name, delete_cookie, read_cookie, session_cookies, set_cookie
from postroom.web.console.pages import ProgramDependency, console_router, local_path, redirect, render
from postroom.web.console.writes import reject_cross_site_request
from postroom.web.error_responses import HTTP_STATUS

router = console_router()

_CODE_IN_LINK = re.compile(r"/login\?code=([\w-]+)")
# This cookie holds the page that the browser asked for, because the link from `postroom console` cannot know it.
_WANTED_PAGE = "next"


@router.get("/login")
def show(request: Request, program: ProgramDependency, code: str = "", next: str = "") -> Response:
    wanted = next or unquote(read_cookie(request, _WANTED_PAGE))
    if code:
        try:
            return signed_in(request, program.sign_ins.with_code(code), wanted)
        except Forbidden as error:
            if find_session(program, request):
                return redirect(local_path(wanted))  # the link was clicked twice
            return sign_in_page(request, wanted, error)
    response = sign_in_page(request, wanted)
    if next and _asks_for_page(request):
        set_cookie(request, response, _WANTED_PAGE, quote(local_path(next), safe=""), LINK_LIFETIME)
    return response


@router.post("/login")
def sign_in(
    request: Request, program: ProgramDependency, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    reject_cross_site_request(request)
    link = _CODE_IN_LINK.search(token)
    try:
        cookie = program.sign_ins.with_code(link[1]) if link else program.sign_ins.with_token(token.strip())
    except Forbidden as error:
        return sign_in_page(request, next, error)
    return signed_in(request, cookie, next)


@router.get("/logout")
def offer_sign_out(request: Request, program: ProgramDependency) -> Response:
    """This only asks, because another site can make a browser send a GET."""
    return render(request, "logout.html") if find_session(program, request) else redirect("/login")


@router.post("/logout")
def sign_out(request: Request) -> Response:
    reject_cross_site_request(request)
    response = redirect("/login")
    _end_sessions(request, response)
    delete_cookie(request, response, SESSION)
    response.headers["Clear-Site-Data"] = '"cache"'  # removes cached page images
    return response


def sign_in_page(request: Request, next: str, problem: PostroomError | None = None) -> Response:
    program = request.app.state.program
    return render(
        request,
        "login.html",
        HTTP_STATUS[problem.code] if problem else 200,
        next=local_path(next),
        problem=problem,
        ended=None if problem or find_session(program, request) else why_signed_out(program, request),
        single_sign_on=request.app.state.single_sign_on,
    )


def signed_in(request: Request, cookie: str, next: str) -> Response:
    response = redirect(local_path(next))
    set_cookie(request, response, SESSION, cookie, SESSION_LIFETIME + REMEMBERED_FOR)
    delete_cookie(request, response, _WANTED_PAGE)
    _end_sessions(request, response)
    return response


def _end_sessions(request: Request, response: Response) -> None:
    """Ends the sessions that the browser sent, and deletes their cookies from other addresses. Other homes' stay."""
    for name, cookie in session_cookies(request).items():
        if request.app.state.program.sign_ins.sign_out(cookie) and name != cookie_name(request, SESSION):
            response.delete_cookie(name)


def _asks_for_page(request: Request) -> bool:
    """A page that is still open may ask for pictures and further pages. Over plain HTTP, only Accept tells."""
    is_picture = request.headers.get("Accept", "").startswith("image/")
    return request.headers.get("Sec-Fetch-Dest", "document") == "document" and not is_picture
