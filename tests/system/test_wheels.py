"""Postroom installs without a compiler on each system that the docs name. These tests need a package index."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.services.fixtures import require

pytestmark = pytest.mark.slow

# It is read on import, because the tests run without the public root certificates that the index needs.
INDEX_ENV = dict(os.environ)
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
# uv's name for the platform, the version of macOS, and the newest Python that has the extra `ocr`.
SYSTEMS = {
    "macos-13-apple-silicon": ("aarch64-apple-darwin", "13.0", "3.13"),
    "macos-14-apple-silicon": ("aarch64-apple-darwin", "14.0", "3.14"),
    "macos-13-intel": ("x86_64-apple-darwin", "13.0", "3.13"),
    "windows": ("x86_64-pc-windows-msvc", "", "3.14"),
    "linux": ("x86_64-manylinux_2_34", "", "3.14"),
    "linux-arm": ("aarch64-manylinux_2_34", "", "3.14"),
}


def extras_of(system, python):
    if python > SYSTEMS[system][2]:
        return []
    # The last faiss with a wheel for this system cannot filter a search of binary codes.
    return ["--extra=ocr"] if system == "macos-13-apple-silicon" else ["--extra=ocr", "--extra=semantic"]


def resolve(system, python, *arguments):
    """Returns the lines `name==version` that uv chooses."""
    platform, macos, _ = SYSTEMS[system]
    # Without --no-config, uv would apply the constraints that are meant only for the lock.
    command = [sys.executable, "-m", "uv", "pip", "compile", "--no-config", "--no-header", "--no-annotate"]
    command += ["--python-platform", platform, "--python-version", python, "pyproject.toml", *arguments]
    env = INDEX_ENV | {"MACOSX_DEPLOYMENT_TARGET": macos}
    # Asking the index about 200 packages again for each case would take minutes, so uv's cache is tried first.
    for options in (["--offline"], []):
        done = subprocess.run([*command, *options], cwd=ROOT, env=env, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            break
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines())


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("system", SYSTEMS)
def test_the_pinned_versions_have_wheels(system, python):
    extras = ["--extra=test", "--extra=lint", *extras_of(system, python)]
    pins = resolve(system, python, "--only-binary", ":all:", "--constraints", "requirements.lock", *extras)
    assert pins <= {line.partition(" ;")[0] for line in (ROOT / "requirements.lock").read_text().splitlines()}
    assert any(pin.startswith("tantivy==") for pin in pins)


@pytest.mark.parametrize("system", SYSTEMS)
def test_an_install_without_the_lock_can_use_wheels_only(system):
    pins = resolve(system, "3.13", "--only-binary", ":all:", *extras_of(system, "3.13"))
    assert {"rapidocr", "py7zr"} <= {pin.partition("==")[0] for pin in pins}


def test_the_lock_holds_no_url():
    assert "://" not in (ROOT / "requirements.lock").read_text()


def test_the_github_workflow_passes_actionlint():
    command = [require("actionlint"), ".github/workflows/test.yml"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
