"""Writes a command as a line that the user can paste into a shell."""

import re
import shlex
import subprocess
import sys


def join_command(words: list[str]) -> str:
    return join_for_windows(words) if sys.platform == "win32" else shlex.join(words)


def with_variable(name: str, placeholder: str, command: str) -> str:
    """Sets an environment variable for the command. On Windows, the line is for PowerShell."""
    return f"$env:{name}='{placeholder}'; {command}" if sys.platform == "win32" else f"{name}='{placeholder}' {command}"


def join_for_windows(words: list[str]) -> str:
    """Uses double quotes, which cmd.exe and PowerShell both read. Each still expands its own variables in them."""
    return " ".join(map(_quote_for_windows, words))


def _quote_for_windows(word: str) -> str:
    # PowerShell removes an unquoted "--" from the arguments of a script, and npm installs commands as scripts.
    if word != "--" and re.fullmatch(r"[\w.:=/\\-][\w.:=/\\@-]*", word):
        return word
    # list2cmdline quotes only a word that holds a space, so one is added and then removed.
    return '"' + subprocess.list2cmdline([" " + word])[2:]
