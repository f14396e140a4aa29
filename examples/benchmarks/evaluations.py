"""Evaluations to 10,000 effective samples, warm-up included: `fit` beside emcee and zeus.

Run `python examples/benchmarks/evaluations.py`, which takes about four minutes, or name some of:
posteriordb shapes models hierarchy.

Every sampler's ESS is the least bulk or tail ESS of any parameter. The peers start in a small ball
around `fit`'s start, with as many walkers, and get the burn-in that suits them best in hindsight.
They run until an ESS of 1,000, or for a million evaluations, and the rest is extrapolated.
"""

import logging
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import emcee
import numba
import numpy as np
import zeus
from timing import run_sections

import ensemblemcmc as em

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support import posteriors, problems
from tests.support.problems import Problem

GOAL, PEER_GOAL, PEER_LIMIT = 10_000, 1000, 1_000_000
SEEDS = 3
SHAPES = "banana", "student", "gaussian", "two_modes"
MODELS = "one_parameter", "edges", "scales", "gaussian_process", "spectrum", "ode", "logistic"


class Cost(NamedTuple):
    evaluations: float
    seconds: float
    is_bound: bool = False  # too short a run to measure: the real cost is higher
    is_wrong: bool = False


@numba.njit
def _each_row(logdensity, positions, args):
    values = np.empty(len(positions))
    for row in range(len(positions)):
        values[row] = logdensity(positions[row], *args)
    return values


class Counted:
    """The target for whole groups, which is the peers' fastest way. It counts the points inside
    the bounds, because a user's prior would turn the others away for nothing."""

    def __init__(self, problem):
        self.problem, self.calls = problem, 0

    def __call__(self, positions):
        values = _each_row(self.problem.logdensity, np.array(positions), self.problem.args)
        self.calls += np.count_nonzero(values > -np.inf)
        return values


Stages = Iterator[np.ndarray]  # the whole chain, after each of ever longer runs


def run_emcee(target, ball, move=None) -> Stages:
    sampler = emcee.EnsembleSampler(*ball.shape, target, moves=move, vectorize=True)
    state = emcee.State(ball, random_state=np.random.RandomState(0).get_state())
    while True:
        sweeps = max(sampler.iteration // 2, 500)
        state = sampler.run_mcmc(state, sweeps, skip_initial_state_check=True)
        yield sampler.get_chain()


def run_emcee_de(target, ball) -> Stages:
    return run_emcee(target, ball, emcee.moves.DEMove())


def run_zeus(target, ball) -> Stages:
    np.random.seed(0)  # noqa: NPY002 (zeus uses both global generators)
    random.seed(0)
    # Its default limit on stepping out is too low for a start in a small ball.
    sampler = zeus.EnsembleSampler(*ball.shape, target, maxiter=1e6, vectorize=True, verbose=False)
    sampler.run_mcmc(ball, 200, progress=False)
    while True:
        yield (chain := sampler.get_chain())
        sampler.run_mcmc(chain[-1], len(chain) // 2, progress=False)


PEERS = {"emcee": run_emcee, "emcee DE": run_emcee_de, "zeus": run_zeus}


def least_ess(positions):
    thinned = positions[:: 1 + len(positions) // 1000]
    measures = em.diagnostics.ess_bulk, em.diagnostics.ess_tail
    return min(measure(thinned, coupled=True).min() for measure in measures)


def is_wrong(positions, problem):
    """Whether a known central 90% holds far more or less than that, as when a mode is missed."""
    return any(
        abs(np.mean(positions[..., i] < marginal.ppf(share)) - share) > 0.045
        for i, marginal in (problem.marginals or {}).items()
        for share in (0.05, 0.95)
    )


def peer_cost(run: Callable[..., Stages], problem) -> Cost:
    target, dim = Counted(problem), len(problem.start)
    noise = np.random.default_rng(0).normal(size=(max(32, 2 * dim), dim))
    ball = problem.start + 1e-3 * noise * np.where(problem.start, problem.start, 1)
    target(ball)
    seconds, started = 0.0, time.process_time()
    for chain in run(target, ball):
        seconds += time.process_time() - started
        sizes = {burn: least_ess(chain[int(burn * len(chain)) :]) for burn in (0.1, 0.25, 0.5)}
        growth, burn = min((burn + (1 - burn) * GOAL / ess, burn) for burn, ess in sizes.items())
        if sizes[burn] >= PEER_GOAL or target.calls >= PEER_LIMIT:
            break
        started = time.process_time()
    is_bound = bool(sizes[burn] < 3 * len(ball))
    wrong = not is_bound and is_wrong(chain[int(burn * len(chain)) :], problem)
    return Cost(growth * target.calls, growth * seconds, is_bound, wrong)


def our_cost(problem, seed) -> Cost:
    logdensity, args, bounds, start, _ = problem
    started = time.process_time()
    result = em.fit(logdensity, start, args, bounds, rng=seed, ess=GOAL, progress=False)
    seconds, wrong = time.process_time() - started, is_wrong(result.positions, problem)
    return Cost(result.evaluations, seconds, not result.converged, wrong)


def cell(cost, ratio=None):
    text = f"{'>' * cost.is_bound}{cost.evaluations / 1000:,.0f}"
    return text + (f" ({ratio:.1f})" if ratio else "") + ", wrong" * cost.is_wrong


def table(title, named_problems, seeds=SEEDS):
    print(f"\n{title}: thousands of evaluations (and the ratio to `fit`'s median)\n")
    print(
        f"| Posterior | dim | `fit` by seed | {' | '.join(PEERS)} | CPU time: best peer / `fit` |"
    )
    print("|---" * (len(PEERS) + 4) + "|")
    to_default, to_best = [], []
    for name, problem in named_problems:
        ours = [our_cost(problem, seed) for seed in range(seeds)]
        evaluations = statistics.median(cost.evaluations for cost in ours)
        seconds = statistics.median(cost.seconds for cost in ours)
        peers = [peer_cost(run, problem) for run in PEERS.values()]
        ratios = [cost.evaluations / evaluations for cost in peers]
        to_default.append(ratios[0])
        to_best.append(min(ratios[1:]))
        cells = name, len(problem.start), ", ".join(map(cell, ours)), *map(cell, peers, ratios)
        fastest = min(cost.seconds for cost in peers)
        print(
            "|", " | ".join(map(str, cells)), f"| {fastest:.1f} s / {seconds:.2f} s |", flush=True
        )
    print(
        f"\nMedian ratio: {statistics.median(to_default):.1f} to emcee, and "
        f"{statistics.median(to_best):.1f} to the better of emcee DE and zeus."
    )


def built(names):
    return ((name, getattr(problems, name)()) for name in names)


def posteriordb():
    if not posteriors.FOLDER.exists():
        print(f"Skipping posteriordb: its data are not in {posteriors.FOLDER}", file=sys.stderr)
        return
    table("posteriordb", ((name, Problem(*posteriors.load(name)[:4])) for name in posteriors.FILES))


def shapes():
    table("Shapes", built(SHAPES))


def models():
    table("Models", built(MODELS))


def hierarchy():
    table("A hierarchical model", built(["hierarchy"]), seeds=1)


if __name__ == "__main__":
    logging.disable()  # zeus logs to stdout
    run_sections(posteriordb, shapes, models, hierarchy)
