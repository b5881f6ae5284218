"""`postroom demo`."""

import shutil
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from postroom.cli.options import AsJson
from postroom.cli.terminal import print_json, rich_console


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Then keep the console and MCP running, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="The port to listen on. Default: a free one.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """See it work, on simulated Gmail and Outlook accounts."""
    from rich.console import Console

    from postroom.demo.narrator import Narrator

    narrator = Narrator(Console(quiet=True) if as_json else rich_console())
    narrator.opening()  # before the slow imports, so that the screen is not blank meanwhile

    from postroom.demo.tour import run_demo

    _exit_on_signal(lambda number: 128 + number)
    with run_demo(narrator, port) as toured:
        if serve:
            access = toured.access()
            _exit_on_signal(lambda _: 0)  # from now on, a signal is the normal way to stop
            narrator.serving(access)
            if as_json:
                print_json(asdict(toured.results) | asdict(access))
            sys.stdout.flush()
            toured.postroom.keep_serving()
    narrator.closing(_postroom_command())
    if as_json:
        print_json(asdict(toured.results))


def _exit_on_signal(status: Callable[[int], int]) -> None:
    """Exits cleanly on a stop signal. Python's default would leave the server and the temporary home behind."""
    from pipeline.operating_system.signals import STOP_SIGNALS

    handled = [each for each in STOP_SIGNALS if signal.getsignal(each) is not signal.SIG_IGN]  # nohup ignores SIGHUP

    def exit_cleanly(number: int, _: object) -> None:
        for each in handled:  # a second Ctrl-C must not interrupt the cleanup
            signal.signal(each, signal.SIG_IGN)
        # SystemExit can interrupt a constructor. The half-built object's finalizer must not print a traceback.
        sys.unraisablehook = lambda _: None
        sys.exit(status(number))

    for each in handled:
        signal.signal(each, exit_cleanly)


def _postroom_command() -> str:
    """Returns the shell command that runs this installation of Postroom, which may not be on the PATH."""
    from pipeline.operating_system.shell_quoting import join_command

    script = Path(sys.argv[0])
    if script.name == "__main__.py":
        return join_command([sys.executable, "-m", "postroom"])
    on_path = shutil.which(script.name)
    # Only the folders are compared, because on Windows the script's name has lost its ".exe".
    is_on_path = on_path and Path(on_path).resolve().parent == script.resolve().parent
    return script.name if is_on_path else join_command([sys.argv[0]])
