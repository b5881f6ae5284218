import ctypes
import errno
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from pipeline.errors import Unavailable
from pipeline.model import MB, Limits
from pipeline.operating_system.processes import limited_process
from pipeline.sandbox import Crashed, OutOfMemory, Raised, Sandbox, TimedOut
from tests.support.paths import ROOT


@pytest.fixture(params=sorted({sys.platform, "darwin"}))
def system(request, monkeypatch):
    """What the sandbox does on macOS needs only POSIX, so it runs on Linux too."""
    monkeypatch.setattr(limited_process, "SYSTEM", request.param)
    return request.param


@pytest.fixture
def sandbox():
    with Sandbox(Limits(seconds=30, memory_bytes=512 * MB)) as sandbox:
        yield sandbox


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pid_in(file):
    wait_until(lambda: file.exists() and file.read_text())
    return int(file.read_text())


def hang_in_c(file):
    Path(file).write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(1000)  # holds the GIL


def wait_for_other_children(folder, count):
    (folder / str(os.getpid())).touch()
    wait_until(lambda: len(list(folder.iterdir())) == count)
    return os.getpid()


def die_once(marker, number):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), number)
    return "done"


def fill_memory_and_hang_in_c():
    data = b"x" * (150 * MB)
    ctypes.PyDLL(None).sleep(1000)
    return len(data)


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def test_one_child_serves_call_after_call(sandbox):
    assert sandbox.call(os.getpid) == sandbox.call(os.getpid) != os.getpid()


def test_large_values_and_output_on_stdout_do_not_disturb_a_call(sandbox):
    assert sandbox.call(os.write, 1, b"noise" * MB) == 5 * MB
    assert sandbox.call(bytes.upper, b"a" * MB) == b"A" * MB


def test_the_child_sees_no_secrets(sandbox, monkeypatch):
    monkeypatch.setenv("POSTROOM_SECRET_KEY", "secret")
    assert sandbox.call(os.getenv, "POSTROOM_SECRET_KEY") is None


@pytest.mark.parametrize(
    ("call", "failure", "words"),
    [
        ((ctypes.string_at, 0), Crashed, "signal 11"),
        ((sys.exit, 0), Crashed, "exit status"),
        ((int, "x"), Raised, "^failed, perhaps because it is damaged$"),
        ((fill_the_disk,), Unavailable, "No space left"),
    ],
)
def test_each_failure_has_its_type_and_the_next_call_works(sandbox, call, failure, words):
    with pytest.raises(failure, match=words):
        sandbox.call(*call)
    assert sandbox.call(abs, -1) == 1


def test_a_child_that_hangs_is_killed_at_the_limit(system, tmp_path):
    with Sandbox(Limits(seconds=0.5)) as sandbox, pytest.raises(TimedOut, match=r"0\.5 seconds"):
        sandbox.call(hang_in_c, tmp_path / "pid")
    assert not psutil.pid_exists(pid_in(tmp_path / "pid"))


def test_a_child_that_needs_too_much_memory_is_ended(system):
    with Sandbox(Limits(seconds=60, memory_bytes=140 * MB)) as sandbox:
        with pytest.raises(OutOfMemory, match="140 MB"):
            sandbox.call(fill_memory_and_hang_in_c)
        assert sandbox.call(abs, -1) == 1


def test_on_macos_the_parent_enforces_the_memory_limit(monkeypatch):
    monkeypatch.setattr(limited_process, "SYSTEM", "darwin")
    with Sandbox(Limits(seconds=60, memory_bytes=140 * MB)) as sandbox:
        assert sandbox.call(resource.getrlimit, resource.RLIMIT_AS) == resource.getrlimit(resource.RLIMIT_AS)
        with pytest.raises(OutOfMemory):
            sandbox.call(fill_memory_and_hang_in_c)


def test_a_crash_is_noticed_and_leaves_no_process(system):
    # A child inherits this process's peak memory, and an abort above half the limit counts as a lack of memory.
    with Sandbox(Limits(seconds=30, memory_bytes=32_000 * MB)) as sandbox:
        child = psutil.Process(sandbox.call(os.getpid))
        family = [child, *child.children()]
        with pytest.raises(Crashed):
            sandbox.call(os.abort)
        wait_until(lambda: all(has_ended(each.pid) for each in family))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_child_ended_from_outside_is_not_blamed_on_the_file(sandbox, tmp_path, number):
    assert sandbox.call(die_once, tmp_path / "died", number) == "done"


def test_threads_get_a_child_each_which_outlasts_them(sandbox, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        pids = set(threads.map(lambda _: sandbox.call(wait_for_other_children, tmp_path, 2), range(2)))
    assert len(pids) == 2
    assert sandbox.call(os.getpid) in pids


def test_an_idle_child_ends_and_is_replaced(system):
    with Sandbox(Limits(), idle_seconds=0.2) as sandbox:
        first = sandbox.call(os.getpid)
        wait_until(lambda: has_ended(first))
        assert sandbox.call(os.getpid) != first
        assert not psutil.pid_exists(first)


def test_closing_interrupts_a_call_as_an_outage(sandbox, tmp_path):
    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(sandbox.call, hang_in_c, tmp_path / "pid")
        pid = pid_in(tmp_path / "pid")
        sandbox.close()
        assert isinstance(call.exception(), Unavailable)
    assert has_ended(pid)


def test_a_child_stuck_in_c_dies_with_its_parent(system, tmp_path):
    program = (
        f"from tests.pipeline.test_sandbox import *; limited_process.SYSTEM = {system!r}; "
        "Sandbox(Limits(seconds=600)).call(hang_in_c, sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path / "pid"], cwd=ROOT) as parent:
        try:
            pid = pid_in(tmp_path / "pid")
            family = [pid, *(each.pid for each in psutil.Process(pid).children())]
        finally:
            parent.kill()
    wait_until(lambda: all(map(has_ended, family)))
