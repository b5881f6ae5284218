"""Runs a simulator on a free loopback port."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from postroom.web.server import listen, local_url


@contextmanager
def on_loopback(app: ASGIApp) -> Iterator[str]:
    """Yields the base URL. The socket listens before this returns, so the first request needs no wait."""
    with listen("127.0.0.1", 0) as listener:
        config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield local_url(listener)
        finally:
            server.should_exit = True
            thread.join()


def free_port(wanted: int) -> int:
    """Returns `wanted` if it is free, or any free port if `wanted` is 0."""
    with listen("127.0.0.1", wanted, options="--port") as probe:
        port: int = probe.getsockname()[1]
        return port
