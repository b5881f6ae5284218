"""Counts the cores that this process may run on."""

import os
import sys


def usable_cores() -> int:
    """On Linux, a container or `taskset` may allow fewer than the machine has."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
