"""Runs an interactive command in a pseudo-terminal, and types the answers to its questions."""

import os
import re
import signal
import subprocess
import threading
from contextlib import suppress

from tests.support.driver import kill, until
from tests.support.forked_command import ForkedCommand

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class PseudoTerminal:
    """Runs `postroom` with `args`, or the installed `program` if one is given. HOME is the fixture's folder."""

    def __init__(self, postroom, *args, program=None):
        kept = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "ORT_", "SSL_", "LANG"))}
        # With this HOME and PATH, the command finds no MCP client or service manager of the developer's.
        folders = {"HOME": str(postroom.folder), "PATH": str(postroom.folder / "bin")}
        env = kept | postroom.env | folders | {"TERM": "xterm", "COLUMNS": "100"}
        self._controller, descriptor = os.openpty()
        with os.fdopen(descriptor, "r+b", buffering=0) as tty:
            if program:
                streams = {"stdin": tty, "stdout": tty, "stderr": tty}
                self.process = subprocess.Popen(
                    [program, *args], env=env, cwd=postroom.folder, start_new_session=True, **streams
                )
            else:
                self.process = ForkedCommand(args, env, postroom.folder, tty, tty, tty)
        postroom.callback(os.close, self._controller)
        postroom.callback(kill, self.process)
        self._output, self._seen = b"", 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):  # Linux reports the end of the output as an error.
            while chunk := os.read(self._controller, 4096):
                self._output += chunk

    @property
    def screen(self):
        """All output so far, without styles, and with one space for each run of white space."""
        return re.sub(r"\s+", " ", _ESCAPE_SEQUENCE.sub("", self._output.decode(errors="ignore")))

    def expect(self, *texts):
        """Waits until one of the texts follows the text that was expected last, and returns that one."""
        pattern = re.compile("|".join(map(re.escape, texts)))
        with suppress(AssertionError):
            until(lambda: pattern.search(self.screen, self._seen) or not self._reader.is_alive(), seconds=120)
        found = pattern.search(self.screen, self._seen)
        assert found, f"{texts} did not appear in: {self.screen}"
        self._seen = found.end()
        return found[0]

    def answer(self, question, text=""):
        self.expect(question)
        self.type(f"{text}\n")

    def type(self, text):
        os.write(self._controller, text.encode())

    def interrupt(self):
        """Sends the signal of Ctrl-C to the process group, as a controlling terminal would."""
        os.killpg(self.process.pid, signal.SIGINT)

    def wait(self):
        status = self.process.wait(120)
        self._reader.join(120)
        assert "Traceback" not in self.screen, self.screen
        return status
