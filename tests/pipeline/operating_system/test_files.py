"""Locks, the store and open folders on this system."""

import pytest

from tests.pipeline.operating_system.file_checks import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_files_and_folders(check, tmp_path):
    check(tmp_path)
