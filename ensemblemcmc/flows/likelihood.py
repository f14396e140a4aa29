"""Fitting a flow to draws, by weighted maximum likelihood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.flows.adam import Adam, settling
from ensemblemcmc.flows.architecture import INNER
from ensemblemcmc.flows.flow import Fit, Flow, require_flow
from ensemblemcmc.flows.objectives import LARGEST_ERROR, likelihood_loss
from ensemblemcmc.flows.standardization import as_finite, as_points, frame_of
from ensemblemcmc.rng.keys import Seed, substream

# The likelihood alone carries the sampling noise of the draws into the fit. The scatter of
# log p - log q has none at the optimum, but cannot see mass that q puts away from the draws.
_MATCHING = 4.0
_STEPS_PER_LOOK, _PATIENCE = 25, 8


class Sample(NamedTuple):
    """Rows of points with positive weights and, if known, the target's log densities."""

    points: np.ndarray
    weights: np.ndarray
    logdensities: np.ndarray | None

    def rows(self, rows: np.ndarray | slice) -> "Sample":
        logdensities = None if self.logdensities is None else self.logdensities[rows]
        return Sample(self.points[rows], self.weights[rows], logdensities)


class Descent:
    """Adam on the likelihood of batches, which are drawn in proportion to the weights."""

    def __init__(self, flow: Flow, rate: float, batch_size: int, shrinkage: float = 0.0) -> None:
        self.batch_size = whole_number("batch_size", batch_size, minimum=1)
        self.adam = Adam(flow.parameters, rate, shrinkage * (flow.architecture.roles() != INNER))
        self._workspace = flow.workspace(self.adam.parameters)
        self._densities = np.zeros(self.batch_size)
        self._level: float | None = None  # the typical log p - log q

    def run(self, sample: Sample, paces: ArrayLike, generator: np.random.Generator) -> np.ndarray:
        """A step at each pace. Returns the batches' mean negative log densities."""
        paces, totals = np.asarray(paces), np.cumsum(sample.weights)
        losses, densities = np.empty(len(paces)), self._densities
        strata = np.arange(self.batch_size)
        for step, pace in enumerate(paces.tolist()):
            places = (strata + generator.random(self.batch_size)) * (totals[-1] / self.batch_size)
            rows = totals[:-1].searchsorted(places)
            points = sample.points.take(rows, axis=0)
            if sample.logdensities is None:
                self._differentiate(points, densities, 0.0)
            else:
                self._match(points, sample.logdensities[rows])
            self.adam.step(self._workspace.gradient, pace)
            losses[step] = -densities.sum() / self.batch_size
        return losses

    def _match(self, points: np.ndarray, logdensities: np.ndarray) -> None:
        if self._level is None or not np.isfinite(self._level):
            self._differentiate(points, logdensities, 0.0)
            self._level = float(np.median(logdensities - self._densities))
        levels = logdensities - self._level
        self._differentiate(points, levels, _MATCHING)
        errors = (levels - self._densities).clip(-LARGEST_ERROR, LARGEST_ERROR)
        self._level += errors.sum() / self.batch_size

    def _differentiate(self, points: np.ndarray, levels: np.ndarray, matching: float) -> None:
        self._workspace.gradient.fill(0.0)
        likelihood_loss(self._workspace.tile, points, levels, matching, self._densities)


def fit_draws(
    flow: Flow,
    draws: ArrayLike,
    weights: ArrayLike | None = None,
    logdensities: ArrayLike | None = None,
    *,
    steps: int = 1000,
    batch_size: int = 64,
    rate: float = 5e-3,
    standardize: bool = True,
    holdout: float = 0.1,
    shrinkage: float = 0.0,
    rng: Seed = None,
) -> Fit:
    """Fit `flow` to `draws` of shape (..., dim), such as a result's positions.

    Args:
        weights: one for each draw, such as importance weights.
        logdensities: the target's at the draws, up to a constant. They make the fit much closer.
        standardize: whether to take the location and scale from the draws first.
        holdout: the share of the draws, from the end, that judges the fit instead of training it.
            The best flow on them is returned, and training ends once it stops improving.
        shrinkage: holds at zero the weights that only noise moves. About 0.1 suits few draws.
    """
    require_flow(flow)
    sample, steps = as_sample(flow.dim, draws, weights, logdensities), whole_number("steps", steps)
    finite_number("holdout", holdout, at_least=0, below=1)
    finite_number("shrinkage", shrinkage, at_least=0)
    if standardize:
        location, scale = frame_of(sample.points, sample.weights)
        flow = flow.replace(location=location, scale=scale)
    cut = len(sample.points) - int(holdout * len(sample.points))
    training, judging = sample.rows(slice(cut)), sample.rows(slice(cut, None))
    descent, generator = Descent(flow, rate, batch_size, shrinkage), substream(rng)
    best, least, looks, losses = flow, misfit(flow, judging), 0, [np.empty(0)]
    for start in range(0, steps, _STEPS_PER_LOOK):
        paces = settling(np.arange(start, min(start + _STEPS_PER_LOOK, steps)), steps)
        losses.append(descent.run(training, paces, generator))
        latest = flow.replace(parameters=descent.adam.average)
        if (loss := misfit(latest, judging)) <= least:
            best, least, looks = latest, loss, 0
        elif (looks := looks + 1) >= max(_PATIENCE, steps // _STEPS_PER_LOOK // 4):
            break
    return Fit(best, np.concatenate(losses), 0)


def as_sample(
    dim: int, draws: ArrayLike, weights: ArrayLike | None, logdensities: ArrayLike | None
) -> Sample:
    points = as_points("draws", draws, dim)
    shape = points.shape[:-1]
    shares = np.ones(shape) if weights is None else as_finite("weights", weights)
    values = None if logdensities is None else np.array(logdensities, np.float64)
    for name, array in ("weights", shares), ("logdensities", values):
        if array is not None and array.shape != shape:
            raise ValueError(
                f"{name} must have shape {shape}, one for each draw, not {array.shape}"
            )
    if (shares < 0).any() or not shares.any():
        raise ValueError(
            "there must be draws, with weights that are not negative and not all zero. From log "
            "weights, pass np.exp(log_weights - log_weights.max())"
        )
    shares /= shares.max()
    counts = shares > 0
    known = (
        None if values is None else as_finite("logdensities", np.where(counts, values, 0))[counts]
    )
    return Sample(points[counts], shares[counts], known)


def misfit(flow: Flow, sample: Sample) -> float:
    """What `Descent` minimises. With no draws to judge by, all flows tie."""
    if not len(sample.points):
        return 0.0
    losses = -flow.log_density(sample.points)
    if not np.isfinite(losses).all():
        return np.inf
    if sample.logdensities is not None:
        errors = sample.logdensities + losses
        errors = abs(
            errors - np.quantile(errors, 0.5, weights=sample.weights, method="inverted_cdf")
        )
        capped = np.minimum(errors, LARGEST_ERROR)
        losses += _MATCHING * capped * (errors - capped / 2)
    return float(np.average(losses, weights=sample.weights))
