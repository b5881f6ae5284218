"""The main thread of a worker process, for `postroom worker` and for the worker that `serve` starts."""

import os
import signal
import threading
from collections.abc import Collection, Sequence

from pipeline.errors import InvalidArgument
from pipeline.operating_system.signals import TERMINATE_SIGNALS
from pipeline.store.catalog.tables.job_table import QUEUES, Lane
from postroom.wiring import Program

EXIT_SECONDS = 3


def lanes_of(queues: Sequence[str]) -> list[Lane]:
    """A name such as `fetch` also selects `fetch.retry`. The prefix that Celery's tools show may be left on."""
    lanes: list[Lane] = []
    for name in queues:
        start = name.strip().lower().removeprefix("postroom.")
        if not (found := [lane for lane, queue in QUEUES.items() if f"{queue}.".startswith(f"{start}.")]):
            known = ", ".join(queue for queue in QUEUES.values() if "." not in queue)
            raise InvalidArgument(f"There is no queue {name!r}. The queues are {known}.")
        lanes += found
    return lanes


def work_until_stopped(program: Program, lanes: Collection[Lane], stop: threading.Event) -> bool:
    """Works until `stop` is set or a signal arrives. Returns False if Celery ended first."""
    celery_ended = threading.Event()
    for number in (signal.SIGINT, *TERMINATE_SIGNALS):
        signal.signal(number, lambda *_: stop.set())
    with program.working(lanes, celery_ended.set):
        while not stop.is_set() and not celery_ended.wait(0.1):
            pass
    exit_within(EXIT_SECONDS, 0 if stop.is_set() else 1)
    return stop.is_set()


def exit_within(seconds: float, status: int) -> None:
    """Python waits for the pools' threads before it exits, and one of them may be waiting for a provider."""
    timer = threading.Timer(seconds, os._exit, [status])
    timer.daemon = True
    timer.start()
