"""Makes the standard streams behave alike on every system."""

import errno
import io
import os
import stat
import sys


def use_utf8_when_redirected() -> None:
    """On Windows, Python uses Unicode for a console, but a code page such as cp1252 for a pipe or a file."""
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # Text that already has CRLF would otherwise get a second CR.
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
        if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")  # PowerShell may send a BOM


def is_closed_output(error: Exception) -> bool:
    """Whether the program that read standard output has ended, as `head` does. Windows reports that as EINVAL."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not (error.filename or error.winerror) and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return isinstance(error, BrokenPipeError)
