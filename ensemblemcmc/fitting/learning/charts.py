"""Choosing, for each parameter, the coordinate in which the draws are most nearly Gaussian.

A logarithm straightens a scale but bends a linear ridge, so choices are judged jointly.
"""

import functools
import itertools
from statistics import NormalDist

import numpy as np

from ensemblemcmc.ensemble.moves.chart import NO_WARP, Chart, as_chart, charted, unbend
from ensemblemcmc.fitting.learning.training import Sample
from ensemblemcmc.targets.bounds import Bounds, limits

_SCORES = np.linspace(-2.5, 2.5, 21)
_SKEWS = np.linspace(-1.2, 1.2, 25)
_POWERS = 2 ** np.linspace(-1.5, 0.75, 10)
_MOST_ENTRIES = 250_000  # of the positions; each parameter's choice is clear from far fewer


def propose_charts(sample: Sample, bounds: Bounds, with_free: bool) -> list[Chart]:
    """The best chart without warps, the best with them and, if asked for, the free coordinates."""
    sample = Sample._make(array[:: 1 + sample.positions.size // _MOST_ENTRIES] for array in sample)
    dim, size = len(bounds.lower), sample.worth.sum()
    weights = sample.worth / size
    plain = [as_chart(None, None, dim), as_chart(limits(bounds), None, dim)]
    warps = [_fit_warps(charted(chart, sample.positions)[0], weights) for chart in plain]
    options = plain + [Chart(chart.bounds, warp) for chart, warp in zip(plain, warps, strict=True)]
    costs, correlations = _moments(options, sample.positions, weights)
    costs[2:] += 0.005 + 3 / size  # what a warp gains on Gaussian draws by chance
    unwarped = min((_descend(costs[:2], correlations, np.full(dim, k)) for k in (1, 0)), key=_first)
    warped = _descend(costs, correlations, unwarped[1].copy())
    choices = [unwarped[1], warped[1]] if warped[1].max() > 1 else [unwarped[1]]
    if with_free and (unwarped[1] == 0)[np.isfinite(limits(bounds)).any(axis=1)].any():
        choices.append(np.ones(dim, int))
    return [_assembled(options, choice) for choice in choices]


def _first(pair: tuple[float, np.ndarray]) -> float:
    return pair[0]


def _moments(
    options: list[Chart], positions: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each coordinate's negative Gaussian log likelihood alone, and all their correlations."""
    points, log_slopes = map(np.hstack, zip(*(charted(c, positions) for c in options), strict=True))
    points -= weights @ points
    spreads = np.sqrt(weights @ points**2)
    points *= np.sqrt(weights)[:, None] / spreads
    costs = np.nan_to_num(np.log(spreads) + weights @ log_slopes, nan=np.inf, neginf=np.inf)
    correlations = np.nan_to_num(points.T @ points) + 1e-13 * np.eye(len(spreads))
    return costs.reshape(len(options), -1), correlations


def _descend(
    costs: np.ndarray, correlations: np.ndarray, choice: np.ndarray
) -> tuple[float, np.ndarray]:
    """Change one parameter's option at a time while that helps. Returns the cost and the choice."""
    options, dim = costs.shape
    columns = choice * dim + np.arange(dim)
    precision = np.linalg.inv(correlations[np.ix_(columns, columns)])
    for i in [*range(dim)] * 2:
        rivals = np.arange(options) * dim + i
        overlaps = correlations[np.ix_(rivals, columns)]
        slopes = overlaps @ precision
        unexplained = np.maximum(1 - np.vecdot(slopes, overlaps), 0)
        totals = costs[:, i] + np.log(unexplained + slopes[:, i] ** 2 / precision[i, i]) / 2
        if totals[best := totals.argmin()] < totals[choice[i]] - 1e-6:
            choice[i], columns[i] = best, rivals[best]
            precision = np.linalg.inv(correlations[np.ix_(columns, columns)])
    return costs.ravel()[columns].sum() - np.linalg.slogdet(precision)[1] / 2, choice


def _assembled(options: list[Chart], choice: np.ndarray) -> Chart:
    pairs = [limits(options[k].bounds)[i] for i, k in enumerate(choice)]
    return as_chart(pairs, [options[k].warp[i] for i, k in enumerate(choice)], len(choice))


def _fit_warps(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column, the warp of a grid that best takes its quantiles to a Gaussian's."""
    shapes, curves, trust = _warp_grid()
    levels = list(map(NormalDist().cdf, _SCORES))
    quantiles = np.quantile(points, levels, axis=0, weights=weights, method="inverted_cdf")
    middle, span = quantiles[len(levels) // 2], quantiles[-1] - quantiles[0]
    quantiles = (quantiles - middle) / span
    # A weighted straight line through each curve and each column.
    curve_means, means = np.vecdot(trust, curves)[:, None], trust @ quantiles
    centred = curves - curve_means
    variances = np.vecdot(trust, centred**2)[:, None]
    scales = (trust * centred) @ quantiles / variances
    misfits = (trust @ quantiles**2 - means**2) / (scales**2 * variances)
    best = np.nan_to_num(misfits, nan=np.inf).argmin(axis=0), np.arange(points.shape[1])
    centres = middle + span * (means - scales * curve_means)[best]
    warps = np.column_stack([centres, span * scales[best], shapes[best[0]]])
    return np.where((np.isfinite(warps).all(axis=1) & (warps[:, 1] > 0))[:, None], warps, NO_WARP)


@functools.cache
def _warp_grid() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (skew, power), its quantiles, and weights that measure a misfit in normal scores."""
    shapes = np.array(list(itertools.product(_SKEWS, _POWERS)))
    curves = np.array([[unbend(score, *shape) for score in _SCORES] for shape in shapes.tolist()])
    trust = np.exp(-(_SCORES**2) / 4) / np.gradient(curves, axis=1) ** 2
    return shapes, curves, trust / trust.sum(axis=1, keepdims=True)
