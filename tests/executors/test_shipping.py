import concurrent.futures
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import types

import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.executors import parcels, worker
from ensemblemcmc.executors.shipping import PoolMap
from tests.support.ensembles import start


class Wire:
    """A pool whose workers are threads that take turns, and see only what was pickled."""

    def __init__(self, size):
        self.size, self.sent, self.turn = size, 0, 0
        self.workers = [concurrent.futures.ThreadPoolExecutor(1) for _ in range(size)]

    def map(self, function, tasks):
        for task in tasks:
            message = pickle.dumps((function, task))
            self.sent += len(message)
            self.turn += 1
            yield (
                self.workers[self.turn % len(self.workers)].submit(*pickle.loads(message)).result()
            )

    def kept(self):
        return [w.submit(lambda: len(worker._shelf.functions)).result() for w in self.workers]


def adder(data):
    return lambda item: item + data.sum()


@pytest.fixture(scope="module")
def pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        yield pool


def test_data_reaches_each_worker_once_and_again_when_edited():
    wire, data = Wire(3), np.ones(100_000)
    for _ in range(5):
        assert PoolMap(wire, adder(data), exact=True)(range(20)) == [1e5 + i for i in range(20)]
    assert wire.sent // data.nbytes == 3
    add = PoolMap(wire, adder(data), exact=True)
    add(range(20))
    data[-1] = 2
    add.refresh()
    assert add(range(20)) == [1e5 + 1 + i for i in range(20)]
    assert wire.sent // data.nbytes == 6


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit], ids=["python", "numba"])
def test_one_delivery_serves_the_start_and_every_run(wrap):
    wire, data = Wire(2), np.ones(100_000)
    target = wrap(lambda x, data: -data[0] * x[0] ** 2)
    start(target, args=(data,), executor=em.PoolExecutor(wire)).step(2).step().sample(2)
    assert wire.sent // data.nbytes == 2


@pytest.mark.parametrize("knows_its_size", [True, False])
def test_a_worker_that_joins_late_is_served(knows_its_size):
    wire = Wire(2)
    wire.size = 2 if knows_its_size else None
    add = PoolMap(wire, adder(np.ones(3)), exact=True)
    add(range(9))
    wire.workers.append(concurrent.futures.ThreadPoolExecutor(1))
    wire.size = 3 if knows_its_size else None
    for _ in range(5):
        assert add(range(9)) == list(range(3, 12))
    assert wire.kept() == [1, 1, 1]


def test_workers_forget_old_functions_and_keep_those_in_use():
    wire = Wire(2)
    in_use = [PoolMap(wire, adder(np.full(100_000, i)), exact=True) for i in range(5)]
    for add in in_use:
        add(range(4))
    for i in range(20):
        PoolMap(wire, adder(np.array([i])), exact=True)(range(4))
    assert max(wire.kept()) <= len(in_use) + 2
    wire.sent = 0
    for add in in_use:
        add(range(4))
    assert wire.sent < 100_000


def test_workers_that_retire_after_each_task_finish_the_job():
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        assert PoolMap(pool, lambda item: -item)(range(4)) == [0, -1, -2, -3]


def test_an_unknown_pool_gets_the_function_itself_and_one_item_a_task():
    class Substituting:
        def map(self, function, items):
            return [(function, item) for item in items]

    assert PoolMap(Substituting(), abs)(iter([1, 2])) == [(abs, 1), (abs, 2)]


def test_thread_pools_pickle_nothing():
    lock = threading.Lock()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert PoolMap(pool, lambda item: (item, lock))([1, 2]) == [(1, lock), (2, lock)]


class FussyError(Exception):
    def __new__(cls, model, *, code):
        return super().__new__(cls)

    def __init__(self, model, *, code):
        super().__init__(f"{model} failed")
        self.code = code


class MissingGridError(OSError):
    def __init__(self, path):
        super().__init__(2, "gone", path)


@pytest.mark.parametrize(
    "new_error",
    [
        lambda: FussyError("disc", code=7),
        lambda: FileNotFoundError(2, "gone", "a"),
        lambda: MissingGridError("a"),
        lambda: np.exceptions.AxisError(2, 1),
        SystemExit,
    ],
)
def test_the_first_exception_arrives_as_itself(pool, new_error):
    def fail(item):
        if item >= 5:
            raise new_error()

    mapped, expected = PoolMap(pool, fail), new_error()
    with pytest.raises(type(expected)) as caught:
        mapped(range(9))
    assert (str(caught.value), vars(caught.value)) == (str(expected), vars(expected))
    assert mapped.failed_index == 5
    assert "in fail" in str(caught.value.__cause__)
    assert mapped(range(2)) == [None, None]


def test_an_exception_arrives_without_the_parts_that_cannot_travel(pool):
    def fail(item):
        if item == 5:
            raise FussyError("disc", code=threading.Lock())

    mapped = PoolMap(pool, fail)
    mapped(range(4))
    with pytest.raises(FussyError, match="disc failed") as caught:
        mapped(range(9))
    assert "lock" in caught.value.code
    assert mapped.failed_index == 5


