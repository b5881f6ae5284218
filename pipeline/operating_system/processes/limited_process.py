"""Starts a Python program that has a memory limit and cannot outlive this process. `limited_child` is its other half.

| System  | Memory limit                          | What ends the child when its parent is killed |
|---------|---------------------------------------|-----------------------------------------------|
| Linux   | RLIMIT_AS                             | SIGIO                                         |
| macOS   | The parent checks resident memory     | A shell that waits on a pipe from the parent  |
| Windows | A job object, and the check of macOS  | The job object                                |
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from multiprocessing.connection import Pipe
from typing import Any

from pipeline.operating_system.processes.children import start_python

SYSTEM = sys.platform
MEMORY_CHECK_SECONDS = 0.02
_STREAMS: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Cause(Enum):
    STOPPED = auto()  # it was asked to stop
    KILLED = auto()
    ALARM = auto()
    ABORTED = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Exit:
    cause: Cause
    description: str
    peak_bytes: int  # on Linux, never less than the parent's peak when it started the child


class OverMemoryLimit(Exception):
    pass


if sys.platform == "win32":
    import pywintypes
    import win32api
    import win32con
    import win32job

    SYSTEM_VARIABLES = ("PATH", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "TEMP", "TMP", "USERPROFILE")
    _CAUSES = {
        0xC000013A: Cause.STOPPED,  # Ctrl-C, or the console closed
        0x40010004: Cause.STOPPED,  # the user logs off
        1: Cause.KILLED,  # by Task Manager or taskkill
        15: Cause.KILLED,  # by another Python program
        0xFFFFFFFF: Cause.KILLED,  # by Stop-Process
        3: Cause.ABORTED,
        0x80000003: Cause.ABORTED,  # a breakpoint
        0xC000001D: Cause.ABORTED,  # an illegal instruction
        0xC0000409: Cause.ABORTED,  # Rust, and `abort` in the C runtime
        0xE0000008: Cause.ABORTED,  # PDFium
        0xE06D7363: Cause.ABORTED,  # a C++ exception
    }

    class _ProcessGroup:
        def __init__(self, arguments: Sequence[str], env: Mapping[str, str], channel: int, memory_bytes: int) -> None:
            os.set_handle_inheritable(channel, True)
            startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel]})
            self.popen = start_python(
                arguments, env, startupinfo=startup, creationflags=subprocess.CREATE_NO_WINDOW, **_STREAMS
            )
            # If this process dies before the job is set up, the child has had no call, and ends with its channel.
            try:
                self._job = win32job.CreateJobObject(None, "")
                limits = self._job_information()
                limits["JobMemoryLimit"] = memory_bytes
                limits["BasicLimitInformation"]["LimitFlags"] = (
                    win32job.JOB_OBJECT_LIMIT_JOB_MEMORY
                    | win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
                    | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION  # a crash opens no dialog
                )
                win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)
                access = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
                win32job.AssignProcessToJobObject(self._job, win32api.OpenProcess(access, False, self.popen.pid))
            except pywintypes.error as error:
                self.popen.kill()
                raise OSError(None, error.strerror, None, error.winerror) from error

        def kill(self) -> Exit:
            win32job.TerminateJobObject(self._job, 1)
            code = self.popen.wait()
            description = f"exit status {code:#x}" if code > 255 else f"exit status {code}"
            return Exit(_CAUSES.get(code, Cause.OTHER), description, self._job_information()["PeakJobMemoryUsed"])

        def _job_information(self) -> Any:
            return win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)

else:
    SYSTEM_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "LD_LIBRARY_PATH")
    _MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
    _CAUSES: dict[int, Cause] = {
        **dict.fromkeys((signal.SIGTERM, signal.SIGINT, signal.SIGHUP), Cause.STOPPED),
        **dict.fromkeys((signal.SIGABRT, signal.SIGTRAP, signal.SIGILL), Cause.ABORTED),
        signal.SIGKILL: Cause.KILLED,
        signal.SIGALRM: Cause.ALARM,
    }

    class _ProcessGroup:
        def __init__(self, arguments: Sequence[str], env: Mapping[str, str], channel: int, memory_bytes: int) -> None:
            self.popen = start_python(arguments, env, pass_fds=[channel], start_new_session=True, **_STREAMS)

        def kill(self) -> Exit:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            try:
                _, status, usage = os.wait4(self.popen.pid, 0)
                code, peak_bytes = os.waitstatus_to_exitcode(status), usage.ru_maxrss * _MAXRSS_UNIT_BYTES
            except ChildProcessError:  # the host program reaps children itself
                code, peak_bytes = -signal.SIGKILL, 0
            self.popen.returncode = code
            description = f"signal {-code}" if code < 0 else f"exit status {code}"
            return Exit(_CAUSES.get(-code, Cause.OTHER), description, peak_bytes)


class LimitedProcess:
    def __init__(self, program: str, arguments: Sequence[str], env: Mapping[str, str], memory_bytes: int) -> None:
        """The program must pass its first argument to `limited_child.start`. It inherits only system variables."""
        self.channel, child_end = Pipe()
        self._memory_bytes = memory_bytes
        env = {**{name: os.environ[name] for name in SYSTEM_VARIABLES if name in os.environ}, **env}
        with child_end:
            command = ["-I", program, f"{SYSTEM},{child_end.fileno()},{memory_bytes}", *arguments]
            self._group = _ProcessGroup(command, env, child_end.fileno(), memory_bytes)

    def poll(self, seconds: float) -> bool:
        """Returns whether the channel has a message or has closed within this time."""
        try:
            return self.channel.poll(seconds)
        except BrokenPipeError:  # this is how Windows reports that the channel has closed
            return True

    def poll_within_memory_limit(self, seconds: float) -> bool:
        """Like `poll`, but raises OverMemoryLimit on a system that lets the child exceed its limit."""
        if SYSTEM == "linux":
            return self.poll(seconds)
        import psutil

        deadline = time.monotonic() + seconds
        while True:
            ready = self.poll(MEMORY_CHECK_SECONDS)
            with suppress(psutil.Error):  # the child has ended, which the channel reports
                if psutil.Process(self._group.popen.pid).memory_info().rss > self._memory_bytes:
                    raise OverMemoryLimit
            if ready or time.monotonic() >= deadline:
                return ready

    def kill(self) -> Exit:
        """Ends the child and whatever it started, and says how it ended. Call this only once."""
        return self._group.kill()

    def close_pipes(self) -> None:
        self.channel.close()
        if self._group.popen.stdin:
            self._group.popen.stdin.close()
