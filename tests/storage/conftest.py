import pytest

from ensemblemcmc.storage import disk


@pytest.fixture(autouse=True)
def _no_descriptor_is_left_open():
    before = set(disk._handles)
    yield
    assert disk._handles <= before
