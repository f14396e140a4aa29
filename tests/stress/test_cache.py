"""The disk cache of compiled code: what it may hold, and how it fails."""

import resource
import signal

import numba
import numpy as np
import pytest
from numba.extending import overload

from ensemblemcmc import gradient
from ensemblemcmc.compiling.jit import dispatcher
from ensemblemcmc.gradient.kernels.metric import metric_callback, new_metric
from ensemblemcmc.gradient.workspace import new_workspace
from ensemblemcmc.targets.gradients.given import GivenGradient
from tests.stress.harness import Job, room_for


def test_no_model_gets_the_code_of_an_earlier_one():
    for mean in 0.0, 50.0:
        density = numba.njit(lambda x: -((x[0] - mean) ** 2) / 2)  # noqa: B023
        slope = numba.njit(lambda x: (mean - x[0],))  # noqa: B023
        chains = gradient.Chains(density, [[1.0]], gradient=slope)
        value, slopes = chains.evaluate_with_gradients([2.0])
        assert (value, *slopes) == (-((2 - mean) ** 2) / 2, mean - 2)


def test_no_kernel_gets_the_metric_of_an_earlier_one():
    for matrix in np.eye(2), 3 * np.eye(2):
        metric = new_metric(work := new_workspace(2))
        metric_callback(numba.njit(lambda x: matrix), work, metric)()  # noqa: B023
        np.testing.assert_array_equal(metric.root, matrix)


def test_a_recompiled_metric_takes_effect():
    matrix = np.eye(2)
    function = numba.njit(lambda x: matrix)
    for matrix in np.eye(2), 3 * np.eye(2):
        function.recompile()
        metric = new_metric(work := new_workspace(2))
        metric_callback(function, work, metric)()
        np.testing.assert_array_equal(metric.root, matrix)


@pytest.mark.parametrize("inline", ["never", "always"])
def test_a_gradient_may_allocate_where_python_never_called_it(inline):
    @numba.njit(inline=inline)
    def both(slopes, x):
        slopes[0] = np.full(1, 2.0)[0]
        return 2 * x[0]

    slopes, value = np.zeros(1), np.zeros(1)
    GivenGradient(None, gradient.ValueAndGradient(both), ()).evaluator(np.ones(1), slopes, value)()
    assert (*value, *slopes) == (2, 2)


def test_ctrl_c_waits_for_the_compiler_unless_it_is_repeated():
    def interrupted(presses):
        def press():
            """Compiling a call of this sends the signals."""

        @overload(press)
        def _():
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
            return lambda: None

        function = dispatcher(lambda: press(), ())
        with pytest.raises(KeyboardInterrupt):
            function()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        return function

    assert interrupted(presses=1).signatures
    assert not interrupted(presses=2).signatures


def triple(x):
    return 3 * x


def compile_triple(room=resource.RLIM_INFINITY):
    """Its results for two signatures, and how many came from the disk."""
    with room_for(room):
        function = dispatcher(triple, ["ensemblemcmc.checks"])
        return function(2), function(0.5), sum(function.stats.cache_hits.values())


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file()]


def test_processes_share_a_cold_cache(cold_cache):
    for job in [Job(compile_triple) for _ in range(3)]:
        assert job.ending().outcome[:2] == (6, 1.5)
    assert compile_triple() == (6, 1.5, 2)
    assert len(cold_cache()) == 2


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_costs_only_the_cache(room, cold_cache):
    assert Job(compile_triple, room).ending() == (0, (6, 1.5, 0), "")
    assert not cold_cache()
