"""Tells a job that is slow from one that is stuck. A stuck job's lease is not renewed, so another worker takes it.

The code that jobs share reports their progress: sockets, the sandbox, the store and write transactions. Outside a job,
a report does nothing.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # each sandbox process imports this module, and pydantic would double the time of its start
    from pipeline.settings import Settings

# Longer than the timeouts for a network reply, a database lock and the start of a sandbox process.
SILENCE_SECONDS = 180


class Progress:
    """Any thread may use it."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._reported_at = time.monotonic()

    def report(self) -> None:
        self._reported_at = time.monotonic()

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._reported_at > self._limit_seconds


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def stall_limit(settings: "Settings") -> float:
    """A call in the sandbox reports nothing until it ends, so its time limit is added."""
    return SILENCE_SECONDS + settings.max_file_seconds


@contextmanager
def watching(limit_seconds: float) -> Iterator[Progress]:
    """Receives the reports that this thread makes until the block ends."""
    progress = Progress(limit_seconds)
    token = _current.set(progress)
    try:
        yield progress
    finally:
        _current.reset(token)


def report() -> None:
    if progress := _current.get():
        progress.report()
