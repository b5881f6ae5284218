"""The service as a launchd agent, on macOS."""

import plistlib
import sys
from pathlib import Path
from xml.parsers.expat import ExpatError

from pipeline.errors import NotSupported, Unavailable
from postroom.service.service_manager import run, succeeds, wait_until

LABEL = "local.postroom"


class Launchd:
    def __init__(self) -> None:
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
        self._domain = f"gui/{Path.home().stat().st_uid}"
        self._target = f"{self._domain}/{LABEL}"

    def render(self, python_arguments: list[str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": [sys.executable, *python_arguments],
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ThrottleInterval": 10,
                "ExitTimeOut": 20,
                "SoftResourceLimits": {"NumberOfFiles": 4096},  # the default is 256
            }
        )

    def parse(self, content: bytes) -> list[str]:
        try:
            return list(plistlib.loads(content)["ProgramArguments"])
        except (ExpatError, KeyError, TypeError) as error:
            raise ValueError(error) from None

    def check_session(self) -> None:
        try:
            run("launchctl", "print", self._domain)
        except Unavailable as error:
            raise NotSupported(
                f"This user is not logged in at the Mac's screen, so nothing was changed. {error}"
            ) from None

    def is_enabled(self) -> bool:
        return succeeds("launchctl", "print", self._target)

    def start(self) -> None:
        run("launchctl", "enable", self._target)
        run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        # `bootout` can return, even with an error, while the service is still stopping. `bootstrap` fails until then.
        succeeds("launchctl", "bootout", self._target)
        if not wait_until(lambda: not self.is_enabled()):
            raise Unavailable(f"`launchctl bootout {self._target}` did not stop the service.")
