"""The ensemble engine beside emcee, on one Numba Gaussian target. Takes about a minute.

Run `python examples/benchmarks/engine.py`, or name some of: moves python threads start.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import emcee
import numba
from gaussians import cloud, gaussian
from timing import run_sections, seconds, seconds_per_sweep, table

import ensemblemcmc as em

SHAPES = (32, 5), (64, 20), (256, 50), (1024, 3), (4096, 10)
MOVES = {
    "Stretch": (em.StretchMove(), emcee.moves.StretchMove),
    "DE": (em.DEMove(), emcee.moves.DEMove),
    "snooker": (em.DESnookerMove(), emcee.moves.DESnookerMove),
}
FIRST_RUN = """
import numpy as np
import {}
initial = np.random.default_rng(0).normal(size=(32, 5))
def logdensity(x): return -(x @ x) / 2
{}
"""


@numba.njit
def laborious(x, terms):
    waste = 0.0
    for i in range(terms):
        waste += math.sin(i * 1e-4 + x[0])
    return gaussian(x) + 1e-300 * waste


def emcee_run(target, initial, move, store):
    sampler = emcee.EnsembleSampler(*initial.shape, target, moves=move)
    state = sampler.run_mcmc(initial, 1)

    def run(sweeps):
        sampler.reset()
        sampler.run_mcmc(state, sweeps, store=store, skip_initial_state_check=True)

    return run


def moves():
    table("Move", "Walkers x dim", "`step`, ns", "Times emcee", "`sample`, ns", "Times emcee")
    for name, (ours, theirs) in MOVES.items():
        for shape in SHAPES if name == "Stretch" else SHAPES[::2]:
            initial = cloud(*shape)
            state = em.initialize(1, gaussian, initial, move=ours)
            peers = (emcee_run(gaussian, initial, theirs(), store) for store in (False, True))
            times = seconds_per_sweep(state.step, state.sample, *peers) * 1e9 / shape[0]
            cells = [f"{times[i]:.0f} | {times[i + 2] / times[i]:.0f}" for i in range(2)]
            print(f"| {name} | {shape[0]} x {shape[1]} | {' | '.join(cells)} |")


def python():
    def target(x):
        return -0.5 * x.dot(x)

    def alone(rows, sweeps):
        for _ in range(sweeps):
            for row in rows:
                target(row)

    table("Walkers x dim", "Python target, ns", "Engine's share, ns", "emcee's share, ns")
    for shape in SHAPES[::2]:
        initial = cloud(*shape)
        state = em.initialize(1, target, initial, compile=False)
        runs = partial(alone, list(initial)), state.step, emcee_run(target, initial, None, False)
        own, ours, theirs = seconds_per_sweep(*runs) * 1e9 / shape[0]
        print(f"| {shape[0]} x {shape[1]} | {own:.0f} | {ours - own:.0f} | {theirs - own:.0f} |")


def threads():
    table("Target, us", "Two threads over one, 32 x 5")
    initial = cloud(32, 5)
    laborious(initial[0], 1)
    per_term = seconds(partial(laborious, initial[0], 10**4)) / 10**4
    for microseconds in 0, 2, 20, 200:
        terms = round(microseconds * 1e-6 / per_term)
        states = (
            em.initialize(1, laborious, initial, args=(terms,), executor=executor)
            for executor in (em.SerialExecutor(), em.ThreadedExecutor(2))
        )
        one, two = seconds_per_sweep(*(state.step for state in states), duration=0.3)
        print(f"| {one / 32 * 1e6:.3g} | {one / two:.2f} |")


def start():
    scripts = (
        FIRST_RUN.format("ensemblemcmc as em", "em.initialize(1, logdensity, initial).sample(100)"),
        FIRST_RUN.format(
            "emcee", "emcee.EnsembleSampler(32, 5, logdensity).run_mcmc(initial, 100)"
        ),
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        ours, theirs = (
            partial(subprocess.run, [sys.executable, "-c", script], env=environment, check=True)
            for script in scripts
        )
        cold = seconds(ours)
        warm = zip(*[(seconds(ours), seconds(theirs)) for _ in range(5)], strict=True)
    table("Import and 100 sweeps, cold cache, s", "Warm cache, s", "emcee, s")
    print(f"| {cold:.1f} | {' | '.join(f'{statistics.median(times):.2f}' for times in warm)} |")


if __name__ == "__main__":
    run_sections(moves, python, threads, start)
