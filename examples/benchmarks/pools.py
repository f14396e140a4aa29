"""Pools of two workers beside emcee on the same pool. Takes about a minute.

Run `python examples/benchmarks/pools.py`, or name some of: overhead speed data uneven.
`mpiexec -n 3 python -m mpi4py.futures examples/benchmarks/pools.py mpi` times MPI's overhead.
"""

import concurrent.futures
import multiprocessing
import statistics
import sys
import time
from functools import partial

import emcee
import numpy as np

import ensemblemcmc as em

WORKERS = 2
INITIAL = np.random.default_rng(0).normal(size=(32, 5))


def gaussian(x, data=None):
    return -(x @ x) / 2


def laborious(x, seconds):
    """Burns CPU time, so that time lost to the pool's own threads counts against it."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return gaussian(x)


def uneven(x, seconds):
    """One position in ten takes twenty times as long as the others."""
    return laborious(x, seconds * (20 if hash(x[0]) % 10 == 0 else 1))


def dask_client():
    from distributed import Client

    return Client(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def schwimmbad_pool():
    import schwimmbad

    return schwimmbad.MultiPool(WORKERS)


POOLS = {
    "multiprocessing.Pool": partial(multiprocessing.Pool, WORKERS),
    "ProcessPoolExecutor": partial(concurrent.futures.ProcessPoolExecutor, WORKERS),
    "schwimmbad.MultiPool": schwimmbad_pool,
    "Dask": dask_client,
}


def ours(pool, target, *args):
    executor = em.PoolExecutor(pool) if pool else em.SerialExecutor()
    return em.initialize(1, target, INITIAL, args, executor=executor, compile=False).step


def theirs(pool, target, *args):
    sampler = emcee.EnsembleSampler(*INITIAL.shape, target, args=args, pool=pool)
    sampler.run_mcmc(INITIAL, 1)
    return partial(sampler.run_mcmc, None, skip_initial_state_check=True)


def milliseconds_per_sweep(*runs, sweeps, rounds=7):
    """The median for each `run(sweeps)`. They take turns, so that a slow spell hits all alike."""
    times = [[] for _ in runs]
    for run in runs:
        run(1)
    for _ in range(rounds):
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run(sweeps)
            taken.append(1e3 * (time.perf_counter() - start) / sweeps)
    return [statistics.median(taken) for taken in times]


def table(*heads):
    print("\n| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))


def row(*cells):
    print("| " + " | ".join(c if isinstance(c, str) else f"{c:.3g}" for c in cells) + " |")


def overhead(pools=POOLS):
    table("pool", "ms a group", "ms a task")
    for name, new_pool in pools.items():
        with new_pool() as pool:
            (sweep,) = milliseconds_per_sweep(ours(pool, gaussian), sweeps=10)
            tasks = partial(em.PoolExecutor(pool).map, abs)  # one item in each task
            (task,) = milliseconds_per_sweep(lambda n, tasks=tasks: tasks(range(n)), sweeps=100)
            row(name, sweep / 2, task)


def mpi():
    from mpi4py.futures import MPIPoolExecutor

    overhead({"MPIPoolExecutor": MPIPoolExecutor})


def speed():
    table("pool", "ms a call", "speed-up", "emcee's speed-up")
    for name, seconds, sweeps in (
        ("multiprocessing.Pool", 2e-4, 20),
        ("multiprocessing.Pool", 2e-3, 5),
        ("ProcessPoolExecutor", 2e-3, 5),
        ("multiprocessing.Pool", 2e-2, 1),
    ):
        with POOLS[name]() as pool:
            runs = ours(None, laborious, seconds), ours(pool, laborious, seconds)
            serial, *pooled = milliseconds_per_sweep(
                *runs, theirs(pool, laborious, seconds), sweeps=sweeps
            )
            row(name, 1e3 * seconds, *(serial / taken for taken in pooled))


def uneven_times():
    table("likelihood", "speed-up", "emcee's speed-up")
    with multiprocessing.Pool(WORKERS) as pool:
        runs = ours(None, uneven, 1e-3), ours(pool, uneven, 1e-3), theirs(pool, uneven, 1e-3)
        serial, *pooled = milliseconds_per_sweep(*runs, sweeps=40, rounds=1)
        row("1 ms, and 20 ms one time in ten", *(serial / taken for taken in pooled))


def data():
    table("argument", "ms a sweep", "with step(1) in a loop", "emcee")
    with multiprocessing.Pool(WORKERS) as pool:
        for name, values in ("8 bytes", np.ones(1)), ("10 MB", np.ones(1_250_000)):
            step = ours(pool, gaussian, values)
            times = milliseconds_per_sweep(
                step, lambda sweeps, step=step: [step(1) for _ in range(sweeps)], sweeps=200
            )
            row(name, *times, *milliseconds_per_sweep(theirs(pool, gaussian, values), sweeps=1))


if __name__ == "__main__":
    parts = {"overhead": overhead, "speed": speed, "data": data, "uneven": uneven_times}
    for part in sys.argv[1:] or parts:
        (parts | {"mpi": mpi})[part]()
