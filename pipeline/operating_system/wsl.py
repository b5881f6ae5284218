"""Reaches Windows from inside the Windows Subsystem for Linux."""

import getpass
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pipeline.errors import Unavailable
from pipeline.operating_system.user_folders import UserFolders


def wsl_distribution() -> str | None:
    """Returns the name of the distribution, or None outside WSL."""
    return (os.environ.get("WSL_DISTRO_NAME") or None) if sys.platform == "linux" else None


def command_from_windows(distribution: str, command: list[str], variables: dict[str, str]) -> list[str]:
    """Variables are arguments, as wsl.exe does not pass its environment on. With --exec, no shell reads the words."""
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return ["wsl.exe", "-d", distribution, "-u", getpass.getuser(), "--exec", "/usr/bin/env", *assignments, *command]


def windows_user_folders() -> UserFolders:
    """Returns the Windows user's folders as Linux paths."""
    try:
        # Windows' folders are not on PATH if wsl.conf says appendWindowsPath=false.
        cmd = shutil.which("cmd.exe") or str(_linux_path(r"C:\Windows\System32\cmd.exe"))
        # /u makes the output UTF-16, whatever the code page is. /d skips the user's AutoRun commands.
        lines = _run(cmd, "/d", "/u", "/c", "set").decode("utf-16-le", errors="replace").splitlines()
        variables = {name.upper(): value for name, _, value in (line.partition("=") for line in lines)}
        home, roaming, local = (_linux_path(variables[name]) for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA"))
    except (OSError, KeyError, subprocess.SubprocessError):
        raise Unavailable(
            "Windows did not say where its user's folders are. Check that cmd.exe and wslpath run in this shell: "
            "[interop] and [automount] must be enabled in /etc/wsl.conf."
        ) from None
    return UserFolders(home, roaming, local / "Packages")


def _linux_path(windows_path: str) -> Path:
    return Path(os.fsdecode(_run("wslpath", "-u", windows_path).rstrip(b"\n")))


def _run(*command: str) -> bytes:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60).stdout
