"""`postroom serve` and `postroom worker`."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import InvalidArgument, PostroomError
from pipeline.model import DEFAULT_PORT
from postroom.cli.terminal import open_program, print_line, print_note

if TYPE_CHECKING:
    from postroom.wiring import Program

log = logging.getLogger(__name__)

# With Python's default threshold, a burst of requests triggers full garbage collections, which delay responses.
GC_THRESHOLD = 20_000


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = DEFAULT_PORT,
) -> None:
    """Take in mail, and serve the console, MCP, REST and links."""
    from pipeline.operating_system.signals import TERMINATE_SIGNALS
    from postroom.web.app import build_app
    from postroom.web.server import listen, local_url, web_server

    gc.set_threshold(GC_THRESHOLD)
    # uvicorn re-raises SIGTERM after it stops. Exit normally then, so that the workers release their jobs.
    for number in TERMINATE_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    with _open_program_with_logging() as (program, report), listen(host, port) as listener:
        settings, url = program.settings, local_url(listener)
        server = web_server(build_app(program, host))
        with program.serve_lock.announcing(url), program.handing_over_jobs(), program.listening():
            report(f"Postroom is serving {settings.home} at {url}. MCP is at {settings.public_url or url}/mcp.")
            if settings.broker_url:
                report("POSTROOM_BROKER_URL is set, so mail is taken in by `postroom worker`.")
            if not settings.public_url:
                report(f"POSTROOM_PUBLIC_URL is not set, so mail is polled every {settings.poll_seconds:g} seconds.")
            if settings.log_format == "json":  # a log collector would store the secret link
                report("To sign in to the console, run `postroom console`.")
            else:
                print(f"Sign in to the console, once: {program.sign_in_link(settings.public_url or url)}", flush=True)
            server.run([listener])


def worker(
    queues: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="Work only on these queues: fetch, extract, ocr, webhooks, backfill. Default: all."
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Run no worker. Exit with 1 unless a worker on this host is alive.")
    ] = False,
) -> None:
    """Run a worker and the sweeper, for a Redis broker."""
    if check:
        _check_worker(queues)
    else:
        _run_worker(queues)


def _check_worker(queues: str | None) -> None:
    from postroom.worker_check import check_worker

    if queues is not None:
        raise InvalidArgument("--check takes no --queues. To check the queues, run `postroom doctor`.")
    with open_program() as program:
        print_line(check_worker(program.library))


def _run_worker(queues: str | None) -> None:
    from pipeline.extract.ocr import engine_version
    from pipeline.operating_system.processes.children import SUPPORTS_BROKER_WORKER
    from pipeline.store.catalog.tables.job_table import Lane
    from postroom.worker_process import lanes_of, work_until_stopped

    if not SUPPORTS_BROKER_WORKER:
        raise InvalidArgument(
            "`postroom worker` does not run on Windows, which Celery does not support. Run it in WSL or a container, "
            "or unset POSTROOM_BROKER_URL, so that `postroom serve` does the work itself."
        )
    with _open_program_with_logging() as (program, report):
        if not program.settings.broker_url:
            raise InvalidArgument(
                "A worker needs POSTROOM_BROKER_URL. Without it, `postroom serve` does the work itself."
            )
        lanes = list(Lane) if queues is None else lanes_of(queues.split(","))
        if set(lanes) <= {Lane.OCR, Lane.BACKFILL_OCR} and not (program.settings.ocr and engine_version()):
            raise InvalidArgument("The queue ocr needs the extra `ocr` to be installed, and POSTROOM_OCR to be true.")
        if set(lanes) == {Lane.EMBED} and not program.settings.semantic:
            raise InvalidArgument("The queue embed needs the extra `semantic`, and POSTROOM_SEMANTIC to be true.")
        report("Postroom's workers are starting.")
        stopped_on_request = work_until_stopped(program, lanes, threading.Event())
    raise typer.Exit(0 if stopped_on_request else 1)


@contextmanager
def _open_program_with_logging() -> Iterator[tuple["Program", Callable[[str], None]]]:
    """Yields the Program and a function that prints status. With JSON logs, startup errors are JSON too."""
    from pipeline.settings import load_settings
    from postroom.logs import logging_as_json, service_logging
    from postroom.wiring import Program

    try:
        settings = load_settings()
    except PostroomError as error:
        if os.environ.get("POSTROOM_LOG_FORMAT") != "json":
            raise
        with logging_as_json([]):
            log.error("%s", error)
        raise typer.Exit(1) from None
    with service_logging(settings), Program(settings) as program:
        yield program, log.info if settings.log_format == "json" else print_note
