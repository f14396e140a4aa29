import pytest


@pytest.fixture(autouse=True, scope="session")
def _needs_lalsuite():
    pytest.importorskip("lalsimulation", reason="the gw extra is not installed")
