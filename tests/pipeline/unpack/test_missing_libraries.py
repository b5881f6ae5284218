"""Where a format's library has no wheel, its files are kept and say why they were not read."""

import subprocess
import sys

import pytest

from tests.support.paths import ROOT

FILES = {
    "py7zr": ("a.7z", b"7z\xbc\xaf\x27\x1c" + bytes(26)),
    "pi_heif": ("a.heic", (ROOT / "tests/pipeline/extract/files/turned.heic").read_bytes()),
}
CHECK = """
import sys
from pathlib import Path
sys.modules[sys.argv[1]] = None  # Python then treats the module as not installed
from pipeline.extract.containers import archive_listing
from pipeline.extract.image import image_file
from pipeline.model import Limits
from pipeline.unpack.containers.openers import open_container
from pipeline.unpack.detect.media_types import SEVEN_ZIP
file = Path(sys.argv[2])
if file.suffix == ".7z":
    opened = open_container(SEVEN_ZIP, file, file.parent, Limits())
    results = [archive_listing.read(file, None, Limits()), opened.contents]
else:
    results = [image_file.read(file, None, Limits())]
for each in results:
    print(each.status, each.reason)
"""


@pytest.mark.parametrize("module", FILES)
def test_a_file_whose_library_is_missing_is_unsupported_and_names_it(module, tmp_path):
    name, data = FILES[module]
    (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-c", CHECK, module, tmp_path / name]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines and all(line.startswith("unsupported ") and f"library {module}" in line for line in lines)
