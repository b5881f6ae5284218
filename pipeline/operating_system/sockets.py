"""Socket options that not every system has."""

import socket
import sys
from contextlib import suppress


def limit_unsent_bytes(sock: socket.socket, size: int) -> None:
    """Limits how much the system accepts for sending before it has sent it. Windows has no such option."""
    if sys.platform != "win32":
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, size)
