"""Short ways to run the drop-in."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ensemblemcmc import emcee
from ensemblemcmc.emcee.randomness import Place
from tests.support.ensembles import cloud

ROOT = Path(__file__).parents[2]


def plain(x):
    return -0.5 * (x @ x)


def with_blobs(x):
    return plain(x), x[0], x[1] ** 2


def new_sampler(function=plain, shape=(16, 3), **options):
    return emcee.EnsembleSampler(*shape, function, **{"seed": 1, "compile": False} | options)


def run(function=plain, steps=20, start=None, thin_by=1, **options):
    start = cloud() if start is None else start
    sampler = new_sampler(function, np.shape(start), **options)
    sampler.run_mcmc(start, steps, thin_by=thin_by)
    return sampler


def assert_same_run(first, second):
    """Two samplers or backends hold the same run, bit for bit."""
    for name in "chain", "log_prob", "blobs":
        np.testing.assert_array_equal(first.get_value(name), second.get_value(name), strict=True)
    first, second = (getattr(owner, "backend", owner) for owner in (first, second))
    np.testing.assert_array_equal(first.accepted, second.accepted)
    places = [Place.of(owner.random_state, cloud()) for owner in (first, second)]
    assert (places[0].key, places[0].step) == (places[1].key, places[1].step)


def python(*arguments, cwd=None):
    """Run a new interpreter, which must succeed. Returns what it printed."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout
