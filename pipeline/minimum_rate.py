"""Ends a network call that moves too few bytes. A socket's timeout cannot, because every byte restarts it.

The bytes are counted at the socket, so the limit covers headers, bodies and uploads in every client library.
"""

import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from pipeline import progress
from pipeline.errors import Unavailable
from pipeline.operating_system.sockets import limit_unsent_bytes

WINDOW_SECONDS = 60
WINDOW_BYTES = 64 * 1024
UNSENT_BYTES = 64 * 1024


class TooSlow(Unavailable):
    """This is no `OSError`, so that client libraries neither retry it nor replace its message."""


@dataclass
class _Meter:
    """Counts only the time inside socket calls, so an idle connection or a slow reader is not held against the peer."""

    peer: str
    sending: bool = True
    seconds: float = 0
    moved: int = 0

    def measure(self, sending: bool, call: Callable[..., Any], *args: Any) -> Any:
        turned = sending != self.sending
        if turned or self.moved >= WINDOW_BYTES:
            self.sending, self.seconds, self.moved = sending, 0, 0
        if self.seconds > WINDOW_SECONDS:
            raise TooSlow(
                f"{self.peer} is too slow: it {'accepted' if sending else 'sent'} only {self.moved:,} bytes in "
                f"{self.seconds:.0f} seconds. Check the service and the network."
            )
        started = time.monotonic()
        result = call(*args)
        progress.report()
        # The socket's timeout alone limits the wait for the first byte of a reply, which is long in a Pub/Sub pull.
        if not turned:
            self.seconds += time.monotonic() - started
        self.moved += result if isinstance(result, int) else len(result)
        return result


_meters: WeakKeyDictionary[socket.socket, _Meter] = WeakKeyDictionary()


@cache
def _metered_class(base: type[socket.socket]) -> type[socket.socket]:
    class MeteredSocket(base):  # type: ignore[valid-type,misc]
        __slots__ = ()  # an object's class can only be replaced by one with the same layout

        def recv(self, *args: Any) -> Any:
            return _meters[self].measure(False, super().recv, *args)

        def recv_into(self, *args: Any) -> Any:
            return _meters[self].measure(False, super().recv_into, *args)

        def send(self, data: Any, *args: Any) -> Any:
            return _meters[self].measure(True, super().send, memoryview(data)[:WINDOW_BYTES], *args)

        def sendall(self, data: Any, *args: Any) -> None:
            rest = memoryview(data)
            while rest:
                rest = rest[self.send(rest, *args) :]

    return MeteredSocket


def enforce_minimum_rate(sock: object, peer: str) -> None:
    """Changes the class of this one socket. A wrapper would not do, because `ssl` accepts only real sockets."""
    if isinstance(sock, socket.socket) and sock not in _meters:
        _meters[sock] = _Meter(peer)
        # Otherwise the system accepts megabytes at once, and the wait for a reply times out while it still sends them.
        limit_unsent_bytes(sock, UNSENT_BYTES)
        sock.__class__ = _metered_class(type(sock))  # type: ignore[arg-type]


def restart_window(sock: socket.socket) -> None:
    """Gives more time to a server that has said that it is still working on the request."""
    _meters[sock].seconds = 0


class MinimumRateConnection:
    """A mixin for connections of http.client, imaplib and smtplib. They set `sock` when they connect or start TLS."""

    host: str
    peer_kind = "provider"

    def __setattr__(self, name: str, value: object) -> None:
        if name == "sock" and value is not None:
            enforce_minimum_rate(value, f"The {self.peer_kind} at {self.host}")
        super().__setattr__(name, value)


def minimum_rate_hook(request: Any) -> None:
    """A request hook for httpx. Its trace extension reports each new connection, and each start of TLS."""
    peer = f"The provider at {request.url.host}"

    def trace(event: str, info: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            enforce_minimum_rate(info["return_value"].get_extra_info("socket"), peer)

    request.extensions["trace"] = trace
