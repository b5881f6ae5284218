"""The sandbox's child process. It runs calls until its idle timeout expires or its parent exits."""

import errno
import gc
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

ALARM_GRACE_SECONDS = 5
# By default, the garbage collector runs several times for each page of a PDF, and finds nearly nothing. With these
# thresholds it runs less often, but collects old objects after about as many allocations as by default.
GC_THRESHOLDS = (8000, 2, 2)
CRASH_STATUS = 70  # on Windows, Python's usual status of 1 is also that of a process that was killed


def serve(limits: str, seconds: float, idle_seconds: float) -> None:
    from pipeline.operating_system.processes import limited_child  # importable only after `sys.path` is set

    channel = limited_child.start(limits)
    gc.set_threshold(*GC_THRESHOLDS)
    while channel.poll(idle_seconds):
        function, args = channel.recv()
        channel.send_bytes(b"")  # acknowledges the call; from now on, the parent attributes a crash to the call
        # The parent enforces the time limit. This alarm ends the child if the parent fails to do so.
        limited_child.set_alarm(seconds + ALARM_GRACE_SECONDS)
        channel.send_bytes(run_call(function, args))
        limited_child.cancel_alarm()


def run_call(function: Callable[..., Any], args: tuple[Any, ...]) -> bytes:
    try:
        return pickle.dumps(("returned", function(*args)))
    except Exception as error:  # noqa: BLE001 - the one place where a call's failure is recorded
        return pickle.dumps(classify_error(error))


def classify_error(error: Exception) -> tuple[str, str]:
    code = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or code == errno.ENOMEM:
        return "memory", ""
    # Libraries report bad content as an OSError with no errno, or with EINVAL for a bad offset. Others are outages.
    if code and code != errno.EINVAL:
        return "outage", os.strerror(code)
    words = "".join(c if c.isprintable() else " " for c in str(error)[:200])
    return "raised", f"{type(error).__name__}: {words}"


if __name__ == "__main__":
    process_limits, time_limit, idle_limit, *sys.path = sys.argv[1:]
    try:
        serve(process_limits, float(time_limit), float(idle_limit))
    except BaseException:  # noqa: BLE001 - a panic in a Rust library is not an Exception
        # A normal exit closes the channel first. The parent would then kill this process, and suspect a lack of memory.
        os._exit(CRASH_STATUS)