def test_a_class_that_is_edited_and_restored_is_followed(pool):
    class Model:
        def value(self, item):
            return self.scale

    kept = []
    for Model.scale in 1, 2, 1:
        kept.append(PoolMap(pool, Model().value, exact=True))
        assert kept[-1](range(20)) == [Model.scale] * 20


def test_a_recompiled_numba_function_is_followed():
    shift = 0
    inner = numba.njit(lambda: shift)
    outer = numba.njit(lambda: inner())
    for shift in 1, 2:
        inner.recompile()
        outer.recompile()
        assert outer() == shift
        assert parcels.pack(outer, by_name=False).open()() == shift


@pytest.fixture
def script(monkeypatch):
    module = type(sys)("__main__")
    vars(module).update(functools=functools, lock=threading.Lock(), centre=1)
    monkeypatch.setitem(sys.modules, "__main__", module)
    return module


def test_a_cached_function_of_the_script_travels_by_value(pool, script):
    exec("@functools.cache\ndef table(item): return centre", vars(script))
    for script.centre in 1, 2:
        assert PoolMap(pool, script.table, exact=True)([0]) == [script.centre]


def test_a_workers_own_globals_never_stand_in_for_the_callers(pool, script):
    exec("def guarded(item):\n with lock: return centre", vars(script))
    with pytest.raises(TypeError, match=r"cannot be sent.*lock.*imported module"):
        PoolMap(pool, script.guarded, exact=True)([0])


def test_what_cannot_travel_is_named(pool):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent.*lock"):
        PoolMap(pool, lambda item: lock)([1])
    with pytest.raises(RuntimeError, match=r"could not send back a result.*lock"):
        PoolMap(pool, lambda item: threading.Lock())([1])


@pytest.mark.parametrize("code", [0, 9])
def test_a_dead_worker_does_not_hang_a_multiprocessing_pool(code):
    with (
        multiprocessing.get_context("fork").Pool(2) as pool,
        pytest.raises(concurrent.futures.BrokenExecutor, match=f"died with exit code {code}"),
    ):
        PoolMap(pool, lambda item: item or os._exit(code))(range(3))


def test_a_worker_killed_while_idle_hangs_neither_the_run_nor_the_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        PoolMap(pool, abs)([1])
        while pool._inqueue._rlock.acquire(block=False):  # until the worker waits for a task
            pool._inqueue._rlock.release()
        victim = pool._pool[0]
        victim.kill()
        victim.join()
        with pytest.raises(concurrent.futures.BrokenExecutor, match="exit code -9"):
            PoolMap(pool, abs)([1])


def test_a_pool_that_got_over_a_killed_worker_is_left_alone():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        PoolMap(pool, abs)([1])
        victim = pool._pool[0]
        pool.apply_async(signal.raise_signal, (signal.SIGKILL,))
        assert pool.map(abs, [-1]) == [1]
        assert victim.exitcode == -signal.SIGKILL
        assert PoolMap(pool, time.sleep)([0.25]) == [None]


CELLS = """
import functools
def helper(x, scale=1): return scale * sum([x + 1 for _ in "a"])
class Base:
    def prior(self): return 10
class Model(Base):
    def __call__(self, x): return helper(x) + self.prior()
model, home = Model(), 0
@functools.cache
def density(x): return model(x) + home
"""


@pytest.mark.parametrize("name", ["density", "model"])
@pytest.mark.parametrize(
    ("old", "new"), [("scale=1", "scale=2"), ("x + 1", "x + 2"), ("return 10", "return 20")]
)
def test_a_worker_runs_no_function_that_was_defined_again(name, old, new, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    exec(CELLS, vars(notebook))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        notebook.home = 100  # while the code is the same, a worker keeps its own globals
        assert PoolMap(pool, getattr(notebook, name))([1]) == [12]
        exec(CELLS.replace(old, new), vars(notebook))
        function = getattr(notebook, name)
        assert PoolMap(pool, function)([1]) == [function(1)] != [12]


@pytest.mark.parametrize(
    "cut", [np.s_[:, 1], np.s_[::-1, 0], np.s_[:, :2], np.s_[::2], np.s_[3, ::-1], np.s_[:, 1:2]]
)
@pytest.mark.parametrize("order", "CF")
def test_strided_data_rounds_as_it_did_at_home(cut, order):
    view = np.random.default_rng(0).normal(size=(1001, 30)).copy(order)[cut]
    copy, weights = parcels.pack(view, by_name=False).open(), np.linspace(1, 2, len(view))
    np.testing.assert_array_equal(copy, view)
    np.testing.assert_array_equal(weights @ copy, weights @ view)
    assert copy.sum() == view.sum()


def test_broadcast_data_travels_small_and_keeps_its_layout():
    view = np.broadcast_to(np.linspace(0, 1, 70), (3000, 70))
    parcel = parcels.pack(view, by_name=False)
    assert len(parcel.stream) + sum(map(len, parcel.buffers)) < 2000
    assert parcel.open().strides == view.strides
    np.testing.assert_array_equal(parcel.open(), view)
