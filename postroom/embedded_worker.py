"""The worker that `serve` starts. It is a child process, so that its work does not slow the hooks.

With a broker, other workers run the jobs, and this one only keeps the search index of its machine current.

The parent writes the settings to the child's standard input, and then one byte whenever a job has become due.
The child stops when its input ends, so it never outlives its parent.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pipeline.operating_system.processes.children import (
    lower_priority,
    make_pipe_nonblocking,
    start_python,
    stdin_for_thread,
)
from pipeline.settings import Settings
from pipeline.store.catalog.tables.job_table import Lane
from postroom.logs import log_stream, service_logging

log = logging.getLogger("postroom.embedded_worker")

RESTART_SECONDS = 1
STOP_SECONDS = 8


class EmbeddedWorker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._start()

    def wake(self) -> None:
        """Never blocks. If the child is frozen or dead, its sweeper's timer finds the job later."""
        with self._lock, suppress(OSError, ValueError):
            self._input.write(b".")

    @contextmanager
    def supervising(self) -> Iterator[None]:
        """Starts the child again whenever it dies, and stops it when the block ends."""
        threading.Thread(target=self._supervise, name="embedded-worker", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._stopped.set()
                self._input.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            self._process.kill()

    def _supervise(self) -> None:
        # Status 0 means that a signal stopped the child. After Ctrl-C, `serve` is also stopping, but takes longer.
        while not self._stopped.wait(RESTART_SECONDS if (status := self._process.wait()) else STOP_SECONDS):
            log.error("The worker process ended with status %d, and is started again.", status)
            with self._lock, suppress(OSError):
                if not self._stopped.is_set():
                    self._input.close()
                    self._start()

    def _start(self) -> None:
        # -P keeps the working folder, which may hold anyone's files, off the import path.
        command, output = ["-P", "-m", __name__], log_stream()
        self._process = start_python(command, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=output)
        assert self._process.stdin
        self._input = self._process.stdin
        self._input.write(pickle.dumps(self._settings))
        make_pipe_nonblocking(self._input.fileno())


def _work() -> None:
    from postroom.wiring import Program
    from postroom.worker_process import work_until_stopped

    lower_priority()  # at equal priority, this process would leave the hooks too little of a small machine
    settings: Settings = pickle.load(sys.stdin.buffer)
    wake_ups, stop = stdin_for_thread(), threading.Event()
    with service_logging(settings), Program(settings) as program:

        def relay_wake_ups() -> None:
            while os.read(wake_ups, 4096):
                program.wake_workers()
            stop.set()

        threading.Thread(target=relay_wake_ups, name="wake-ups", daemon=True).start()
        if settings.broker_url:
            signal.signal(signal.SIGTERM, lambda *_: stop.set())
            with program.indexer().running():
                stop.wait()
        else:
            work_until_stopped(program, tuple(Lane), stop)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _work()
