"""The service as a task of the Task Scheduler, on Windows."""

import os
import re
import subprocess
import sys
from html import escape, unescape
from pathlib import Path, PureWindowsPath

import platformdirs
import psutil

from pipeline.errors import NotSupported
from postroom.service.service_manager import run, succeeds

# A logon trigger needs no administrator if it names the user. The Task Scheduler's own restart setting does not cover
# a program that started and then failed, so a second trigger fires each minute, and is ignored while the task runs.
# The defaults would stop the task after 72 hours or on battery, and would give it a low priority for disk access.
_TEMPLATE = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Runs postroom serve.</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>{user}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>"{program}"</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""


class TaskScheduler:
    def __init__(self) -> None:
        self.file = platformdirs.user_config_path("postroom", appauthor=False) / "service-task.xml"
        self._user = psutil.Process().username()
        self._task = f"Postroom for {PureWindowsPath(self._user).name}"  # all users share one list of task names

    def render(self, python_arguments: list[str]) -> bytes:
        if any(name.upper() in os.environ for name in sys.executable.split("%")[1:-1]):
            raise NotSupported(f"The Task Scheduler would expand the variable in {sys.executable}. Install elsewhere.")
        text = _TEMPLATE.format(
            user=escape(self._user, quote=False),
            program=escape(str(Path(sys.executable).with_name("pythonw.exe")), quote=False),  # it opens no console
            arguments=escape(subprocess.list2cmdline(python_arguments), quote=False),
        )
        return text.encode("utf-16")

    def parse(self, content: bytes) -> list[str]:
        """No argument contains a quotation mark, because `Service` encodes them."""
        arguments = content.decode("utf-16").partition("<Arguments>")[2].partition("</Arguments>")[0]
        return [word.strip('"') for word in re.findall(r'"[^"]*"|[^ ]+', unescape(arguments))]

    def check_session(self) -> None:
        """Every Windows session has the Task Scheduler."""

    def is_enabled(self) -> bool:
        return succeeds("schtasks", "/Query", "/TN", self._task)

    def start(self) -> None:
        run("schtasks", "/Create", "/TN", self._task, "/XML", str(self.file), "/F")
        run("schtasks", "/Run", "/TN", self._task)

    def stop(self) -> None:
        if self.is_enabled():
            # Deleting a task does not end it. It is disabled first, so that no trigger starts it again in between.
            run("schtasks", "/Change", "/TN", self._task, "/DISABLE")
            succeeds("schtasks", "/End", "/TN", self._task)
            run("schtasks", "/Delete", "/TN", self._task, "/F")
