"""A temporary Postroom installation, which the demo controls through environment variables and CLI commands."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from pipeline.errors import Unavailable
from pipeline.model import Json, MailboxState
from pipeline.operating_system.processes.children import start_python, terminate

COMMAND = (sys.executable, "-m", "postroom")
TIMEOUT_SECONDS = 90
SHUTDOWN_TIMEOUT_SECONDS = 10


class Installation:
    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        self._folder = folder
        self._server: subprocess.Popen[bytes] | None = None
        inherited = {name: value for name, value in os.environ.items() if not _would_interfere(name)}
        # `no_proxy` also overrides a proxy that is configured in the operating system.
        self._env = inherited | settings | {"POSTROOM_HOME": str(folder / "home"), "no_proxy": "*"}

    def run(self, *args: str) -> str:
        done = subprocess.run(
            [*COMMAND, *args], env=self._env, cwd=self._folder, capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode:
            sys.stderr.write(done.stderr)
            raise Unavailable(f"The demo stopped: `postroom {args[0]}` failed.")
        return done.stdout

    @contextmanager
    def serving(self, port: int) -> Iterator[None]:
        """Runs `postroom serve`. On an error, its log is printed, because the log is deleted with the folder."""
        path = self._folder / "serve.log"
        with path.open("wb") as log:
            self._server = server = start_python(
                [*COMMAND[1:], "serve", "--port", str(port)], env=self._env, cwd=self._folder, stdout=log, stderr=log
            )
        try:
            yield
        except Exception:
            sys.stderr.write(f"\nThe log of `postroom serve`:\n{path.read_text('utf-8', errors='replace')}\n")
            raise
        finally:
            terminate(server, SHUTDOWN_TIMEOUT_SECONDS)

    def wait_for(self, what: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if self._server and self._server.poll() is not None:
                raise Unavailable("The demo stopped: `postroom serve` ended early.")
            if time.monotonic() > deadline:
                raise Unavailable(f"The demo stopped: it waited {TIMEOUT_SECONDS} seconds for {what}.")
            time.sleep(0.03)

    def keep_serving(self) -> NoReturn:
        """Blocks until a signal handler raises an exception."""
        while self._server and self._server.poll() is None:
            time.sleep(0.2)  # on Windows, Ctrl-C does not interrupt `wait`
        raise Unavailable("The demo stopped: `postroom serve` ended early.")

    def is_synced(self) -> bool:
        mailboxes: list[Json] = [json.loads(line) for line in self.run("status", "--json").splitlines()]
        return all(each["state"] == MailboxState.OK for each in mailboxes)


def _would_interfere(variable: str) -> bool:
    """The user's own settings would point at real mail and storage, and a proxy cannot reach loopback."""
    return variable.upper().startswith("POSTROOM_") or variable.upper().endswith("_PROXY")
