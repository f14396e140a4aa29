"""Real signals in the middle of every sampler. `soak.py` sends them at random moments instead."""

import concurrent.futures
import functools
import multiprocessing.connection
import os
import signal

import numpy as np
import pytest

import ensemblemcmc as em
from tests.stress.harness import Job
from tests.stress.samplers import POOLS, RESUMING, SAMPLERS, START, normal, run, whole_run

pytestmark = pytest.mark.usefixtures("no_collections")
PROCESS_POOLS = "multiprocessing", "futures"


class Striking:
    """A density that strikes at one call, counted over all processes by the bytes of a file."""

    def __init__(self, ledger, call=0, blow=None):
        self.ledger, self.call, self.blow = ledger, call, blow
        self.tests = os.getpgrp()

    def __call__(self, x):
        with open(self.ledger, "ab", buffering=0) as file:
            file.write(b".")
            if file.tell() == self.call and os.getpgrp() != self.tests:
                self.blow(os.getpgrp())  # the job, which leads its group
        return normal(x)


def ctrl_c(job):
    os.killpg(job, signal.SIGINT)


def kill(job):
    os.kill(job, signal.SIGKILL)


@pytest.fixture(scope="module")
def calls_of(tmp_path_factory):
    @functools.cache
    def count(sampler):
        ledger = tmp_path_factory.mktemp("count") / "ledger"
        run(sampler, Striking(ledger))
        return ledger.stat().st_size

    return count


@pytest.mark.parametrize("where", POOLS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ctrl_c_ends_the_job_quietly_and_loses_little(sampler, where, calls_of, tmp_path):
    whole, path, calls = whole_run(sampler), tmp_path / "run.h5", calls_of(sampler)
    density = Striking(tmp_path / "ledger", calls * 6 // 10, ctrl_c)
    code, outcome, errors = Job(run, sampler, density, where, path).ending()
    assert (code, errors) == (0, "")
    assert isinstance(outcome, KeyboardInterrupt | np.ndarray), outcome.trace
    assert not np.array_equal(outcome, whole)
    if sampler in RESUMING:
        np.testing.assert_array_equal(run(sampler, Striking(tmp_path / "rest"), path=path), whole)
        assert (tmp_path / "rest").stat().st_size < 0.9 * calls


@pytest.mark.parametrize("where", ["serial", *PROCESS_POOLS])
@pytest.mark.parametrize("sampler", RESUMING)
def test_a_kill_leaves_no_worker_and_a_run_that_resumes(
    sampler, where, calls_of, tmp_path, monkeypatch
):
    monkeypatch.setattr("ensemblemcmc.storage.checkpoints._LEAST_INTERVAL", 0)
    monkeypatch.setattr("ensemblemcmc.storage.checkpoints._WORK_FOR_EACH_SAVE", 0)
    whole, path = whole_run(sampler), tmp_path / "run.h5"
    density = Striking(tmp_path / "ledger", calls_of(sampler) * 6 // 10, kill)
    assert Job(run, sampler, density, where, path).ending().code == -signal.SIGKILL
    assert path.stat().st_size
    np.testing.assert_array_equal(run(sampler, path=path), whole)
    assert sorted(os.listdir(tmp_path)) == ["ledger", "run.h5"]


@pytest.mark.parametrize("where", PROCESS_POOLS)
def test_a_pool_serves_on_after_ctrl_c(where, tmp_path):
    def twice(density, pool, path):
        state = em.initialize(1, density, START, executor=em.PoolExecutor(pool), compile=False)
        with pytest.raises(KeyboardInterrupt):
            state.step(20)
        return state.step(20 - state.sweep_count).current_state().positions

    whole = em.initialize(1, normal, START, compile=False).step(20).current_state().positions
    _, outcome, errors = Job(run, twice, Striking(tmp_path / "ledger", 99, ctrl_c), where).ending()
    assert not errors
    np.testing.assert_array_equal(outcome, whole)


def die_while_replying(size):
    """With the queue's lock in hand, and half of a message of this size in the pipe."""

    def send_half(connection, message):
        os.write(connection.fileno(), len(message).to_bytes(4) + message[: len(message) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    if size:
        multiprocessing.connection.Connection._send_bytes = send_half
    return bytes(size or 10**6)


@pytest.mark.parametrize("size", [10, 10**6])
@pytest.mark.parametrize("where", PROCESS_POOLS)
def test_a_worker_killed_while_replying_hangs_nothing(where, size):
    def work(density, pool, path):
        with pytest.raises(concurrent.futures.BrokenExecutor):
            em.PoolExecutor(pool).map(die_while_replying, [size, 0, 0, 0, 0])
        if where == "multiprocessing":
            pool.close()
            pool.join()

    assert Job(run, work, where=where).ending() == (0, None, "")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_threads_and_processes_work_in_a_fork_after_threads(sampler):
    whole = whole_run(sampler)
    np.testing.assert_array_equal(run(sampler, where="threads"), whole)
    for where in "threads", "multiprocessing":
        np.testing.assert_array_equal(Job(run, sampler, where=where).ending().outcome, whole)
