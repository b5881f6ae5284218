import pytest

from pipeline.extract.pdf.pdf_file import read
from pipeline.model import Limits


@pytest.fixture
def reading(tmp_path):
    """Reads a PDF. The test modules of other formats define a `reading` of their own."""

    def reading(data):
        (tmp_path / "file").write_bytes(data)
        return read(tmp_path / "file", None, Limits())

    return reading
