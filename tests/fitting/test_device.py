from pathlib import Path

from tests.ensemble.device.test_device import needs_numba_cuda, python


@needs_numba_cuda
def test_fit_in_the_simulator():
    suite = Path(__file__).with_name("device_suite.py")
    done = python("-m", "pytest", "-q", "--tb=short", suite, simulate=True)
    assert done.returncode == 0, done.stdout + done.stderr
