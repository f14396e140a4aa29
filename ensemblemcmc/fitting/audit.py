"""Looking for probability that the draws have missed, which no statistic of the draws can show.

An independence move mixes so fast where its proposal fits that a run looks converged before any
walker has crept into where it does not, such as the neck of a funnel. So importance samplers are
aimed at the draws where the target most exceeds the proposal, and follow that excess outwards, as
in Rubinstein's cross-entropy method. The mass that they find is compared with the draws there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.scales import DEEP_FUNNEL, height_spread
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.factors import inverse, spread_of
from ensemblemcmc.fitting.arrivals import find_arrivals
from ensemblemcmc.fitting.learning.mixtures import Mixture, enclosing, weak_spots
from ensemblemcmc.fitting.search.atlas import Peak
from ensemblemcmc.fitting.search.tasks import Task, together
from ensemblemcmc.targets.bounds import Bounds, from_free, to_free

# Over the root of the effective sample size: a third of the Monte Carlo error of a mean, if the
# missed mass lies two or three standard deviations out.
_TOLERANCE = 0.12
_MOST_MISSED = 0.0012  # however short the run: more would shift the 1% quantiles
_HARMLESS_EXCESS = 1.2  # of a log importance weight over their median
_TOP_SHARES = np.array([0, 0.001, 0.003, 0.01])  # of the draws, by importance weight
_SLACK = 2.0  # for the noise in those shares and in the estimates
_ROUNDS = 6
_WIDENING = 1.15
_SHARP_RISE = 1.0  # in log density
_MOST_SPIKES, _SPIKE_RADIUS = 3, 2.0
_THOROUGHNESS = 3  # times as many points and rounds, for such a target


class Gap(NamedTuple):
    mass: float
    peaks: list[Peak]  # that cover it; their log masses are relative to the whole


class Audit:
    def __init__(self, draws: History, mixture: MoveMixture, bounds: Bounds, ess: float) -> None:
        moves: list[Any] = [mixture.moves[i] for i in np.argsort(mixture.weights)[::-1]]
        self._move = next(move for move in moves if hasattr(move, "log_density"))
        self._bounds, self._tolerance = bounds, min(_TOLERANCE / ess**0.5, _MOST_MISSED)
        arrivals = find_arrivals(draws.positions)
        positions, logdensities = (array[arrivals.draw, arrivals.walker] for array in draws[:2])
        weighed = logdensities - self._move.log_density(positions)
        log_weights = np.repeat(weighed, arrivals.stays)
        self._log_evidence = -_log_mean_exp(-log_weights)
        self._levels, self._usual = (
            np.quantile(log_weights, 1 - _TOP_SHARES),
            np.median(log_weights),
        )
        self._log_weights, distinct = np.unique(weighed, return_index=True)
        self._points, log_jacobians = to_free(bounds, positions[distinct])
        self._heights = logdensities[distinct] + log_jacobians
        self._shape = spread_of(self._points)
        #: As a funnel does, where an audit of the usual size can overlook the neck.
        self.spans_many_scales = height_spread(self._heights, len(self._shape)) > DEEP_FUNNEL

    def gaps(self, rng: np.random.Generator) -> Task[list[Gap]]:
        """The regions that hold clearly more probability than draws."""
        size = 20 + 3 * len(self._shape)
        spots = [
            rows
            for rows in weak_spots(self._heights, self._log_weights, size)
            if self._log_weights[rows].max() > self._usual + _HARMLESS_EXCESS
        ]
        highest = np.argsort(self._heights, kind="stable")[-size:]
        if self.spans_many_scales:  # the highest draws are at the mouth of any neck
            spots.append(highest)
        else:
            spots += self._spikes(highest)
        found = yield from together(self._follow(self._points[rows], rng) for rows in spots)
        return [gap for gap in found if gap.mass > self._tolerance]

    def _spikes(self, highest: np.ndarray) -> list[np.ndarray]:
        """The rows around each draw that stands far higher than a Gaussian's top, as by a pole."""
        floor = np.median(self._heights) + len(self._shape) / 2 + _SHARP_RISE
        white, spikes = self._points @ inverse(self._shape).T, list[np.ndarray]()
        tips = highest[self._heights[highest] > floor]
        while len(tips) and len(spikes) < _MOST_SPIKES:
            distances = np.linalg.norm(white - white[tips[-1]], axis=1)
            around = tips[distances[tips] < _SPIKE_RADIUS * len(self._shape) ** 0.5]
            spikes.append(around)
            tips = np.setdiff1d(tips, around, assume_unique=True)
        return [rows for rows in spikes if len(rows) > len(self._shape) + 1]

    def _follow(self, elite: np.ndarray, rng: np.random.Generator) -> Task[Gap]:
        dim = elite.shape[1]
        effort = _THOROUGHNESS if self.spans_many_scales else 1
        count, worth = effort * (60 + 12 * dim), np.ones(len(elite))
        samplers: list[Mixture] = []
        points, heights, log_weights = np.empty((0, dim)), np.empty(0), np.empty(0)
        for round_ in range(effort * _ROUNDS):
            sampler = enclosing(elite, worth, self._shape)
            samplers.append(sampler._replace(choleskys=_WIDENING * sampler.choleskys))
            new = samplers[-1].draw(count, rng)
            values = yield new
            points, heights = np.concatenate([points, new]), np.concatenate([heights, values])
            log_weights = np.concatenate([log_weights, self._log_weights_at(new, values)])
            # All rounds together are one sample from the mixture of their samplers.
            pooled = _log_mean_exp(np.array([each.log_density(points) for each in samplers]))
            masses = np.exp(heights - pooled - self._log_evidence) / len(points)
            beyond = (log_weights > self._levels[:, None]) @ masses
            rows = (log_weights >= np.sort(log_weights)[-count // 4]) & (masses > 0)
            if rows.sum() < 5 + dim or (round_ >= 2 * effort and beyond[1] < self._tolerance / 10):
                break
            elite, worth = points[rows], np.sqrt(masses[rows])  # so that no few points rule the fit
            worth *= worth.sum() / (worth @ worth)
        missed = min(max(*(beyond - _SLACK * _TOP_SHARES), 1e-300), 1.0)
        covers = samplers[:: -2 * effort]
        return Gap(
            missed, [Peak(c.means[0], c.choleskys[0], math.log(missed), False) for c in covers]
        )

    def _log_weights_at(self, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
        positions, log_jacobians = from_free(self._bounds, points)
        log_weights = heights - log_jacobians - self._move.log_density(positions)
        return np.where(np.isfinite(log_weights), log_weights, -np.inf)


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    return np.logaddexp.reduce(values) - np.log(len(values))
