"""Every sampler behind one call, `(density, pool, path) -> positions`. Most resume from `path`."""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import time
import warnings

import numpy as np

import ensemblemcmc as em
from ensemblemcmc import emcee, flows, gradient

START = np.random.default_rng(0).normal(size=(16, 2))
SWEEPS = 200
_FORK = multiprocessing.get_context("fork")
POOLS = {
    "serial": contextlib.nullcontext,
    "threads": lambda: contextlib.nullcontext("threads"),
    "multiprocessing": lambda: _FORK.Pool(2),
    "futures": lambda: concurrent.futures.ProcessPoolExecutor(2, _FORK),
}


def normal(x):
    return -(x @ x) / 2


def slope(x):
    return -x


def executor(pool):
    if pool == "threads":
        return em.ThreadedExecutor(2)
    return em.PoolExecutor(pool) if pool else em.SerialExecutor()


def state(density, pool, path):
    options = {"executor": executor(pool), "compile": False}
    if path and path.exists() and path.stat().st_size:
        ensemble = em.load(path, density, **options)
    else:
        ensemble = em.initialize(1, density, START, **options)
    while (left := SWEEPS - ensemble.sweep_count) > 0:
        ensemble.step(min(left, SWEEPS // 4))
        if path:
            ensemble.save(path)
    return ensemble.current_state().positions


def drop_in(density, pool, path):
    backend = path and emcee.backends.HDFBackend(path)
    with contextlib.ExitStack() as stack:
        if pool == "threads":
            pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(2))
        sampler = emcee.EnsembleSampler(*START.shape, density, pool=pool, backend=backend)
        first = emcee.State(START, random_state=np.random.RandomState(1).get_state())
        sampler.run_mcmc(None if sampler.iteration else first, SWEEPS - sampler.iteration)
    return sampler.get_chain()


def fit(density, pool, path):
    options = {"ess": 100, "checkpoint": path, "progress": False, "compile": False}
    return em.fit(density, START, rng=1, executor=executor(pool), **options).positions


def nuts(density, pool, path):
    options = {"gradient": slope, "warmup": 150, "draws": 300, "checkpoint": path}
    return gradient.sample(density, START[:4], rng=1, executor=executor(pool), **options).positions


def neutra(density, pool, path):
    options = {"gradient": slope, "fit_steps": 20, "warmup": 50, "draws": 200}
    return flows.sample_neutra(
        density, START[:4], (), 1, executor=executor(pool), **options
    ).positions


def imh(density, pool, path):
    options = {"warmup": 100, "draws": 600, "executor": executor(pool)}
    return flows.sample_imh(density, START[:4], rng=1, **options).positions


RESUMING = state, drop_in, fit, nuts
SAMPLERS = *RESUMING, neutra, imh


def run(sampler, density=normal, where="serial", path=None, on_ready=lambda: None):
    """`on_ready` is called once every worker has started and has had a task."""
    with POOLS[where]() as pool, warnings.catch_warnings(action="ignore"):
        workers = set()
        while hasattr(pool, "map") and len(workers) < 2:
            workers.update(executor(pool).map(lambda _: time.sleep(0.002) or os.getpid(), [0, 1]))
        on_ready()
        return sampler(density, pool, path)


whole_run = functools.cache(run)
