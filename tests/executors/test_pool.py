import concurrent.futures
import importlib
import multiprocessing
import multiprocessing.pool
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc.targets.base import ENDLESS
from ensemblemcmc.targets.python import PythonTarget
from tests.support.ensembles import MIXTURE, assert_same, batched, cloud, normal, start

FORK = multiprocessing.get_context("fork")


def dask_client():
    distributed = pytest.importorskip("distributed")
    return distributed.Client(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )


POOLS = {
    "fork": lambda: FORK.Pool(2),
    "futures": lambda: concurrent.futures.ProcessPoolExecutor(2, FORK),
    "threads": lambda: concurrent.futures.ThreadPoolExecutor(2),
    "ThreadPool": lambda: multiprocessing.pool.ThreadPool(2),
    "MultiPool": lambda: pytest.importorskip("schwimmbad").MultiPool(2),
    "SerialPool": lambda: pytest.importorskip("schwimmbad").SerialPool(),
    "dask": dask_client,
}


@pytest.fixture(scope="module")
def executor():
    start(lambda x: 0.0, move=MIXTURE).step()  # forked workers inherit what this compiles
    with FORK.Pool(2) as pool:
        yield em.PoolExecutor(pool)


def fenced(x, fence):
    if x[0] > fence[0]:
        raise ArithmeticError(x[0])
    return -(x @ x) / 2


@pytest.mark.parametrize("kind", POOLS)
def test_every_pool_gives_the_serial_bits_and_follows_edits(kind):
    centre = np.zeros(3)

    def run(executor):
        centre[:] = 0
        state = start(lambda x: -np.sum((x - centre) ** 2), move=MIXTURE, executor=executor)
        state.step(3)
        centre[:] = 0.1
        return state.sample(5)

    with POOLS[kind]() as pool:
        executor = em.PoolExecutor(pool)
        assert_same(run(executor), run(em.SerialExecutor()))
        assert executor.map(lambda n: [n] * n, range(3)) == [[], [1], [2, 2]]
        with pytest.raises(ZeroDivisionError):
            executor.map(lambda n: 1 / n, range(3))


def test_one_target_serves_runs_of_other_sizes_and_precisions(executor):
    def target(x):
        return -float(x @ x) / 3

    for initial in cloud(dtype=np.float32), cloud(), cloud()[:, :1]:
        pooled = start(target, initial, executor=executor).sample(5)
        assert_same(pooled, start(target, initial).sample(5))


@pytest.mark.parametrize("dtype", [np.float32, np.longdouble])
def test_precision_survives_the_journey(executor, dtype):
    def run(executor):
        return start(lambda x: -(x @ x) / 3, cloud(dtype=dtype), executor=executor).sample(5)

    assert_same(run(executor), run(em.SerialExecutor()))


@pytest.mark.parametrize("target", [normal, batched(normal)], ids=["numba", "batch"])
def test_other_kinds_of_target(executor, target):
    assert_same(start(target, executor=executor).sample(10), start(target).sample(10))


def test_workers_with_stale_data_in_a_module_are_refused(tmp_path, monkeypatch):
    (tmp_path / "stale_model.py").write_text("centre = 0\ndef f(x): return -sum((x - centre) ** 2)")
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("stale_model")
    with FORK.Pool(2) as pool:
        model.centre, executor = 1, em.PoolExecutor(pool)
        with pytest.raises(RuntimeError, match="before the pool starts"):
            start(model.f, executor=executor).step()
        with pytest.raises(RuntimeError, match="before the pool starts"):
            em.fit(model.f, [0.5, 0.5], executor=executor, progress=False)


def test_a_noisy_target_is_not_taken_for_a_stale_one(executor):
    state = start(lambda x: np.random.default_rng().random() - x @ x, executor=executor)
    assert state.step(2).sweep_count == 2


def test_the_work_is_done_elsewhere(executor):
    home = os.getpid()
    state = start(lambda x: 0.0 if os.getpid() != home else np.nan, executor=executor)
    assert state.step().current_state().accepted.any()


@pytest.mark.parametrize("fault", [lambda: np.nan, lambda: 1 / 0], ids=["nan", "exception"])
def test_a_bad_start_is_reported_as_in_a_serial_run(executor, fault):
    reports = []
    for where in executor, em.SerialExecutor():
        with pytest.raises((ValueError, ZeroDivisionError)) as caught:
            start(lambda x: fault() if x[0] > 0.5 else 0.0, executor=where)
        reports.append((repr(caught.value), vars(caught.value)))
    assert reports[0] == reports[1]
    assert "at the start" in str(reports[0])


class Switching(PythonTarget):
    """Rounds differently once compiled, and loses its compiled code when pickled."""

    def __init__(self, can_compile=True):
        super().__init__(lambda x: -(x @ x) / 2)
        self.can_compile = can_compile

    def prepare(self, evaluations, batch):
        if self.is_compiled or evaluations < 100 or not self.can_compile:
            return False
        self.function, self.is_compiled = (lambda x: -(x @ x) / 2 + 1e-12), True
        return True

    def __reduce__(self):
        return Switching, (self.can_compile,)


def test_workers_compile_when_the_caller_does(executor):
    pooled, serial = start(Switching(), executor=executor), start(Switching())
    for sweeps in 3, 10, 3:
        assert_same(pooled.sample(sweeps), serial.sample(sweeps))


