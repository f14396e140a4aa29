"""Numba chooses between a GPU and its simulator at import, so each needs a process of its own."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
needs_numba_cuda = pytest.mark.skipif(
    not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda"
)


def python(*arguments, simulate=False):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": str(int(simulate))}
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )


@needs_numba_cuda
@pytest.mark.parametrize("device", ["simulator", "stand_in_gpu"])
def test_the_suite(device):
    plugin = [] if device == "simulator" else ["-p", f"tests.support.{device}"]
    suite = Path(__file__).with_name("suite.py")
    done = python("-m", "pytest", "-q", "--tb=short", *plugin, suite, simulate=not plugin)
    assert done.returncode == 0, done.stdout + done.stderr


WITHOUT_A_DRIVER = """
class CUDARuntimeError(RuntimeError): pass
def getDevice(): raise CUDARuntimeError("cudaErrorInsufficientDriver")
from types import SimpleNamespace as Module
sys.modules["cupy"] = Module(cuda=Module(runtime=sys.modules[__name__]))
"""


@needs_numba_cuda
@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("sys.modules['cupy'] = None", 'pip install "ensemblemcmc[cuda]"'),
        (WITHOUT_A_DRIVER, "no usable GPU (cudaErrorInsufficientDriver). Install an NVIDIA driver"),
    ],
    ids=["cupy", "driver"],
)
def test_the_error_says_what_to_install(lack, message):
    done = python("-c", f"import sys\n{lack}\nimport ensemblemcmc\nensemblemcmc.CUDAExecutor()")
    assert message in done.stderr.splitlines()[-1]


SMALL_BENCHMARK = """
import sys
sys.path.append("examples/benchmarks")
import gpu
gpu.ENSEMBLES, gpu.REGRESSION_WALKERS, gpu.ROWS = [(gpu.em.StretchMove(), 20)], [20], 10
gpu.TIMING = {"duration": 0, "rounds": 1}
gpu.updates()
gpu.regression_speed()
"""


@needs_numba_cuda
def test_the_benchmark_runs():
    done = python("-c", SMALL_BENCHMARK, simulate=True)
    assert done.stdout.count("| 20 |") == 4, done.stderr
