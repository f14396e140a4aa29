"""What each part costs at a usual size and at ten times that. Takes about a minute.

Run `python examples/benchmarks/scaling.py`, or name some of: moves executors analysis files.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import emcee
import numpy as np
from engine import cloud, gaussian
from timing import median_seconds, row, run_sections, seconds_per_sweep, table

import ensemblemcmc as em
from ensemblemcmc import diagnostics
from ensemblemcmc import emcee as drop_in

SHAPES = (100, 5), (1000, 5), (100, 50)


def all_moves(dim):
    mean, cholesky = np.zeros(dim), np.eye(dim)
    return (
        em.StretchMove(),
        em.DEMove(),
        em.DESnookerMove(),
        em.GaussianReplacementMove(),
        em.SliceMove(),
        em.StudentTMove(mean, cholesky),
        em.StudentMixtureMove([mean - 0.1, mean + 0.1], [cholesky, cholesky]),
        em.CrankNicolsonMove(mean, cholesky),
    )


def nanoseconds_per_update(shape, dtype=float, **options):
    state = em.initialize(1, gaussian, cloud(*shape).astype(dtype), **options)
    return seconds_per_sweep(state.step, duration=0.03)[0] / shape[0] * 1e9


def moves():
    table("ns per update", *(f"{w} x {d}" for w, d in SHAPES), "100 x 5, float32")
    for usual, many, wide in zip(*(all_moves(dim) for _, dim in SHAPES), strict=True):
        cases = zip(SHAPES, (usual, many, wide), strict=True)
        times = (nanoseconds_per_update(shape, move=move) for shape, move in cases)
        row(type(usual).__name__, *times, nanoseconds_per_update(SHAPES[0], "f4", move=usual))


def executors():
    table("Stretch, ns per update", *(f"{w} x {d}" for w, d in SHAPES))
    with ProcessPoolExecutor(2) as pool:
        for executor in em.SerialExecutor(), em.ThreadedExecutor(2), em.PoolExecutor(pool):
            times = (nanoseconds_per_update(shape, executor=executor) for shape in SHAPES)
            row(type(executor).__name__, *times)


def history(draws):
    return em.initialize(1, gaussian, cloud(32, 5)).step(200).sample(draws)


def new_result(draws):
    return em.Result(draws.positions, draws.logdensities, coupled=True, evaluations=0)


def analysis():
    table("32 walkers x 5, ms", "3,000 draws", "30,000 draws", "Growth")
    jobs = {
        "`Result.summary`": lambda draws: new_result(draws).summary(),
        "`check_convergence`": lambda draws: diagnostics.check_convergence(
            draws.positions, draws.logdensities, coupled=True
        ),
        "`stuck_walkers`": lambda draws: diagnostics.stuck_walkers(
            draws.positions, draws.logdensities
        ),
        "`jensen_shannon_distance`": lambda draws: diagnostics.jensen_shannon_distance(
            *np.split(draws.positions, 2)
        ),
    }
    histories = history(3000), history(30_000)
    for name, job in jobs.items():
        usual, long = (1e3 * median_seconds(partial(job, draws), 3) for draws in histories)
        row(name, usual, long, long / usual)


def bare_commit(folder, pages=5):
    """The system calls that a lone commit needs, to be safe and to leave no journal behind."""
    directory, content = os.open(folder, os.O_RDONLY), bytes(4096 * pages)
    data, journal = (os.open(folder / name, os.O_RDWR | os.O_CREAT) for name in ("data", "journal"))
    os.fsync(directory)
    for descriptor in journal, data:
        os.pwrite(descriptor, content, 0)
        os.fsync(descriptor)
    os.unlink(folder / "journal")
    for descriptor in directory, data, journal:
        os.close(descriptor)


def file_times(folder, length):
    """Milliseconds for each job on files that hold `length` draws, or that many walkers."""
    draws, state = history(length), em.initialize(1, gaussian, cloud(length, 5))
    chain = folder / "chain.h5"
    sampler = drop_in.EnsembleSampler(32, 5, gaussian, backend=drop_in.backends.HDFBackend(chain))
    sampler.run_mcmc(draws.positions[-1], length)
    jobs = {
        "`state.save`": partial(state.save, folder / "state.h5"),
        "`em.load`": partial(em.load, folder / "state.h5", gaussian),
        "`Result.save`": partial(new_result(draws).save, folder / "result.h5"),
        "`Result.load`": partial(em.Result.load, folder / "result.h5"),
        "`get_chain`": sampler.get_chain,
        "emcee's `get_chain`, same file": emcee.backends.HDFBackend(chain).get_chain,
        "One more step, committed": partial(sampler.run_mcmc, None, 1),
        "Its system calls alone": partial(bare_commit, folder),
    }
    return {name: 1e3 * median_seconds(job) for name, job in jobs.items()}


def files():
    table("ms", "3,000 draws or walkers", "30,000", "Growth")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        usual, long = file_times(Path(first), 3000), file_times(Path(second), 30_000)
    for name in usual:
        row(name, usual[name], long[name], long[name] / usual[name])


if __name__ == "__main__":
    run_sections(moves, executors, analysis, files)
