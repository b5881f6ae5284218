"""`postroom service`, with a temporary HOME and with stand-ins for systemctl, launchctl and schtasks."""

import os
import plistlib
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

from postroom.service import control, log_file
from postroom.service.definition import Service
from tests.postroom.cli.in_process import run
from tests.support.driver import kill, until
from tests.support.ports import free_port
from tests.support.services.fixtures import require

SYSTEMS = ["Linux", "Darwin", "Windows"]
every_system = pytest.mark.parametrize("system", SYSTEMS, indirect=True)
ODD_NAME = "my %h %PATH% 100%25 $HOME ${USER} \"a\" 'b' & <c> ; \\n Müller 郵便\nend"
SECRET = "a-key-that-must-stay-secret"

# It records each call, remembers whether the service is registered, and fails once for the word in the file `refuse`.
STAND_IN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
if [ -e refuse ]; then case "$*" in *"$(cat refuse)"*) rm refuse; echo "Access denied" >&2; exit 1;; esac; fi
case "$*" in
  *" enable --now "* | bootstrap* | /Create*) touch registered;;
  *" disable "* | bootout* | /Delete*) rm -f registered;;
  *is-enabled* | "print gui/"*/* | /Query*) test -e registered;;
esac
"""
LAST_STEP = {"Linux": "enable --now", "Darwin": "bootstrap", "Windows": "/Run"}


class System:
    def __init__(self, name, postroom, programs):
        self.name, self.programs, self._postroom = name, programs, postroom
        self.home = postroom.folder.resolve() / ODD_NAME
        self.port = free_port()
        self.file = control.service_manager().file

    def run(self, line):
        return run(self._postroom, f"service {line}")

    def install(self, options=""):
        return self.run(f"install --no-wait --port {self.port} {options}")

    @property
    def status(self):
        return self.run("status --json").records[0]

    @property
    def registered(self):
        return (self.programs / "registered").exists()

    def refuse(self, word):
        (self.programs / "refuse").write_text(word)

    def command(self):
        """Reads the command line from the file without the product's parser."""
        if self.name == "Darwin":
            return plistlib.loads(self.file.read_bytes())["ProgramArguments"]
        if self.name == "Windows":
            program, arguments = (self.task(f"Actions/Exec/{name}") for name in ("Command", "Arguments"))
            assert program == f'"{Path(sys.executable).with_name("pythonw.exe")}"'
            assert "%PATH%" not in arguments
            return [sys.executable, *(word.strip('"') for word in re.findall(r'"[^"]*"|\S+', arguments))]
        # At this log level, systemd prints the command line as it has parsed it. It replaces $$ only when it starts it.
        (line,) = re.findall(r"Command Line: (.*postroom\.service\.runner.*)", self.verify(SYSTEMD_LOG_LEVEL="debug"))
        words = [word.replace("\\$", "$") for word in shlex.split(line)]
        assert not any("$" in word.replace("$$", "") for word in words)
        return [word.replace("$$", "$") for word in words]

    def task(self, path):
        namespaces = {"": "http://schemas.microsoft.com/windows/2004/02/mit/task"}
        return ElementTree.fromstring(self.file.read_bytes()).findtext(path, namespaces=namespaces)

    def verify(self, **variables):
        env = {"HOME": os.environ["HOME"], "XDG_RUNTIME_DIR": str(self._postroom.folder)} | variables
        command = [require("systemd-analyze"), "--user", "verify", self.file]
        done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        assert done.returncode == 0, done.stdout
        return done.stdout.decode()

    def start(self):
        """Starts the command as a service manager does: with none of the shell's settings."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("POSTROOM_")}
        process = subprocess.Popen(self.command(), env=env, cwd="/", start_new_session=True)
        self._postroom.callback(kill, process)
        return process


@pytest.fixture
def system(request, postroom, tmp_path, monkeypatch):
    name, programs, user = getattr(request, "param", "Linux"), tmp_path / "bin", tmp_path / "user"
    programs.mkdir()
    user.mkdir()
    for program in ("systemctl", "launchctl", "schtasks"):
        (programs / program).write_text(STAND_IN)
        (programs / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(control, "service_manager", control.MANAGERS[name])
    system = System(name, postroom, programs)
    assert system.file.is_relative_to(user)
    monkeypatch.setenv("POSTROOM_HOME", str(system.home))
    return system


@every_system
def test_install_twice_then_uninstall_twice(system):
    assert system.run("status").refused
    assert system.status["installed"] is False

    assert not system.install().refused
    first = system.file.read_bytes()
    assert not system.run("install --no-wait").refused
    assert system.file.read_bytes() == first
    assert system.status == {
        "installed": True,
        "enabled": True,
        "running": False,
        "answering": False,
        "url": None,
        "home": str(system.home),
        "host": "127.0.0.1",
        "port": system.port,
        "log": str(system.home / "service.log"),
        "file": str(system.file),
    }
    assert "Running:   no" in system.run("status").stdout

    assert "is removed" in system.run("uninstall").stdout
    assert not system.file.exists()
    assert not system.registered
    assert system.run("uninstall").stdout == "The service is not installed.\n"


@every_system
def test_a_setting_of_this_shell_is_named_and_not_saved(system, monkeypatch):
    monkeypatch.setenv("POSTROOM_SECRET_KEY", SECRET)
    done = system.install()
    assert "the service may not see what is set only in this shell: POSTROOM_SECRET_KEY" in done.stderr
    saved = system.file.read_bytes().replace(b"\0", b"").decode("latin-1")
    assert SECRET not in saved + done.stdout + done.stderr + (system.programs / "calls").read_text()


@every_system
def test_another_home_needs_replace(system, monkeypatch, tmp_path):
    system.install()
    monkeypatch.setenv("POSTROOM_HOME", str(other := tmp_path.resolve() / "other"))
    assert f"serves another home folder, {system.home}" in system.install().stderr
    assert system.status["home"] == str(system.home)
    assert not system.install("--replace").refused
    assert system.status["home"] == str(other)


@every_system
def test_a_file_that_postroom_did_not_write_is_kept(system):
    system.file.parent.mkdir(parents=True)
    system.file.write_text("<?xml mine")
    assert "was not written by Postroom" in system.install().stderr
    assert "was not written by Postroom" in system.run("uninstall").stderr
    assert system.file.read_text() == "<?xml mine"


@every_system
def test_a_failed_install_leaves_things_as_they_were(system):
    system.refuse(LAST_STEP[system.name])
    assert "failed: Access denied." in system.install().stderr
    assert not system.file.exists()
    assert not system.registered

    system.install()
    system.refuse(LAST_STEP[system.name])
    assert system.install(f"--port {free_port()}").refused
    assert (system.status["port"], system.status["enabled"]) == (system.port, True)


@pytest.mark.parametrize("has_systemctl", [True, False])
def test_without_a_systemd_session_nothing_is_written(system, monkeypatch, has_systemctl):
    system.refuse("show")
    if not has_systemctl:
        monkeypatch.setenv("PATH", os.environ["HOME"])
    done = system.install()
    assert done.refused
    assert "no systemd user session" in done.stderr
    assert list(Path.home().iterdir()) == []


def test_a_port_in_use_is_refused(system):
    with socket.create_server(("127.0.0.1", system.port)):
        assert "Cannot listen" in system.install().stderr
    assert not system.file.exists()


def test_a_serve_that_was_started_by_hand_is_named(system, postroom, monkeypatch):
    monkeypatch.setenv("POSTROOM_HOME", str(postroom.home))
    with postroom.program.serve_lock.announcing("http://127.0.0.1:9"):
        assert "`postroom serve` is already running" in system.install().stderr
    assert not system.file.exists()


@pytest.mark.parametrize("folder", ["plain", "a b %h & é", "o'brien $HOME"])
def test_systemd_accepts_the_unit_and_runs_the_right_program(system, monkeypatch, tmp_path, folder):
    python = tmp_path / folder / "python"
    python.parent.mkdir()
    python.write_text('#!/bin/sh\nprintf "%s\\0" "$@"')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    system.install()
    assert "postroom.service" not in system.verify()
    arguments = subprocess.check_output(system.command(), encoding="utf-8").split("\0")
    assert Service.from_options(arguments) == Service(system.home, "127.0.0.1", system.port)
    assert {"Restart=on-failure", "WantedBy=default.target"} <= set(system.file.read_text().splitlines())


@pytest.mark.parametrize("system", ["Darwin"], indirect=True)
def test_the_property_list_starts_at_login_and_after_a_crash(system):
    system.install()
    agent = plistlib.loads(system.file.read_bytes())
    assert (agent["RunAtLoad"], agent["KeepAlive"]) == (True, {"SuccessfulExit": False})
    assert agent["Label"] == system.file.stem
    assert Service.from_options(system.command()).home == system.home


@pytest.mark.parametrize("system", ["Windows"], indirect=True)
def test_the_task_needs_no_administrator_and_is_never_stopped(system):
    system.install()
    assert system.task("Triggers/LogonTrigger/UserId") == system.task("Principals/Principal/UserId") != ""
    expected = {
        "Principals/Principal/RunLevel": "LeastPrivilege",
        "Triggers/TimeTrigger/Repetition/Interval": "PT1M",
        "Settings/MultipleInstancesPolicy": "IgnoreNew",
        "Settings/ExecutionTimeLimit": "PT0S",
        "Settings/DisallowStartIfOnBatteries": "false",
        "Settings/StopIfGoingOnBatteries": "false",
    }
    assert {path: system.task(path) for path in expected} == expected
    assert Service.from_options(system.command()).home == system.home


@pytest.mark.parametrize("system", ["Windows"], indirect=True)
def test_a_python_whose_path_the_task_scheduler_would_expand_is_refused(system, monkeypatch):
    monkeypatch.setattr(sys, "executable", "C:/%Path%/python.exe")
    assert "would expand the variable" in system.install().stderr
    assert not system.file.exists()


@pytest.mark.slow
def test_the_command_in_the_unit_serves_and_keeps_a_bounded_log_without_the_sign_in_link(system):
    system.install()
    process, log = system.start(), system.home / "service.log"
    url = until(lambda: process.poll() is not None or system.status["url"])
    assert url == f"http://127.0.0.1:{system.port}", log.read_text()
    assert httpx.get(f"{url}/healthz").is_success
    assert control.wait_for_answer(control.status().service) == url
    assert not system.run("status").refused
    assert "Postroom is serving" in log.read_text()
    assert "code=" not in log.read_text()
    assert log.stat().st_mode & 0o777 == 0o600

    with log.open("ab") as file:
        file.write(b"x" * 2 * log_file.MAX_BYTES)
    until(lambda: log.stat().st_size < log_file.MAX_BYTES)
    assert (system.home / "service.log.1").stat().st_size == log_file.MAX_BYTES

    process.terminate()
    assert process.wait() == 0
    assert system.status["running"] is False


@pytest.mark.slow
def test_a_failure_at_the_start_is_in_the_log_and_asks_for_a_restart(system):
    system.install()
    system.home.mkdir()
    (system.home / ".env").write_text("POSTROOM_POLL_SECONDS=soon")
    (system.home / "service.log").write_bytes(b"x" * (log_file.MAX_BYTES + 1))
    assert system.start().wait() == 1
    first, second = (system.home / "service.log").read_text().splitlines()
    assert re.fullmatch(r"[\d: -]+ INFO The service is starting\.", first)
    assert "POSTROOM_POLL_SECONDS is wrong" in second
