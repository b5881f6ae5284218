"""Runs the `postroom` command in a process that is forked from one that has already imported its libraries.

The command has its own arguments, environment, working folder, streams and process group, as it has when a shell
starts it. Only the second that it spends on imports is saved. Tests of start-up itself run `COMMAND`.
"""

import faulthandler
import gc
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("postroom"))
# Makes a command, or a process that it forked, write its stacks to stderr. Celery takes SIGUSR1 and SIGUSR2 for itself.
PRINT_STACKS = signal.SIGURG

# None of these may read the environment or the standard streams when it is imported.
PRELOADED = [
    __name__,
    "alembic.command",
    "celery.worker",
    "pipeline.jobs.queue.service",
    "pipeline.library.search.browsing",
    "pipeline.search.engines.tantivy",
    "pipeline.sources.gmail.source",
    "pipeline.sources.graph.source",
    "pipeline.sources.imap.source",
    "postroom.cli.commands",
    "postroom.cli.views",
    "postroom.web.app",
    "postroom.wiring",
    "rich.console",
    "rich.progress",
    "rich.table",
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED)
# An exit code can be read only once, and a second thread that reads it gets 255. Starting a process reads them all.
_exit_code_lock = threading.Lock()

started = []  # each command of the current test, with the path of its log or None, for the report of a failure


class ForkedCommand:
    """Has the methods of `subprocess.Popen` that the tests use. The three streams are open files."""

    def __init__(self, args, env, cwd, stdin, stdout, stderr, log=None):
        self.args = [COMMAND, *map(str, args)]
        inherited = dict(env), cwd, resource.getrlimit(resource.RLIMIT_FSIZE)
        # A Connection is the kind of object whose descriptor multiprocessing passes to the new process.
        streams = [Connection(os.dup(file.fileno())) for file in (stdin, stdout, stderr)]
        self._process = _context.Process(target=_main, args=(self.args, *inherited, streams))
        with _exit_code_lock:
            self._process.start()
        for stream in streams:
            stream.close()
        self.pid = self._process.pid
        started.append((self, log))

    @property
    def returncode(self):
        with _exit_code_lock:
            return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        wait([self._process.sentinel], timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_forked(args, env, cwd, input="", timeout=200):
    """Like `subprocess.run` with `capture_output`. `input` is short text, and the output is bytes."""
    (stdin, typed), (output, stdout), (errors, stderr) = _pipe(), _pipe(), _pipe()
    with output, errors, ThreadPoolExecutor() as readers:
        with stdin, typed, stdout, stderr:
            typed.write(input.encode())
            process = ForkedCommand(args, env, cwd, stdin, stdout, stderr)
        captured = readers.submit(output.read), readers.submit(errors.read)
        try:
            return subprocess.CompletedProcess(args, process.wait(timeout), *(each.result() for each in captured))
        finally:
            process.kill()


def _pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _main(argv, env, cwd, file_size_limit, streams):
    from postroom.cli import main

    os.setsid()
    gc.freeze()  # A collection would otherwise copy the memory of every preloaded module.
    os.chdir(cwd)
    resource.setrlimit(resource.RLIMIT_FSIZE, file_size_limit)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), descriptor)
    sys.stdin = sys.__stdin__ = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
    # A Python handler holds the GIL. `faulthandler.register` reads stacks while they change, and can crash on them.
    stderr = os.dup(2)  # JSON logging replaces descriptor 2 with a pipe whose reader needs the GIL
    signal.signal(PRINT_STACKS, lambda *_: faulthandler.dump_traceback(stderr))
    sys.argv = argv
    main()
