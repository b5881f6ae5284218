"""Says in plain words why a connection failed. An exception's name means nothing to a user, and its text may hold a URL
with a secret in it.
"""

import socket
import ssl

from pipeline.minimum_rate import TooSlow

_CAUSES: dict[type[BaseException], str] = {
    TimeoutError: "no answer came in time",
    TooSlow: "the connection is too slow",
    socket.gaierror: "the host name was not found",
    ssl.SSLCertVerificationError: "the certificate is not trusted",
    ssl.SSLError: "the encrypted connection failed",
    ConnectionRefusedError: "the connection was refused",
    ConnectionError: "the connection was closed",
}


def connection_failure(error: BaseException) -> str:
    """HTTP libraries wrap the system's error, so the errors that led to `error` are looked at too."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    known = (words for each in chain for kind, words in _CAUSES.items() if isinstance(each, kind))
    return next(known, "no usable answer came")
