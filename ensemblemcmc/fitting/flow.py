"""A normalizing flow as the proposal, for shapes that a mixture of t distributions cannot follow.

`flows` is imported only when a fit turns to it, which most never do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.stages import Stages
from ensemblemcmc.ensemble.workspace import Workspace
from ensemblemcmc.fitting.learning.training import Offer, Training
from ensemblemcmc.targets.bounds import limits, to_free

if TYPE_CHECKING:
    from ensemblemcmc.flows import Flow, FlowMove

NAME = "flow"
#: Simpler moves that make less progress than this leave room for a flow. An independent draw is 1.
POOR_PROGRESS = 0.3
#: A flow is kept if its trial makes this many times the progress of the best of them.
LEAST_SAVING = 1.3

_MOST_DIMENSIONS = 20
_FEWEST_POINTS, _POINTS_PER_DIMENSION = 400, 50  # distinct ones
_FEWEST_STEPS, _MOST_STEPS = 1200, 3000
_DEEPEST = 4.0  # in log density, from the median
_RATE, _SHRINKAGE, _HOLDOUT = 1e-2, 0.1, 0.15


@dataclass(frozen=True, eq=False, repr=False)
class RecordedFlowMove(BaseMove):
    """A `FlowMove` whose settings are plain values, so that a checkpoint can keep it."""

    flow: dict[str, Any]
    bounds: np.ndarray

    @cached_property
    def _move(self) -> "FlowMove":
        from ensemblemcmc.flows import Flow, FlowMove, FlowProposal

        return FlowMove(FlowProposal(Flow.from_record(self.flow), bounds=self.bounds))

    def minimum_walkers(self, dim: int) -> int:
        return self._move.minimum_walkers(dim)

    def stages(self, work: Workspace) -> Stages:
        return self._move.stages(work)

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        return self._move.proposal.log_density(positions)


def learn_flow(training: Training, rng: np.random.Generator) -> Iterator[Offer]:
    """No offer if the warm-up's draws are too few to teach a flow. It calls the target nowhere.

    The fit matches the target's log density as well as the draws, so every distinct point teaches
    it something, however slowly the walkers were moving.
    """
    sample, dim = training.sample, len(training.bounds.lower)
    if sample is None or not training.may_jump or dim > _MOST_DIMENSIONS:
        return
    if len(sample.positions) < max(_FEWEST_POINTS, _POINTS_PER_DIMENSION * dim):
        return
    order = np.argsort(sample.is_held_out, kind="stable")
    points, log_jacobians = to_free(training.bounds, sample.positions[order])
    heights = sample.logdensities[order] + log_jacobians
    # Roots keep the fit from the few points where walkers stuck, and make it heed the tails.
    depths = np.clip(np.median(heights) - heights, -_DEEPEST, _DEEPEST)
    if flow := _best_flow(points, np.sqrt(sample.worth[order] * np.exp(depths)), heights, rng):
        move = RecordedFlowMove(flow.to_record(), limits(training.bounds))
        yield Offer(NAME, lambda _: move)


def _best_flow(
    points: np.ndarray, weights: np.ndarray, heights: np.ndarray, rng: np.random.Generator
) -> "Flow | None":
    """Affine flows learn a ridge from few points and extend it, but only splines open a ring."""
    from ensemblemcmc.flows import fit_draws, realnvp, spline_flow
    from ensemblemcmc.flows.likelihood import Sample, misfit
    from ensemblemcmc.flows.standardization import FlatDrawsError, frame_of, untilted

    try:
        location, scale = frame_of(points, weights)
    except FlatDrawsError:
        return None
    sample, (count, dim) = Sample(points, weights, heights), points.shape
    starts = (
        make(dim, layers, autoregressive=True, location=location, scale=untilted(scale))
        for make, layers in ((realnvp, 1), (realnvp, 2), (spline_flow, 2))
    )
    steps = min(_FEWEST_STEPS + count // 2, _MOST_STEPS)
    fit = partial(
        fit_draws,
        steps=steps,
        rate=_RATE,
        standardize=False,
        holdout=_HOLDOUT,
        shrinkage=_SHRINKAGE,
        rng=rng,
    )
    judging = sample.rows(slice(-int(_HOLDOUT * count), None))
    flows = (fit(start, *sample).flow for start in starts)
    return min(flows, key=lambda flow: misfit(flow, judging))
