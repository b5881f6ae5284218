"""Runs the Windows Python that .ci/build-windows-python builds. Each test has a Wine server of its own."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.services.fixtures import TOOLS, require

BUILT = TOOLS / "windows"
PYTHON = BUILT / "venv/Scripts/python.exe"


class Windows(ExitStack):
    """Drives one Postroom home. Commands start in `folder`, so tests name their files by relative paths."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.home = folder / "Zoë 请求 home"
        self.prefix = folder / "prefix"
        self.command = [require("wine"), require(str(PYTHON)), "-m", "postroom"]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "WINE", "DISPLAY"))} | {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # NumPy needs Microsoft's C runtime. The other entries turn off installers and the crash dialog.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
            "LC_ALL": "C.UTF-8",  # for file names on the host; the Windows code page is still 1252
            "POSTROOM_HOME": f"Z:{self.home}",
        }
        self.log = bytearray()

    def boot(self):
        (self.prefix / "dosdevices").mkdir(parents=True)
        (self.prefix / "dosdevices/c:").symlink_to(BUILT / "prefix/drive_c")
        (self.prefix / "dosdevices/z:").symlink_to("/")
        for name in ("system.reg", "user.reg", "userdef.reg", ".update-timestamp"):
            shutil.copy(BUILT / "prefix" / name, self.prefix)
        # Wine's services would otherwise start with the first command, and keep its output pipes open.
        quiet = {"env": self.env, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)}
        subprocess.run(["wineserver", "--persistent=300"], check=True, **quiet)
        self.callback(subprocess.run, ["wineserver", "--kill"], **quiet)
        subprocess.run(["wine", "wineboot"], check=True, **quiet)

    def run(self, *args):
        """Returns the bytes of standard output."""
        done = subprocess.run([*self.command, *args], env=self.env, cwd=self.folder, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    def json(self, *args):
        return [json.loads(line) for line in self.run(*args, "--json").splitlines()]

    def start(self, *args):
        """Starts a long-running command. Its output goes through a pipe, because Wine's Python rejects a file."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen([*self.command, *args], env=self.env, cwd=self.folder, **streams)
        self.callback(process.wait)
        self.callback(process.kill)

        def collect():
            with process.stdout as lines:
                for line in lines:
                    self.log += line

        threading.Thread(target=collect, daemon=True).start()
        return process

    def pythons(self, text=""):
        """Returns this test's Python processes, without launchers, that have the text in their command line."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                line = " ".join(process.cmdline())
                if (
                    "\\python\\python.exe" in line
                    and text in line
                    and process.environ().get("WINEPREFIX") == str(self.prefix)
                ):
                    found.append(process)
        return found


@pytest.fixture
def windows(tmp_path):
    with Windows(tmp_path) as windows:
        windows.boot()
        yield windows
        print(windows.log.decode(errors="replace"))  # pytest shows this if the test fails
