"""A built wheel, installed outside the checkout, leads to a first search. No package index is needed."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.init_dialog import choose_mail, finish, log_in, mail, wait_for_mail
from tests.support.paths import ROOT
from tests.support.pseudo_terminal import PseudoTerminal

pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def install_wheel(folder):
    """Returns the installed command. It borrows the dependencies of this environment, but not its Postroom."""
    uv, python = (sys.executable, "-m", "uv", "--no-config", "--no-cache", "--offline"), folder / "venv/bin/python"
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    run(*uv, "venv", "--python", sys.executable, "venv", cwd=folder)
    run(*uv, "pip", "install", "--python", python, "--no-deps", *folder.glob("*.whl"), cwd=folder)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(map(sysconfig.get_path, ("purelib", "platlib"))))
    imported = run(python, "-I", "-c", "import pipeline; print(pipeline.__file__)", cwd=folder)
    assert Path(imported).resolve().is_relative_to(packages.resolve())
    return python.with_name("postroom")


def test_init_from_a_wheel_reaches_a_first_search(postroom, dovecot, tmp_path_factory):
    dovecot.deliver(mail("fence", "Quote for a cedar fence"))
    terminal = PseudoTerminal(postroom, "init", program=install_wheel(tmp_path_factory.mktemp("wheel")))

    log_in(terminal, dovecot)
    choose_mail(terminal)
    wait_for_mail(terminal)
    terminal.answer("Search: ", "cedar")

    terminal.expect("fence.txt (1 page)")
    terminal.expect("Quote for a cedar fence")
    terminal.answer("Search again, or press Enter to go on: ")
    finish(terminal)
