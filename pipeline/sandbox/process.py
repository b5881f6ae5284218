"""Starts, calls and kills one child process of the sandbox."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipeline.errors import Unavailable
from pipeline.model import MB, Limits
from pipeline.operating_system.processes.limited_process import Cause, Exit, LimitedProcess, OverMemoryLimit
from pipeline.sandbox.failures import Crashed, OutOfMemory, Raised, TimedOut

log = logging.getLogger(__name__)

CHILD_PROGRAM = Path(__file__).with_name("child.py")
START_TIMEOUT_SECONDS = 60
# Each malloc arena reserves address space, which is what the memory limit counts on Linux.
ENVIRONMENT = {"MALLOC_ARENA_MAX": "2", "ORT_DISABLE_TELEMETRY": "1"}


class ChildStopped(Exception):
    """The child ended before it accepted the call, or was told to stop by a signal. The file is not the cause."""


class ChildKilled(Exception):
    """The child was killed from outside: by a person, or by the kernel's out-of-memory killer."""


class ChildProcess:
    def __init__(self, limits: Limits, idle_seconds: float) -> None:
        self._limits = limits
        self._wait_lock = threading.Lock()
        self._exit: Exit | None = None
        arguments = [str(each) for each in (limits.seconds, idle_seconds, *(Path(p).absolute() for p in sys.path))]
        self._process = LimitedProcess(str(CHILD_PROGRAM), arguments, ENVIRONMENT, limits.memory_bytes)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self._send_call(function, args)
        deadline = time.monotonic() + self._limits.seconds
        try:
            if not self._process.poll_within_memory_limit(self._limits.seconds):
                raise self._timed_out()
            kind, value = self._process.channel.recv()
        except OverMemoryLimit:
            raise out_of_memory(self._limits) from None
        except (EOFError, OSError):
            raise self._error_for_exit(overdue=time.monotonic() > deadline) from None
        if kind == "memory":
            raise out_of_memory(self._limits)
        if kind == "outage":
            raise Unavailable(f"A working file could not be read or written: {value}. Check the disk.")
        if kind == "raised":
            log.info("A sandboxed call raised %s", value)
            raise Raised("failed, perhaps because it is damaged")
        return value

    def has_ended(self) -> bool:
        """Call this only for an idle child: its channel is readable only if the child has closed it."""
        return self._process.poll(0)

    def kill(self) -> Exit:
        """Ends the child and whatever it started. Any thread may call this."""
        with self._wait_lock:
            if self._exit is None:
                self._exit = self._process.kill()
            return self._exit

    def close_pipes(self) -> None:
        self._process.close_pipes()

    def _send_call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        try:
            self._process.channel.send((function, args))
            if not self._process.poll(START_TIMEOUT_SECONDS):
                raise ChildStopped("it did not answer")
            self._process.channel.recv_bytes()
        except (EOFError, OSError):
            raise ChildStopped(f"it ended with {self.kill().description}") from None

    def _timed_out(self) -> TimedOut:
        return TimedOut(f"took longer than the limit of {self._limits.seconds:g} seconds")

    def _error_for_exit(self, overdue: bool) -> Exception:
        ended = self.kill()
        if ended.cause is Cause.STOPPED:
            return ChildStopped(f"it was stopped with {ended.description}")
        # On Windows, the child's alarm ends it with the status of a killed process.
        if ended.cause is Cause.ALARM or (ended.cause is Cause.KILLED and overdue):
            return self._timed_out()
        if ended.cause is Cause.KILLED:
            return ChildKilled()
        # C++ and Rust abort or trap when an allocation fails, so only the peak memory use tells that from a bug.
        if ended.cause is Cause.ABORTED and ended.peak_bytes > self._limits.memory_bytes / 2:
            return out_of_memory(self._limits)
        return Crashed(f"crashed the process that opened it ({ended.description})")


def out_of_memory(limits: Limits) -> OutOfMemory:
    return OutOfMemory(f"needed more memory than it could have (the limit is {limits.memory_bytes // MB:,} MB)")
