"""What follows a window that is not yet the answer: more of it, or new moves and a new window."""

import math
from collections.abc import Callable

import numpy as np

from ensemblemcmc.diagnostics.wording import name_members
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.fitting.arrivals import find_arrivals
from ensemblemcmc.fitting.learning.training import Sample, Training
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.review import Review
from ensemblemcmc.fitting.rig import RESCUE, WINDOW, Rig
from ensemblemcmc.fitting.search.seeding import Findings
from ensemblemcmc.fitting.tuning import Tuner
from ensemblemcmc.fitting.window import Plan, Window

_FIRST_SWEEPS, _GROWTH = 20, 1.6
_KEPT_SAMPLES = 3
_MOST_WINDOWS_APART = 4  # for which modes are explored without jumps between them
# New moves are expected to save this share of what separates the present ones from the best.
_EXPECTED_SAVING, _BEST_EFFICIENCY = 0.2, 0.85


class Adapter:
    """`on_pause` gets the number of evaluations so far, during trials."""

    def __init__(self, rig: Rig, problem: Problem, on_pause: Callable[[int], None]) -> None:
        self._rig, self._problem, self._on_pause = rig, problem, on_pause

    def first(self, findings: Findings, walkers: Walkers, spent: int) -> Window:
        may_jump = sum(peak.is_top for peak in findings.peaks) == 1
        return self._open(0, findings, [], walkers, spent, {}, _FIRST_SWEEPS, may_jump, False)

    def after(self, window: Window, review: Review) -> Window:
        draws, cost = window.length, window.evaluations / review.ess
        # Not by this call's limits, since another call may resume the run with others.
        left = self._problem.usual_budget - window.total_evaluations
        can_restart = not 0 < left <= 2 * _GROWTH * window.evaluations
        if not window.plan.may_report or review.stranded:
            return self.relearned(window, review)
        if can_restart and self._should_relearn(window, review, cost):
            return self.relearned(window, review)
        # Stop short of a distant goal, to see it more exactly from nearby.
        growth = min(0.85 / review.done, 4) if review.done < 0.6 else 1.02 / review.done
        if review.done >= 1:
            growth = 1.25  # only R-hat is wanting
        return window.replanned(
            draws=math.ceil(draws * max(growth, 1.03)), promise=window.plan.promise or cost
        )

    def _should_relearn(self, window: Window, review: Review, cost: float) -> bool:
        promise, needed = window.plan.promise or cost, self._problem.needed_ess
        if review.done < _EXPECTED_SAVING * (1 - 1 / (cost * _BEST_EFFICIENCY)):
            return True
        # Walkers have found a region that the moves serve badly. Now it can be learned.
        return window.evaluations > (2.5 if review.done < 0.8 else 6) * promise * needed

    def relearned(self, window: Window, review: Review) -> Window:
        plan, draws = window.plan, window.draws()
        walkers, findings = window.state.checkpoint().walkers, plan.findings
        if review.stranded:
            draws = History(*(np.delete(array, review.stranded, axis=1) for array in draws[:2]))
            _rescue(walkers, review.stranded, draws, self._rig.generator(RESCUE, plan.number))
            findings = findings.adding(
                f"{name_members(review.stranded)} became stranded in a region of negligible "
                "probability during warm-up, and had to be brought back."
            )
        # The sample of a window that had not settled is used once, for want of a better.
        samples = [*(plan.samples if plan.may_report else []), _sample(draws, review.time)]
        return self._open(
            plan.number + 1,
            findings,
            samples[-_KEPT_SAMPLES:],
            walkers,
            window.total_evaluations,
            plan.tuned.steps,
            math.ceil(window.state.sweep_count * (0.5 if plan.promise else _GROWTH)),
            may_jump=plan.may_jump or review.is_level or plan.number + 1 >= _MOST_WINDOWS_APART,
            may_report=review.is_settled and plan.may_jump,
        )

    def _open(
        self,
        number: int,
        findings: Findings,
        samples: list[Sample],
        walkers: Walkers,
        spent: int,
        steps: dict[str, float],
        sweeps: int,
        may_jump: bool,
        may_report: bool,
    ) -> Window:
        rig, problem = self._rig, self._problem
        sample = Sample(*map(np.concatenate, zip(*samples, strict=True))) if samples else None
        rig.expect(
            spent + int(problem.needed_ess) + 2 * sweeps * problem.walkers, walkers.positions
        )
        tuner = Tuner(rig, walkers, number, lambda used: self._on_pause(spent + used))
        training = Training(sample, findings.peaks, problem.bounds, may_jump)
        tuned = tuner.tune(training, steps, sweeps=min(3 + sweeps // 60, 40))
        # Thinning only bounds memory: so many draws, if they were independent, would be the answer.
        thin = math.ceil(sweeps * problem.walkers / (3 * max(problem.needed_ess, 2000)))
        spent += tuner.evaluations
        plan = Plan(
            number, findings, samples, tuned, spent, may_jump, may_report, thin, -(-sweeps // thin)
        )
        return Window(rig, plan, rig.start(tuner.walkers, tuned.mixture, WINDOW, number), None)


def _rescue(walkers: Walkers, rows: list[int], sound: History, rng: np.random.Generator) -> None:
    """Put walkers at draws of the second half of the window."""
    draws, others = sound.logdensities.shape
    picks = rng.integers(draws // 2, draws, len(rows)), rng.integers(others, size=len(rows))
    walkers.positions[rows], walkers.logdensities[rows] = sound[0][picks], sound[1][picks]


def _sample(draws: History, time: float) -> Sample:
    length, walkers, dim = draws.positions.shape
    most_rows = min(2000 + 3 * dim * dim, 40_000)
    stride = math.ceil(length / max(most_rows // walkers, 2))
    walker, arrival, stays = find_arrivals(draws.positions)
    counts = (arrival + stays) // stride - arrival // stride  # among every `stride`-th draw
    # The longest stays show where the moves fail, and are too few to survive thinning.
    is_long = stays > np.sort(stays)[-min(most_rows // 10, len(stays))]
    worth = np.where(is_long, stays / stride, counts) * min(stride / time, 1)
    kept = worth > 0
    rows = arrival[kept], walker[kept]
    return Sample(draws.positions[rows], draws.logdensities[rows], worth[kept], rows[1] % 3 == 0)
