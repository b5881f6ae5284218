"""A Postroom in a temporary home, which this process and the commands that it starts have in common."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from pipeline.settings import load_settings
from postroom.demo.loopback import free_port
from postroom.wiring import Program

COMMAND = str(Path(sys.executable).with_name("postroom"))
TIMEOUT_SECONDS = 900


def wait(condition: Callable[[], object], step: float = 0.5) -> float:
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > TIMEOUT_SECONDS:
            raise SystemExit("The benchmark waited in vain.")
        time.sleep(step)
    return time.monotonic() - started


class TemporaryHome(ExitStack):
    """Ignores the user's own settings. Put other settings into `os.environ` before the first use of `program`."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.port = free_port(0)
        self.url = f"http://127.0.0.1:{self.port}"
        for name in [name for name in os.environ if name.startswith("POSTROOM_")]:
            del os.environ[name]
        os.environ["POSTROOM_HOME"] = str(self.folder / "home")

    @cached_property
    def program(self) -> Program:
        return self.enter_context(Program(load_settings()))

    def run(self, *arguments: str | Path) -> str:
        return subprocess.run([COMMAND, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout

    def start_serving(self) -> psutil.Popen:
        command = [COMMAND, "serve", "--port", str(self.port)]
        serve = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        self.callback(serve.wait)
        self.callback(lambda: serve.poll() is None and serve.terminate())

        def answers() -> bool:
            if serve.poll() is not None:
                raise SystemExit("`postroom serve` has stopped.")
            with suppress(httpx.TransportError):
                return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
            return False

        wait(answers, step=0.1)
        return serve
