"""The service as a systemd user unit, on Linux."""

import os
import re
import shlex
import sys
from pathlib import Path

from pipeline.errors import NotSupported, Unavailable
from postroom.service.service_manager import run, succeeds

UNIT = "postroom.service"
_SYSTEMCTL = ("systemctl", "--user")
_TEMPLATE = """\
# `postroom service install` wrote this file, and overwrites it. Settings belong in .env in Postroom's home folder.
[Unit]
Description=Postroom
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=10
# `serve` stops its own worker, and survives a reader that runs out of memory.
KillMode=mixed
OOMPolicy=continue
TimeoutStopSec=20

[Install]
WantedBy=default.target
"""


class Systemd:
    def __init__(self) -> None:
        self.file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user" / UNIT

    def render(self, python_arguments: list[str]) -> bytes:
        command = [sys.executable, *python_arguments]
        if re.search(r"""['"\\$]""", sys.executable):  # systemd takes these characters as text only in arguments
            command = ["/bin/sh", "-c", 'exec "$@"', "postroom", *command]
        return os.fsencode(_TEMPLATE.format(command=" ".join(map(_quote, command))))

    def parse(self, content: bytes) -> list[str]:
        line = os.fsdecode(content).partition("\nExecStart=")[2].partition("\n")[0]
        return [word.replace("%%", "%").replace("$$", "$") for word in shlex.split(line)]

    def check_session(self) -> None:
        try:
            run(*_SYSTEMCTL, "show", "--property=Version")
        except Unavailable as error:
            raise NotSupported(
                f"There is no systemd user session here, so nothing was changed. {error} In WSL, put systemd=true "
                "under [boot] in /etc/wsl.conf and restart WSL. After su or sudo, log in as the user instead. "
                "In a container, run `postroom serve`."
            ) from None

    def is_enabled(self) -> bool:
        return succeeds(*_SYSTEMCTL, "is-enabled", UNIT)

    def start(self) -> None:
        run(*_SYSTEMCTL, "daemon-reload")
        run(*_SYSTEMCTL, "enable", "--now", UNIT)

    def stop(self) -> None:
        run(*_SYSTEMCTL, "disable", "--now", UNIT)


def _quote(word: str) -> str:
    """systemd expands % and $ even inside quotes."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("$", "$$")
    return word if re.fullmatch(r"[\w/.=:-]+", word, re.ASCII) else f'"{escaped}"'
