"""What Postroom needs from systemd, launchd and the Task Scheduler, and how it calls their programs."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pipeline.errors import Unavailable

COMMAND_SECONDS = 60


class ServiceManager(Protocol):
    file: Path  # the unit, property list or task definition

    def render(self, python_arguments: list[str]) -> bytes:
        """Returns the content of `file` for a service that runs this Python with these arguments."""

    def parse(self, content: bytes) -> list[str]:
        """Returns the words of the command line in `content`. Raises ValueError if there is none."""

    def check_session(self) -> None:
        """Raises NotSupported if this user has no service manager to talk to."""

    def is_enabled(self) -> bool: ...

    def start(self) -> None:
        """Registers `file` and starts the service."""

    def stop(self) -> None:
        """Stops the service and unregisters it. Does nothing if it is not registered."""


def run(*command: str) -> None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=COMMAND_SECONDS
        )
    except FileNotFoundError:
        raise Unavailable(f"There is no program {command[0]}.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{' '.join(command)}` did not end within {COMMAND_SECONDS} seconds.") from None
    if done.returncode:
        cause = (done.stderr or done.stdout).strip().rstrip(".") or f"status {done.returncode}"
        raise Unavailable(f"`{' '.join(command)}` failed: {cause}.")


def succeeds(*command: str) -> bool:
    try:
        run(*command)
    except Unavailable:
        return False
    return True


def wait_until(condition: Callable[[], object], seconds: float = COMMAND_SECONDS) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True
