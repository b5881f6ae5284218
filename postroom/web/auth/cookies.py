"""The console's cookies. Browsers send a host's cookies to all of its ports, so each address has its own names."""

import re
from datetime import timedelta
from urllib.parse import urlsplit

from fastapi import Request, Response

from pipeline.store.secrets.vault import hash_secret

SESSION = "session"
# Earlier versions named the cookie `postroom`.
_SESSION_COOKIE_NAME = re.compile(rf"postroom(_{SESSION}_[0-9a-f]{{8}})?")
_MAX_SESSION_COOKIES = 20


def cookie_name(request: Request, purpose: str) -> str:
    address = request.app.state.program.settings.public_url or request.headers.get("Host", "")
    return f"postroom_{purpose}_{hash_secret(address)[:8]}"


def read_cookie(request: Request, purpose: str) -> str:
    return request.cookies.get(cookie_name(request, purpose), "")


def session_cookies(request: Request) -> dict[str, str]:
    """Returns this address's session cookie first. The others may be ours too, if the port has changed since."""
    own = cookie_name(request, SESSION)
    names = sorted(filter(_SESSION_COOKIE_NAME.fullmatch, request.cookies), key=lambda name: (name != own, name))
    return {name: request.cookies[name] for name in names[:_MAX_SESSION_COOKIES]}


def set_cookie(
    request: Request, response: Response, purpose: str, value: str, lifetime: timedelta, path: str = "/"
) -> None:
    public = urlsplit(request.app.state.program.settings.public_url or "")
    # Behind a proxy that terminates TLS, the request's own scheme is http.
    secure = request.url.scheme == "https" or (public.scheme == "https" and public.hostname == request.url.hostname)
    # SameSite is Lax so that the cookie is sent when the user follows a citation link or returns from the issuer.
    response.set_cookie(
        cookie_name(request, purpose),
        value,
        max_age=int(lifetime.total_seconds()),
        path=path,
        httponly=True,
        samesite="lax",
        secure=secure,
    )


def delete_cookie(request: Request, response: Response, purpose: str, path: str = "/") -> None:
    if read_cookie(request, purpose):
        response.delete_cookie(cookie_name(request, purpose), path)
