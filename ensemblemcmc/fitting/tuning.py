"""Trying each learned move briefly, and weighing it by how far it gets for each evaluation."""

import itertools
import math
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture, as_mixture
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.factors import inverse, spread_of
from ensemblemcmc.fitting import flow
from ensemblemcmc.fitting.learning.differences import differential_evolution, learn_differences
from ensemblemcmc.fitting.learning.students import learn_students
from ensemblemcmc.fitting.learning.training import Learner, Offer, Training
from ensemblemcmc.fitting.ledger import Outcome
from ensemblemcmc.fitting.rig import TRIAL, Rig
from ensemblemcmc.targets.bounds import Bounds, to_free

LEARNERS: tuple[Learner, ...] = learn_students, learn_differences

_GOOD_PROGRESS = 0.4  # an independent draw makes 1; no later offer could do much better
_FIRST_STEP, _LONGEST_STEP = 0.7, 0.9
_ACCEPTANCE, _LEAST_ACCEPTANCE, _MOST_ACCEPTANCE = 0.3, 0.15, 0.55
_MOST_RETRIES = 4


class Trial(NamedTuple):
    offer: Offer
    move: BaseMove
    progress: float  # for each evaluation
    cost: float  # evaluations for each update


class Tuned(NamedTuple):
    mixture: MoveMixture
    shares: dict[str, float]  # of the evaluations, by the offer's name
    steps: dict[str, float]
    cost: float


class Tuner:
    """Trials are valid sweeps, so they advance `walkers`."""

    def __init__(
        self, rig: Rig, walkers: Walkers, window: int, on_pause: Callable[[int], None]
    ) -> None:
        self._rig, self._on_pause = rig, on_pause
        self._addresses = ((TRIAL, window, index) for index in itertools.count())
        self.walkers, self.evaluations = walkers, 0

    def tune(self, training: Training, steps: dict[str, float], sweeps: int) -> Tuned:
        """`steps` are those of the last window, and `sweeps` the length of one trial."""
        positions = training.sample.positions if training.sample else self.walkers.positions
        ruler, steps, trials = Ruler(positions, training.bounds), dict(steps), {}
        for offer in self._offers(training):
            trials[offer.name] = self._try(offer, steps, sweeps, ruler)
            if trials[offer.name].progress > _GOOD_PROGRESS:
                break
        best = max(trial.progress for trial in trials.values())
        if (best < flow.POOR_PROGRESS or flow.NAME in steps) and not self._rig.is_on_device:
            for offer in flow.learn_flow(training, self._rig.generator(*next(self._addresses))):
                trial = self._try(offer, steps, sweeps, ruler)
                if trial.progress > flow.LEAST_SAVING * best:
                    trials[offer.name], steps[offer.name] = trial, 1.0  # so it is tried again
        local = differential_evolution(training)
        trials.setdefault(local.name, Trial(local, local.build(steps.get(local.name, 1)), 0, 1))
        offers, moves, progress, costs = zip(*trials.values(), strict=True)
        shares = np.square(progress) + 1e-12
        shares = np.maximum(shares / shares.sum(), [offer.least_share for offer in offers])
        shares /= shares.sum()
        weights = shares / costs
        return Tuned(
            MoveMixture(moves, weights.tolist()),
            dict(zip(trials, shares.tolist(), strict=True)),
            steps,
            float(1 / weights.sum()),
        )

    def _offers(self, training: Training) -> Iterator[Offer]:
        offers = itertools.chain.from_iterable(learn(training) for learn in LEARNERS)
        return (offer for offer in offers if self._rig.can_run(offer.build(_FIRST_STEP)))

    def _try(self, offer: Offer, steps: dict[str, float], sweeps: int, ruler: "Ruler") -> Trial:
        """Also retunes the offer's entry of `steps`."""
        step = steps.get(offer.name, _FIRST_STEP)
        for _ in range(_MOST_RETRIES):
            address, trials = next(self._addresses), self._rig.ledger.trials
            if (key := (*address, offer.name, step, sweeps)) not in trials:
                trials[key] = self._run(offer.build(step), address, sweeps, ruler)
            self.walkers, acceptance, jump, evaluations = trials[key]
            self.evaluations += evaluations
            if not offer.has_step:
                break
            tried, step = step, min(step * _step_factor(acceptance), _LONGEST_STEP)
            steps[offer.name] = step = max(step, 1e-6)
            if _LEAST_ACCEPTANCE < acceptance < _MOST_ACCEPTANCE or step == tried:
                break
        # A proposal outside the bounds takes no evaluation, but is not quite free.
        cost = max(evaluations / (sweeps * len(self.walkers.positions)), 0.5)
        return Trial(offer, offer.build(step), jump / cost, cost)

    def _run(
        self, move: BaseMove, address: tuple[int, ...], sweeps: int, ruler: "Ruler"
    ) -> Outcome:
        rig, first = self._rig, self.walkers.positions
        state = rig.start(self.walkers, as_mixture(move), *address)
        history = rig.new_history(sweeps, len(first))

        def pause(_: int) -> None:
            self._on_pause(self.evaluations + int(state.checkpoint().tally.evaluations[0]))

        state.advance(sweeps, history, on_pause=pause)
        end = state.checkpoint()
        path = np.concatenate([first[None], rig.executor.to_host(history.positions)])
        acceptance = float(end.tally.acceptances[0] / end.tally.attempts[0])
        return Outcome(end.walkers, acceptance, ruler.progress(path), int(end.tally.evaluations[0]))


class Ruler:
    """Measures squared jumps, in units of that between two independent draws."""

    def __init__(self, positions: np.ndarray, bounds: Bounds) -> None:
        self._bounds = bounds
        points = to_free(bounds, positions[:: 1 + len(positions) // 4000])[0]
        self._whitening = inverse(spread_of(points)).T
        gaps = self._squares(points - np.roll(points, len(points) // 2 + 1, axis=0))
        self._longest = np.median(gaps)  # so that a rare leap into a tail counts as one draw
        self._unit = np.minimum(gaps, self._longest).mean()

    def progress(self, path: np.ndarray) -> float:
        jumps = self._squares(np.diff(to_free(self._bounds, path)[0], axis=0))
        progress = float(np.minimum(jumps, self._longest).mean() / self._unit)
        return progress if math.isfinite(progress) else 0.0

    def _squares(self, offsets: np.ndarray) -> np.ndarray:
        white = offsets @ self._whitening
        return np.vecdot(white, white)


def _step_factor(acceptance: float) -> float:
    """A random walk's acceptance is 2 Phi(-c step) (Roberts, Gelman and Gilks 1997)."""
    quantile = NormalDist().inv_cdf
    if acceptance < 0.02:
        return 0.25
    return quantile(_ACCEPTANCE / 2) / quantile(min(acceptance, 0.8) / 2)
