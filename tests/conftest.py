import gc
import signal

import pytest
from hypothesis import settings

# Examples are fixed, and the first of a test may wait for Numba.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# A job started in the background inherits an ignored SIGINT, and the tests of Ctrl-C send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def no_collections():
    """Python drops a KeyboardInterrupt that lands in a collector's callback, and JAX has one."""
    gc.disable()
    yield
    gc.enable()