def test_a_worker_that_cannot_compile_stops_the_run(executor):
    target = Switching()
    target.prepare(ENDLESS, None)
    target.can_compile = False
    with pytest.raises(RuntimeError, match="round the log density differently"):
        start(target, executor=executor).step()


def test_an_automatically_compiled_target_gives_the_serial_bits(executor):
    table = np.random.default_rng(0).normal(size=(200, 2))

    def line(p, x, y):
        return -0.5 * np.sum((y - p[0] - p[1] * x) ** 2 * np.exp(-p[2])) - 100 * p[2]

    def run(executor):
        return start(line, args=tuple(table.T), executor=executor, compile=True).sample(10)

    assert_same(run(executor), run(em.SerialExecutor()))


def test_an_exception_names_the_serial_walker_and_the_run_resumes(executor):
    outcomes = []
    for where in executor, em.SerialExecutor():
        fence = np.array([2.5])
        state = start(fenced, args=(fence,), executor=where)
        with pytest.raises(ArithmeticError) as caught:
            state.sample(1000)
        state.recover()
        fence[0] = np.inf
        outcomes.append((caught.value.args, caught.value.__notes__, state.sample(5)))
    assert outcomes[0][:2] == outcomes[1][:2]
    assert_same(outcomes[0][2], outcomes[1][2])


@pytest.mark.parametrize("kind", ["fork", "futures"])
def test_a_run_whose_worker_died_resumes_from_its_checkpoint(kind, tmp_path):
    def fragile(x):
        if (tmp_path / "crash").exists():
            os._exit(1)
        return -(x @ x) / 2

    with POOLS[kind]() as pool:
        state = start(fragile, executor=em.PoolExecutor(pool)).step(3)
        (tmp_path / "crash").touch()
        with pytest.raises(concurrent.futures.BrokenExecutor):
            state.step(3)
    (tmp_path / "crash").unlink()
    state.recover()
    state.save(tmp_path / "state.h5")
    with POOLS[kind]() as pool:
        resumed = em.load(tmp_path / "state.h5", fragile, executor=em.PoolExecutor(pool))
        assert_same(resumed.sample(3), start(fragile).step(3).sample(3))


@pytest.mark.parametrize("pool", [4, multiprocessing.Pool, concurrent.futures.ProcessPoolExecutor])
def test_what_is_no_pool_is_refused(pool):
    with pytest.raises(TypeError, match="object with a map method"):
        em.PoolExecutor(pool)


SCRIPT = """
import multiprocessing, sys
import numpy as np
import ensemblemcmc as em
from ensemblemcmc.executors.shipping import PoolMap

class OffGrid(Exception):
    pass

centre, home = 0.0, "script"

def settle():
    global home
    home = "worker"

def where(item):
    return home

def logdensity(x):
    if x[0] > 100:
        raise OffGrid(x[0])
    return -np.sum((x - centre) ** 2)

def check(pool):
    global centre
    initial = np.random.default_rng(0).normal(size=(8, 2))
    for centre in 1.0, 2.0:
        pooled, serial = (
            em.initialize(1, logdensity, initial, executor=executor, compile=False).sample(5)
            for executor in (em.PoolExecutor(pool), em.SerialExecutor())
        )
        assert np.array_equal(pooled.positions, serial.positions)
        assert np.array_equal(pooled.logdensities, serial.logdensities)
    for exact in True, False:
        try:
            PoolMap(pool, logdensity, exact)([np.array([200.0])])
        except OffGrid:
            print("caught")

if __name__ == "__main__":
"""


def run_script(tmp_path, body, *launcher):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT + textwrap.indent(textwrap.dedent(body), "    "))
    environment = os.environ | {"PYTHONPATH": str(Path(em.__file__).parents[1])}
    done = subprocess.run(
        [*launcher, script], env=environment, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_script_with_spawned_workers(tmp_path):
    body = """
        with multiprocessing.get_context("spawn").Pool(1, settle) as pool:
            check(pool)
            print(*PoolMap(pool, where)([0]), *em.PoolExecutor(pool).map(where, [0]))
            def where(item):
                return "redefined"
            def unseen(item):
                return "unseen"
            print(*PoolMap(pool, where)([0]), *PoolMap(pool, unseen)([0]))
    """
    expected = ["caught", "caught", "worker", "script", "redefined", "unseen"]
    assert run_script(tmp_path, body, sys.executable) == expected


@pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")
@pytest.mark.parametrize(
    ("module", "pool", "options"),
    [
        ("mpi4py.futures", "MPIPoolExecutor", ["-m", "mpi4py.futures"]),
        ("schwimmbad", "MPIPool", []),
    ],
)
def test_mpi_ranks(tmp_path, monkeypatch, module, pool, options):
    # The wheel of mpi4py links to MPICH by its standard name, which Debian does not use.
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):
        (tmp_path / "libmpi.so.12").symlink_to(library)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    for needed in "mpi4py", module.split(".")[0]:
        pytest.importorskip(needed)
    body = f"""
        from {module} import {pool}
        with {pool}() as pool:
            check(pool)
    """
    launcher = "mpiexec", "-n", "3", sys.executable, *options
    assert run_script(tmp_path, body, *launcher).count("caught") == 2
