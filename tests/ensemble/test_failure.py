"""Exceptions, invalid densities and Ctrl-C."""

import contextlib
import dataclasses
import os
import signal
import threading
import time

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblemcmc as em
from tests.support.ensembles import MIXTURE, Counted, assert_same, batched, cloud, normal, start


class ModelError(Exception):
    pass


@numba.njit
def fenced(x, fence):
    if x[0] > fence[0]:
        raise ModelError("beyond the fence", x[0])
    return normal(x)


@numba.njit
def slow(x, rounds):
    waste = 0.0
    for i in range(rounds[0]):
        waste += np.sin(i + x[0])
    return normal(x) + (waste > 1e9)


@given(st.integers(0, 16 * 8 - 1), st.integers(1, 3))
def test_recover_returns_to_the_last_complete_sweep(call, thin):
    fault = ModelError()
    state, sweeps = start(Counted(16 + call, fault), move=MIXTURE), call // 16
    with pytest.raises(ModelError) as caught:
        state.sample(10, thin=thin)
    assert caught.value is fault
    assert_same(state.recover(), start(move=MIXTURE).sample(sweeps // thin, thin=thin))
    twin = start(move=MIXTURE).step(sweeps)
    assert_same(state.snapshot(), twin.snapshot())
    assert_same(state.sample(5), twin.sample(5))


@pytest.mark.parametrize("wrap", [lambda target: target, batched])
@pytest.mark.parametrize("fault", [ModelError(), StopIteration(), np.nan, np.inf])
def test_a_failed_state_refuses_all_use(wrap, fault, tmp_path):
    target = Counted(16 + 12, fault)
    state = start(wrap(target))
    with pytest.raises(type(fault) if isinstance(fault, Exception) else ValueError):
        state.step()
    calls = target.calls
    for use in (
        lambda: state.step(0),
        lambda: state.sample(0),
        lambda: state.synchronize(cloud(), np.zeros(16)),
        lambda: state.save(tmp_path / "state.h5"),
        state.current_state,
        state.snapshot,
    ):
        with pytest.raises(em.FailedStateError, match="recover"):
            use()
    assert target.calls == calls


@pytest.mark.parametrize("call", [5, 40])
@pytest.mark.parametrize("fault", [np.nan, np.inf, None, "1", 1j, np.zeros(2), np.ma.masked])
def test_a_bad_value_names_its_walker_and_position(call, fault):
    target = Counted(call, fault)
    with pytest.raises((TypeError, ValueError), match=r"for walker 1\d\d ") as caught:
        start(target, walker_ids=range(100, 116)).step(3)
    report = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert f"{target.position[0]:.12f}"[:8] in report


@pytest.mark.parametrize("value", [-1, np.float32(-1), np.array(-1.0), np.array([-1.0])])
def test_scalars_of_any_kind_are_densities(value):
    assert (start(lambda x: value).sample(2).logdensities == -1).all()


def test_an_unwritten_batch_entry_is_an_error():
    def batch(values, positions):
        values[:-1] = 0

    with pytest.raises(ValueError, match="write every entry"):
        start(em.BatchedLogDensity(normal, batch)).step()


def test_a_batch_exception_names_its_walkers_and_positions():
    given = []

    def batch(values, positions):
        given.append(positions.copy())
        raise ModelError

    with pytest.raises(ModelError, match=r"for walkers \[(1\d\d, ){7}1\d\d\] in sweep 0") as caught:
        start(em.BatchedLogDensity(normal, batch), walker_ids=range(100, 116)).step()
    assert all(repr(value) in caught.value.__notes__[0] for value in given[0].ravel().tolist())


@pytest.mark.parametrize("call", [5, 40])
def test_a_frozen_exception_arrives_as_itself(call):
    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        code: int

    with pytest.raises(FrozenError, match="for walker"):
        start(Counted(call, FrozenError(3))).step(3)


def test_a_compiled_exception_arrives_as_itself():
    fence = np.array([3.5])
    state = start(fenced, args=(fence,))
    assert state.compilation.startswith("compiled")
    with pytest.raises(ModelError, match=r"for walker \d+ in sweep") as caught:
        state.sample(1000)
    assert f"{caught.value.args[1]:.12f}"[:8] in caught.value.__notes__[0]
    draws, twin = state.recover(), start()
    assert_same(draws, twin.sample(state.sweep_count))
    fence[0] = np.inf
    assert_same(state.sample(5), twin.sample(5))


def test_a_target_cannot_step_its_own_state():
    state = start(lambda x: state.step(), logdensities=np.zeros(16))
    with pytest.raises(RuntimeError, match="middle of a sweep"):
        state.step()


@contextlib.contextmanager
def ctrl_c_after(seconds):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        yield


@pytest.mark.parametrize("executor", [em.SerialExecutor(), em.ThreadedExecutor(2)])
@pytest.mark.parametrize("target", [slow, lambda *args: slow(*args), batched(slow)])
@pytest.mark.usefixtures("no_collections")
def test_ctrl_c_loses_no_finished_sweep(target, executor):
    rounds = np.array([2000])
    state = start(target, args=(rounds,), move=MIXTURE, executor=executor).step(50)
    with ctrl_c_after(0.1):
        state.sample(100_000)
    sweeps, twin = state.current_state().sweep_count, start(move=MIXTURE).step(50)
    assert_same(state.recover(), twin.sample(sweeps - 50))
    assert_same(state.snapshot(), twin.snapshot())
    assert_same(state.sample(5), twin.sample(5))


@pytest.mark.usefixtures("no_collections")
def test_ctrl_c_does_not_wait_for_the_sweep():
    rounds = np.array([0])
    state = start(slow, cloud(20_000), args=(rounds,)).step()
    before, rounds[0] = state.snapshot(), 10**6
    with ctrl_c_after(0.05):
        state.step()
    assert_same(state.snapshot(), before)


def test_a_second_thread_cannot_come_between_the_sweeps_of_a_call():
    state, twin, results = start(), start(), []
    second = threading.Thread(target=lambda: results.append(state.sample(5)))

    def on_pause(_):
        second.start()
        second.join(0.1)
        assert state.sweep_count == 1

    state.advance(1, on_pause=on_pause)
    second.join()
    assert_same(results[0], twin.step().sample(5))


def test_a_compiled_run_leaves_the_gil_to_other_threads():
    state = start(slow, args=(np.array([10**6]),))
    worker = threading.Thread(target=state.step)
    worker.start()
    while "running" not in repr(state) and worker.is_alive():
        time.sleep(0.001)
    with pytest.raises(RuntimeError, match="middle of a sweep"):
        state.snapshot()
    worker.join()
    assert state.sweep_count == 1
