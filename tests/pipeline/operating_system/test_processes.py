import pytest

from tests.pipeline.operating_system.process_checks import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_processes(check):
    check()
