"""The part of `limited_process` that runs in the child. It imports little, so that the child starts quickly."""

import os
import sys

if sys.platform == "win32":
    import faulthandler
    from multiprocessing.connection import PipeConnection as Channel

    def _restrict(system: str, channel: int, memory_bytes: int) -> None:
        """The parent has put this process into a job object, which does everything."""

    def set_alarm(seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)  # its thread does not need the GIL

    def cancel_alarm() -> None:
        faulthandler.cancel_dump_traceback_later()

else:
    import fcntl
    import resource
    import select
    import signal
    from contextlib import suppress
    from multiprocessing.connection import Connection as Channel

    PARENT_PIPE = 0  # standard input: a pipe that the parent holds open and never writes to

    def _restrict(system: str, channel: int, memory_bytes: int) -> None:
        os.set_inheritable(channel, False)  # the parent learns of a crash only when every copy is closed
        fatal = {signal.SIGIO, signal.SIGALRM, signal.SIGINT}
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if system == "linux":
            _get_sigio_when_parent_ends()
            with suppress(ValueError):  # a lower limit is in force already
                resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
        else:
            # macOS ignores SIGIO, and a thread cannot act while C code holds the GIL. So a shell waits for the end of
            # PARENT_PIPE, and then kills this process group.
            os.posix_spawn("/bin/sh", ["sh", "-c", "read line; kill -s KILL 0"], {})

    def _get_sigio_when_parent_ends() -> None:
        """Makes the kernel send SIGIO to this process group when the parent's end of standard input closes.

        On Linux that is fatal, even in C code that holds the GIL. PR_SET_PDEATHSIG is unsuitable, because it fires when
        the thread that started this process ends.
        """
        fcntl.fcntl(PARENT_PIPE, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(PARENT_PIPE, fcntl.F_SETFL, fcntl.fcntl(PARENT_PIPE, fcntl.F_GETFL) | os.O_ASYNC)
        if select.select([PARENT_PIPE], [], [], 0)[0]:
            sys.exit()

    def set_alarm(seconds: float) -> None:
        """Ends this process after this time, even if it is in C code that holds the GIL."""
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def cancel_alarm() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)


__all__ = ["Channel", "cancel_alarm", "set_alarm", "start"]


def start(argument: str) -> Channel:
    """Applies the limits that `LimitedProcess` put into the first argument, and returns the channel to the parent."""
    system, channel, memory_bytes = argument.split(",")
    _restrict(system, int(channel), int(memory_bytes))
    return Channel(int(channel))
