"""What the service runs, and the command line that says so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import fsdecode, fsencode
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

RUNNER = "postroom.service.runner"
# The Task Scheduler expands %NAME% and has no escape for it. XML and unit files cannot hold the other characters.
_NEEDS_ENCODING = re.compile('[%"\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]')


@dataclass(frozen=True)
class Service:
    """It holds no setting, so that no secret reaches the service manager. `serve` reads `.env` in the home folder."""

    home: Path
    host: str
    port: int

    @property
    def log_file(self) -> Path:
        return self.home / "service.log"

    @property
    def lock_file(self) -> Path:
        """The running service holds this lock."""
        return self.home / "service.lock"

    def python_arguments(self) -> list[str]:
        """-P keeps the working folder off the import path."""
        options = [f"--home={_encode(str(self.home))}", f"--host={_encode(self.host)}", f"--port={self.port}"]
        return ["-P", "-m", RUNNER, *options]

    @classmethod
    def from_options(cls, options: Sequence[str]) -> "Service":
        """Reads the options that `python_arguments` wrote. Raises ValueError if one is missing."""
        values = dict(option.split("=", 1) for option in options if option.startswith("--"))
        if not values.keys() >= {"--home", "--host", "--port"}:
            raise ValueError("The service needs --home=, --host= and --port=.")
        return cls(Path(_decode(values["--home"])), _decode(values["--host"]), int(values["--port"]))


def _encode(text: str) -> str:
    return _NEEDS_ENCODING.sub(lambda match: quote(fsencode(match[0])), text)


def _decode(text: str) -> str:
    return fsdecode(unquote_to_bytes(fsencode(text)))
