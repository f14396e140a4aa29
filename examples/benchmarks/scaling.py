"""What each part costs at a usual size and at ten times that. Takes about three minutes.

Run `python examples/benchmarks/scaling.py`, or name some of:
moves executors samplers start analysis files.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import emcee
import numpy as np
from gaussians import cloud, gaussian
from timing import median_seconds, row, run_sections, seconds, seconds_per_sweep, table

import ensemblemcmc as em
from ensemblemcmc import diagnostics, flows, gradient
from ensemblemcmc import emcee as drop_in

SHAPES = (120, 5), (1200, 5), (120, 50)
PROCESS = """
import numpy as np
import ensemblemcmc as em
def logdensity(x): return -(x @ x) / 2
start = np.random.default_rng(0).normal(size=(32, 5))
"""
FIRST_CALLS = {
    "The import alone": "",
    "`initialize` and 100 sweeps": "em.initialize(1, logdensity, start).sample(100)",
    "The drop-in, 100 steps": "from ensemblemcmc import emcee\n"
    "emcee.EnsembleSampler(32, 5, logdensity).run_mcmc(start, 100)",
    "`fit`": "em.fit(logdensity, start[0], rng=1, progress=False)",
    "`gradient.sample`": "from ensemblemcmc import gradient\n"
    "gradient.sample(logdensity, start[:4], rng=1).summary()",
    "`sample_imh`": "from ensemblemcmc import flows\n"
    "flows.sample_imh(logdensity, start[:4], rng=1)",
}


def all_moves(dim):
    mean, cholesky = np.zeros(dim), np.eye(dim)
    return (
        em.StretchMove(),
        em.DEMove(),
        em.DESnookerMove(),
        em.GaussianReplacementMove(),
        em.WalkMove(),
        em.KDEMove(),
        em.RandomWalkMove(1 / dim),
        em.SliceMove(),
        em.StudentTMove(mean, cholesky),
        em.StudentMixtureMove([mean - 0.1, mean + 0.1], [cholesky, cholesky]),
        em.CrankNicolsonMove(mean, cholesky),
        flows.FlowMove(flows.FlowProposal(flows.spline_flow(dim))),
    )


def plain_gaussian(x):
    return -(x @ x) / 2


def nanoseconds_per_update(shape, dtype=float, **options):
    target = plain_gaussian if dtype is np.longdouble else gaussian  # Numba lacks that type
    state = em.initialize(1, target, cloud(*shape).astype(dtype), **options)
    return seconds_per_sweep(state.step, duration=0.03)[0] / shape[0] * 1e9


def moves():
    table("ns per update", *(f"{w} x {d}" for w, d in SHAPES), "120 x 5, float32")
    warnings.simplefilter("ignore", em.StalledWarning)  # as some must be, in 50 dimensions
    for usual, many, wide in zip(*(all_moves(dim) for _, dim in SHAPES), strict=True):
        cases = zip(SHAPES, (usual, many, wide), strict=True)
        times = (nanoseconds_per_update(shape, move=move) for shape, move in cases)
        is_flow = isinstance(usual, flows.FlowMove)
        single = "" if is_flow else nanoseconds_per_update(SHAPES[0], np.float32, move=usual)
        row(type(usual).__name__, *times, single)
    times = (nanoseconds_per_update(shape, np.longdouble) for shape in SHAPES)
    row("StretchMove, long double", *times, "")


def executors():
    table("Stretch, ns per update", *(f"{w} x {d}" for w, d in SHAPES))
    with ProcessPoolExecutor(2) as pool:
        for executor in em.SerialExecutor(), em.ThreadedExecutor(2), em.PoolExecutor(pool):
            times = (nanoseconds_per_update(shape, executor=executor) for shape in SHAPES)
            row(type(executor).__name__, *times)


def samplers():
    """Each for 2,000 draws, or effective samples if it is `fit`, with its warm-up."""

    def with_kernel(kernel):
        return lambda at, n: gradient.sample(plain_gaussian, at, kernel=kernel, draws=n, rng=1)

    kernels = "NUTS", "HMC", "MALA", "MMALA", "RandomWalk", "UnderdampedLangevin"
    runs = {
        "fit": lambda at, n: em.fit(gaussian, at, ess=n, rng=1, progress=False),
        **{name: with_kernel(getattr(gradient, name)()) for name in kernels},
        "sample_neutra": lambda at, n: flows.sample_neutra(plain_gaussian, at, draws=n, rng=1),
        "sample_imh": lambda at, n: flows.sample_imh(gaussian, at, draws=n, rng=1),
    }
    table("Whole call, ms", "2,000 in 3-D", "20,000 in 3-D", "2,000 in 30-D")
    warnings.simplefilter("ignore", em.ConvergenceWarning)
    for name, run in runs.items():
        jobs = [partial(run, cloud(4, dim), n) for dim, n in [(3, 2000), (3, 20_000), (30, 2000)]]
        times = [1e3 * median_seconds(job, 3) for job in jobs[: 2 if name == "sample_imh" else 3]]
        row(f"`{name}`", *[*times, ""][:3])


def start():
    table("Whole process, s", "From an empty Numba cache", "Later")
    for name, call in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", PROCESS + call]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            process = partial(subprocess.run, command, env=environment, check=True)
            row(name, seconds(process), median_seconds(process, 3))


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
    run_sections(moves, executors, samplers, start, analysis, files)
