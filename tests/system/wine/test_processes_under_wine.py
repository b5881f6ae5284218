"""Child processes, pipes and command lines on Windows Python, under Wine."""

import subprocess

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.slow


def run(windows, *command, cwd):
    return subprocess.run(command, env=windows.env, cwd=cwd, input=b"", capture_output=True)


def test_the_checks_of_processes_pass(windows):
    program = "from tests.pipeline.operating_system.process_checks import CHECKS; [check() for check in CHECKS]"
    done = run(windows, *windows.command[:2], "-c", program, cwd=ROOT)
    assert done.returncode == 0, done.stderr.decode(errors="replace")


def test_a_worker_refuses_with_a_reason(windows):
    done = run(windows, *windows.command, "worker", cwd=windows.folder)
    assert done.returncode == 1
    assert b"does not run on Windows" in done.stderr


def test_wildcards_name_files_for_import_but_not_in_a_query(windows):
    (windows.folder / "walnuts.txt").write_text("Shelled")
    (windows.folder / "lease.txt").write_text("The walnut lease")
    windows.run("import", "*.txt")
    assert "lease.txt" in {each["original_filename"] for each in windows.json("search", "walnu*")}
