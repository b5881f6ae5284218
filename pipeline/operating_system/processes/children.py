"""Starts, connects and stops Postroom's own child processes."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# Celery does not support Windows, so only the worker that `serve` starts, with its queue in memory, runs there.
SUPPORTS_BROKER_WORKER = sys.platform != "win32"
NICENESS = 10

if sys.platform == "win32":
    import ctypes
    import msvcrt

    import psutil
    import win32pipe

    def start_python(
        arguments: Sequence[str], env: Mapping[str, str] = os.environ, **options: Any
    ) -> subprocess.Popen[bytes]:
        # In a virtual environment, python.exe is a launcher, and Python is its child. This starts Python itself, as
        # `multiprocessing` does, so that limits and `kill` apply to the right process.
        python: str = sys._base_executable  # type: ignore[attr-defined]
        if python != sys.executable:
            env = {**env, "__PYVENV_LAUNCHER__": sys.executable}
        if not ctypes.windll.kernel32.GetConsoleCP():  # this process has no console, so the child would open a window
            options["creationflags"] = subprocess.CREATE_NO_WINDOW
        return subprocess.Popen([python, *arguments], env=env, **options)

    def terminate(process: subprocess.Popen[bytes], seconds: float) -> None:
        # Windows cannot ask a process to stop, so it has no chance to stop its children, which hold files open.
        family = []
        if process.poll() is None:
            with suppress(psutil.Error):
                family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        psutil.wait_procs(family, seconds)
        process.wait()

    def lower_priority() -> None:
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)

    def make_pipe_nonblocking(descriptor: int) -> None:
        win32pipe.SetNamedPipeHandleState(msvcrt.get_osfhandle(descriptor), win32pipe.PIPE_NOWAIT, None, None)

    def stdin_for_thread() -> int:
        # While a thread waits on a pipe that is standard input, importing a native library can block forever.
        if sys.stdin.isatty():
            return sys.stdin.fileno()
        descriptor = os.dup(sys.stdin.fileno())
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123 - a device, not a path
            os.dup2(nothing.fileno(), sys.stdin.fileno())
        return descriptor

else:

    def start_python(
        arguments: Sequence[str], env: Mapping[str, str] = os.environ, **options: Any
    ) -> subprocess.Popen[bytes]:
        """Starts this installation's Python. The options are those of `subprocess.Popen`."""
        return subprocess.Popen([sys.executable, *arguments], env=env, **options)

    def terminate(process: subprocess.Popen[bytes], seconds: float) -> None:
        """Asks the process to stop, and kills it if it still runs after `seconds`."""
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        process.kill()
        process.wait()

    def lower_priority() -> None:
        """On Linux, this applies only to the calling thread, and to the threads and processes that it starts later."""
        os.nice(NICENESS)

    def make_pipe_nonblocking(descriptor: int) -> None:
        os.set_blocking(descriptor, False)

    def stdin_for_thread() -> int:
        """Returns a file descriptor of standard input that a background thread may wait on."""
        return sys.stdin.fileno()
