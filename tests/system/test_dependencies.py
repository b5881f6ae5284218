"""pyproject.toml declares every package that is imported, and requirements.lock pins it."""

import ast
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution

import pytest

from tests.support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
PRODUCT = ["pipeline", "mcp_server", "postroom"]
DEVELOPMENT = ["tests", "benchmarks", "examples"]
# Some systems do not install these distributions, and their packages have other names.
IMPORT_NAMES = {
    "faiss-cpu": {"faiss"},
    "opencv-python-headless": {"cv2"},
    "pystemmer": {"Stemmer"},
    "pywin32": {"pywintypes", "win32api", "win32con", "win32file", "win32job", "win32pipe", "win32process"},
}


def distribution_names(requirements):
    return {re.match(r"[\w.-]+", each)[0].lower().replace("_", "-") for each in requirements}


def package_of(module):
    """Several distributions share the namespace `google`, so its packages have two parts."""
    parts = module.split(".")
    return ".".join(parts[: 2 if parts[0] == "google" else 1])


@cache
def packages_in(name):
    try:
        files = distribution(name).read_text("RECORD").splitlines()
    except PackageNotFoundError:
        return IMPORT_NAMES.get(name, {name.replace("-", "_")})
    return {package_of(line.replace("/", ".")) for line in files}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folders", "extras"),
    [(PRODUCT, ["ocr", "semantic"]), (DEVELOPMENT, ["ocr", "semantic", "test"])],
    ids=["product", "development"],
)
def test_every_imported_package_is_declared(folders, extras):
    declared = distribution_names(PROJECT["dependencies"] + [each for extra in extras for each in EXTRAS[extra]])
    known = {*sys.stdlib_module_names, *PRODUCT, *folders}.union(*map(packages_in, declared))
    undeclared = {
        package_of(module): str(path.relative_to(ROOT))
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for module in imported_modules(path)
        if package_of(module) not in known
    }
    assert undeclared == {}


def test_every_declared_package_is_pinned():
    declared = distribution_names(PROJECT["dependencies"] + [each for extra in EXTRAS.values() for each in extra])
    pins = re.findall(r"^[\w.-]+(?===)", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    assert declared - distribution_names(pins) == set()
