"""Opens a listening socket and runs uvicorn on it."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from pipeline.errors import InvalidArgument

_SERVER_SCOPE_KEY = "postroom.server"


def listen(host: str, port: int, options: str = "--host or --port") -> socket.socket:
    """Call this before any worker starts, because Graph calls our endpoint while a subscription is being created."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError means that the host name cannot be encoded
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (")[0]
        raise InvalidArgument(f"Cannot listen on {host} port {port}: {cause}. Choose another {options}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def web_server(app: ASGIApp) -> uvicorn.Server:
    async def wrapper(scope: Scope, receive: Receive, send: Send) -> None:
        scope[_SERVER_SCOPE_KEY] = server
        await app(scope, receive, send)

    # No access log: the query of a signed link is a secret.
    server = uvicorn.Server(uvicorn.Config(wrapper, log_config=None, access_log=False, timeout_graceful_shutdown=5))
    return server


def is_stopping(scope: Scope) -> bool:
    """Tells a long poll that the server is stopping. The ASGI shutdown event comes only after all requests end."""
    return _SERVER_SCOPE_KEY in scope and bool(scope[_SERVER_SCOPE_KEY].should_exit)


@contextmanager
def serving_in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    server = web_server(app)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
