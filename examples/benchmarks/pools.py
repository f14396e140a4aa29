"""Pools of two workers beside emcee on the same pool. Takes a minute or two.

Run `python examples/benchmarks/pools.py`, or name some of: overhead speed data uneven_times.
`mpiexec -n 3 python -m mpi4py.futures examples/benchmarks/pools.py mpi` times MPI's overhead.
"""

import concurrent.futures
import multiprocessing
import os
import statistics
import tempfile
import time
from functools import partial
from itertools import product

import emcee
import numpy as np
from timing import row, run_sections, seconds, table

import ensemblemcmc as em
from ensemblemcmc import emcee as drop_in

WORKERS = 2


def cloud(walkers):
    return np.random.default_rng(0).normal(size=(walkers, 5))


def gaussian(x, data=None):
    return -(x @ x) / 2


def laborious(x, duration):
    """Burns CPU time, so that time lost to the pool's own threads counts against it."""
    end = time.thread_time() + duration
    while time.thread_time() < end:
        pass
    return gaussian(x)


def uneven(x, ledger):
    """One position in ten takes 20 ms, and the others 1. The ledger gets a byte for each."""
    milliseconds = 20 if hash(x[0]) % 10 == 0 else 1
    with open(ledger, "ab") as file:
        file.write(bytes(milliseconds))
    return laborious(x, milliseconds / 1e3)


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


def ours(pool, target, *args, walkers=32):
    executor = em.PoolExecutor(pool) if pool else em.SerialExecutor()
    return em.initialize(1, target, cloud(walkers), args, executor=executor, compile=False).step


def sampler_of(module, pool, target, *args, walkers=32):
    sampler = module.EnsembleSampler(walkers, 5, target, args=args, pool=pool)
    sampler.run_mcmc(cloud(walkers), 1)
    return partial(sampler.run_mcmc, None, skip_initial_state_check=True)


CONTENDERS = {
    "PoolExecutor": ours,
    "drop-in": partial(sampler_of, drop_in),
    "emcee": partial(sampler_of, emcee),
}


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


def speed_ups(pool, walkers):
    runs = [new(pool, laborious, 2e-3, walkers=walkers) for new in CONTENDERS.values()]
    alone = ours(None, laborious, 2e-3, walkers=walkers)
    serial, *times = milliseconds_per_sweep(alone, *runs, sweeps=128 // walkers)
    return [serial / taken for taken in times]


def speed():
    table("pool, 2 ms a call", "walkers", *(f"speed-up: {name}" for name in CONTENDERS))
    for name, walkers in product(["multiprocessing.Pool", "ProcessPoolExecutor"], [32, 128]):
        with POOLS[name]() as pool:
            row(name, walkers, *speed_ups(pool, walkers))


def uneven_times():
    """Each chain meets its own number of slow calls, so its time is set against its own work."""
    table("likelihood", *(f"speed-up: {name}" for name in CONTENDERS))
    with multiprocessing.Pool(WORKERS) as pool, tempfile.NamedTemporaryFile() as ledger:

        def speed_up(run):
            ledger.truncate(0)
            taken = seconds(partial(run, 15))
            return os.path.getsize(ledger.name) / 1e3 / taken

        runs = [new(pool, uneven, ledger.name) for new in CONTENDERS.values()]
        rounds = [[speed_up(run) for run in runs] for _ in range(9)]
        row("1 ms, and 20 ms one time in ten", *np.median(rounds, axis=0))


def singly(step, sweeps):
    for _ in range(sweeps):
        step(1)


def data():
    table("ms a sweep", "8-byte argument", "10 MB argument")
    arguments = np.ones(1), np.ones(1_250_000)
    with multiprocessing.Pool(WORKERS) as pool:
        for name, new in CONTENDERS.items():
            runs = [new(pool, gaussian, values) for values in arguments]
            row(name, *milliseconds_per_sweep(*runs, sweeps=1 if name == "emcee" else 200))
        runs = [partial(singly, ours(pool, gaussian, values)) for values in arguments]
        row("PoolExecutor, step(1) in a loop", *milliseconds_per_sweep(*runs, sweeps=50))


if __name__ == "__main__":
    run_sections(overhead, speed, data, uneven_times, on_request=[mpi])
