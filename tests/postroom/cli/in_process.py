"""Runs a command line in this process, after splitting it as a shell would."""

import json
import shlex
import sys
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from unittest.mock import patch

from typer.testing import CliRunner

from pipeline.errors import PostroomError
from postroom.cli.commands import build_cli

app = build_cli()  # now, so that `run` finds the module of every command


@dataclass
class Outcome:
    refused: bool
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def names(self):
        return {each["filename"] for each in self.records}


def run(postroom, line):
    with patch("postroom.logs.start_logging"), ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("postroom.cli.") and hasattr(module, "open_program"):
                patches.enter_context(patch.object(module, "open_program", lambda: nullcontext(postroom.program)))
        result = CliRunner().invoke(app, shlex.split(line))
    if isinstance(result.exception, PostroomError):
        return Outcome(True, result.stdout, f"{result.stderr}{result.exception}")
    if not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return Outcome(result.exit_code != 0, result.stdout, result.stderr)
