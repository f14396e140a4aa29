import multiprocessing
import os
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.executors import threaded
from tests.support.ensembles import MIXTURE, assert_same, cloud, normal, start


@pytest.fixture
def always_threads(monkeypatch):
    """Take the clock out of the choice, so that these tests do run threads."""

    def timed(self, work, steps, seconds, is_threaded):
        done = real(self, work, steps, seconds, True)
        self._pace[False] = self._pace[True]
        return done

    real = threaded._RacingEvaluator._timed
    monkeypatch.setattr(threaded._RacingEvaluator, "_timed", timed)


@numba.njit
def uneven(x, fence):
    if x[0] > fence[0]:
        raise ArithmeticError(x[0])
    waste = 0.0
    for i in range(int(500 * abs(x[1]))):
        waste += np.sin(i + x[0])
    return normal(x) + (waste > 1e9)


def threaded_start(threads, target=uneven, fence=None):
    args = (np.array([np.inf]) if fence is None else fence,)
    return start(target, args=args, move=MIXTURE, executor=em.ThreadedExecutor(threads))


@pytest.mark.usefixtures("always_threads")
@pytest.mark.parametrize("threads", [2, 3, 64])
@pytest.mark.parametrize("target", [uneven, lambda *args: uneven(*args)], ids=["numba", "python"])
def test_threads_give_the_serial_bits(threads, target):
    assert_same(threaded_start(threads, target).sample(100), start(move=MIXTURE).sample(100))


@pytest.mark.usefixtures("always_threads")
def test_a_compiled_exception_in_any_thread_is_recoverable():
    fence = np.array([2.5])
    state = threaded_start(3, fence=fence)
    for _ in range(10):
        fence[0] = 2.5
        with pytest.raises(ArithmeticError) as caught:
            state.step(1000)
        assert f"{caught.value.args[0]:.12f}"[:8] in caught.value.__notes__[0]
        state.recover()
        fence[0] = np.inf
        assert_same(
            state.step(2).snapshot(), start(move=MIXTURE).step(state.sweep_count).snapshot()
        )


@pytest.mark.usefixtures("always_threads")
def test_a_helper_s_exception_arrives_as_itself():
    def target(x):
        time.sleep(0.001)
        if threading.current_thread() is not threading.main_thread():
            raise LookupError("in a helper")
        return normal(x)

    with pytest.raises(LookupError, match=r"in a helper\n.*for walker"):
        start(target, executor=em.ThreadedExecutor(2)).step(100)


def test_a_target_that_waits_gets_threads():
    callers = []

    def target(x):
        callers.append(threading.get_ident())
        time.sleep(0.002)
        return normal(x)

    start(target, cloud(8), executor=em.ThreadedExecutor(4)).step(20)
    assert len(set(callers)) > 1


@pytest.mark.usefixtures("always_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_state_goes_on_in_a_forked_child():
    state, context = threaded_start(2).step(20), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(state.sample(20)), daemon=True)
    child.start()
    assert_same(queue.get(timeout=60), state.sample(20))
    child.join()


@pytest.mark.parametrize("executor", [em.SerialExecutor(), em.ThreadedExecutor(3)])
def test_map_keeps_order_and_exceptions(executor):
    assert executor.map(abs, range(0, -9, -1)) == list(range(9))
    with pytest.raises(ZeroDivisionError):
        executor.map(lambda x: 1 / x, [1, 0, 2])


PARALLEL_TARGET = """
import numba, numpy as np, ensemblemcmc as em

@numba.njit(parallel=True)
def target(x):
    total = 0.0
    for i in numba.prange(20_000):
        total += np.sin(i + x[0])
    return (total > 1e9) - x[0] ** 2

initial = np.linspace(-1, 1, 8)[:, None]
print(em.initialize(1, target, initial, executor=em.ThreadedExecutor(2)).step(30).sweep_count)
"""


def test_a_parallel_target_is_safe_on_the_layer_that_forbids_threads():
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    command = [sys.executable, "-c", PARALLEL_TARGET]
    assert subprocess.check_output(command, env=environment, text=True) == "30\n"
