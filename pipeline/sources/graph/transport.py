"""Connections to Microsoft, shared by all the mailboxes of a process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx

from pipeline.errors import Unavailable
from pipeline.failure_words import connection_failure
from pipeline.minimum_rate import minimum_rate_hook
from pipeline.settings import is_loopback

TIMEOUT = httpx.Timeout(60, connect=10)


class Unreachable(Unavailable):
    """The connection could not be opened, so the request was not sent."""


@cache
def _pool(bypass_proxy: bool) -> httpx.Client:
    return httpx.Client(timeout=TIMEOUT, trust_env=not bypass_proxy, event_hooks={"request": [minimum_rate_hook]})


@contextmanager
def stream_request(base_url: str, method: str, url: str, **options: Any) -> Iterator[httpx.Response]:
    """Yields a streamed response. It refuses any host but that of `base_url`, and does not follow redirects."""
    base, wanted = urlsplit(base_url), urlsplit(url)
    if _origin(wanted.scheme, wanted.netloc) != _origin(base.scheme, base.netloc):
        raise Unavailable(
            f"Microsoft pointed to {wanted.scheme}://{wanted.netloc}, but credentials go to {base.netloc} only. "
            "Check POSTROOM_GRAPH_API_URL and POSTROOM_MICROSOFT_LOGIN_URL."
        )
    try:
        with _pool(is_loopback(base.hostname)).stream(method, url, **options) as response:
            yield response
    except httpx.RequestError as error:
        unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout | httpx.ProxyError)
        raise (Unreachable if unsent else Unavailable)(
            f"The connection to {base.netloc} failed ({connection_failure(error)})."
        ) from None


def _origin(scheme: str, netloc: str) -> tuple[str, str]:
    return scheme, netloc.lower().removesuffix(":443" if scheme == "https" else ":80")
