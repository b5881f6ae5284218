"""Socket options that not every system has."""

import socket
import sys
from contextlib import suppress

# A Python that was built for old systems, such as conda-forge's, lacks the name `socket.TCP_NOTSENT_LOWAT`.
TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25


def limit_unsent_bytes(sock: socket.socket, size: int) -> None:
    """Limits how much the system accepts for sending before it has sent it. Windows has no such option."""
    if sys.platform != "win32":
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, size)
