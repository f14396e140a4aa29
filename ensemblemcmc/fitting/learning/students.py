"""Learning a mixture of t distributions, and the two moves that propose from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.moves.chart import Chart, as_chart, charted
from ensemblemcmc.ensemble.moves.crank_nicolson import CrankNicolsonMove
from ensemblemcmc.ensemble.moves.student_mixture import StudentMixtureMove
from ensemblemcmc.factors import spread_of
from ensemblemcmc.fitting.learning.charts import propose_charts
from ensemblemcmc.fitting.learning.mixtures import (
    FEW_DIMENSIONS,
    Mixture,
    enclosing,
    outpost,
    refine,
    splits,
    weak_spots,
)
from ensemblemcmc.fitting.learning.training import Offer, Sample, Training
from ensemblemcmc.fitting.search.atlas import TEMPERATURE
from ensemblemcmc.targets.bounds import from_free, limits

_MOST_COMPONENTS = 16
_LEAST_GAIN = 0.02  # in held-out log density, for twice as many components
_WEAK_EXCESS = 0.7  # of log importance weights over their median
_CLOSE_FIT = 0.25  # a scatter of log importance weights that leaves little to gain
# Insurance against what the draws missed: a wide copy of the fit, every peak, and its weak spots.
_WIDE_SHARE, _WIDE_SCALE, _WIDE_DOF = 0.05, 1.5, 2.5
_PEAK_SHARE, _PATCH_SHARE = 0.06, 0.06
_OUTPOST_SHARE, _MOST_OUTPOSTS = 0.015, 8
_STICKY_EXCESS = 1.2  # of one log importance weight over their median
_LEAST_RELIEF = 0.005  # the share of all stays that an outpost must save


class Fit(NamedTuple):
    """A mixture for the chart's points, less `origin` and in `unit`s."""

    chart: Chart
    origin: np.ndarray
    unit: np.ndarray
    points: np.ndarray
    log_jacobians: np.ndarray
    mixture: Mixture

    def restored(self, mixture: Mixture) -> Mixture:
        """In the chart's own coordinates."""
        return mixture._replace(
            means=self.origin + self.unit * mixture.means,
            choleskys=np.tril(self.unit[:, None] * mixture.choleskys),
        )


def learn_students(training: Training) -> Iterator[Offer]:
    settings = _settings(training)
    if training.may_jump:
        yield Offer("independence", lambda _: StudentMixtureMove(**settings), least_share=0.1)
    yield Offer("Crank-Nicolson", lambda step: CrankNicolsonMove(**settings, step=step), True)


def _settings(training: Training) -> dict[str, Any]:
    dim = len(training.bounds.lower)
    if training.sample is None:
        chart = as_chart(limits(training.bounds), None, dim)
        mixture, patches = _of_peaks(training, chart), []
    else:
        fit = _fitted(training, training.sample)
        chart, mixture = fit.chart, fit.restored(fit.mixture)
        patches = [(fit.restored(patch), share) for patch, share in _patches(fit, training.sample)]
    # Tails heavier than the best fit's cost a little speed; lighter ones trap walkers.
    dof = min(max(0.7 * mixture.dof, 1), 15 + 3 * dim)
    parts = [
        (mixture, 1.0, 1.0, dof),
        (mixture, _WIDE_SHARE, _WIDE_SCALE, min(dof, _WIDE_DOF)),
        *((patch, share, 1.0, patch.dof) for patch, share in patches),
    ]
    if len(training.peaks) > 1:
        peaks = _of_peaks(training, chart)
        parts.append((peaks, _PEAK_SHARE, 1.0, peaks.dof))
    return {
        "mean": np.concatenate([part.means for part, *_ in parts]),
        "cholesky": np.concatenate([scale * part.choleskys for part, _, scale, _ in parts]),
        "dof": np.concatenate([np.full(len(part.means), dof) for part, *_, dof in parts]),
        "weights": np.concatenate([share * part.weights for part, share, *_ in parts]),
        "bounds": limits(chart.bounds),
        "warp": chart.warp,
    }


def _of_peaks(training: Training, chart: Chart) -> Mixture:
    """The peaks of the search, carried to `chart` by its slope at each."""
    means, choleskys, log_masses, *_ = map(np.array, zip(*training.peaks, strict=True))
    dim, positions = means.shape[1], from_free(training.bounds, means)[0]
    free_slopes = charted(as_chart(limits(training.bounds), None, dim), positions)[1]
    means, slopes = charted(chart, positions)
    choleskys = np.exp(free_slopes - slopes)[..., None] * choleskys
    weights = np.exp((log_masses - log_masses.max()) / TEMPERATURE)
    return Mixture(weights / weights.sum(), means, choleskys, choleskys, 7.0 + dim)


def _fitted(training: Training, sample: Sample) -> Fit:
    """The chart and the number of components are those that best predict the held-out walkers."""
    # With several peaks, the draws may be far from Gaussian in any chart.
    charts = propose_charts(sample, training.bounds, with_free=len(training.peaks) > 1)
    starts = [fit for chart in charts for fit in _starts(training, sample, chart)]
    best = fit = max((_trained(fit, sample, 12) for fit in starts), key=lambda f: _score(f, sample))
    # A ring gains nothing until it is cut twice. In many dimensions no sample could show one.
    failures, patience = 0, 2 if len(fit.unit) <= FEW_DIMENSIONS else 1
    while failures < patience and 2 * len(fit.mixture.means) <= _MOST_COMPONENTS:
        if _scatter(best, sample) < _CLOSE_FIT:
            break
        fit = _doubled(fit, sample)
        gain = _score(fit, sample) - _score(best, sample)
        if gain > _LEAST_GAIN and len(fit.mixture.means) > len(best.mixture.means):
            best = fit
        else:
            failures += 1 if gain > -_LEAST_GAIN else 2
    return best._replace(mixture=refine(best.mixture, best.points, sample.worth, 4))


def _doubled(fit: Fit, sample: Sample) -> Fit:
    rivals, goal = [], _score(fit, sample) + 3 * _LEAST_GAIN
    for mixture in splits(fit.mixture, fit.points, sample.worth):
        rivals.append(_trained(fit._replace(mixture=mixture), sample, 30))
        if _score(rivals[-1], sample) > goal:
            break
    return max(rivals, key=lambda rival: _score(rival, sample))


def _patches(fit: Fit, sample: Sample) -> Iterator[tuple[Mixture, float]]:
    """The likelihood cares little for rare places where the fit is far too low; walkers stick."""
    points, mixture, heights = fit.points, fit.mixture, sample.logdensities + fit.log_jacobians
    log_weights = heights - mixture.log_density(points)
    shape = spread_of(points)
    for rows in weak_spots(heights, log_weights, max(20 + 3 * len(shape), len(points) // 50)):
        if log_weights[rows].mean() > np.median(log_weights) + _WEAK_EXCESS:
            yield enclosing(points[rows], np.minimum(sample.worth[rows], 1), shape), _PATCH_SHARE
    excess = np.minimum(log_weights - np.median(log_weights), 100)
    for patch in _outposts(mixture, points, sample.worth, excess):
        yield patch, _OUTPOST_SHARE


def _outposts(
    mixture: Mixture, points: np.ndarray, worth: np.ndarray, excess: np.ndarray
) -> Iterator[Mixture]:
    """Cover the worst points singly. A walker's stay at one goes as its importance weight."""
    log_proposal = mixture.log_density(points)
    stays, untried = worth * np.exp(excess), excess.copy()
    for _ in range(_MOST_OUTPOSTS):
        if untried[worst := int(untried.argmax())] < _STICKY_EXCESS:
            break
        patch = outpost(mixture, points, worst)
        rises = np.logaddexp(0, np.log(_OUTPOST_SHARE) + patch.log_density(points) - log_proposal)
        untried -= rises
        untried[worst] = 0
        if stays @ -np.expm1(-rises) > _LEAST_RELIEF * stays.sum():
            yield patch
            stays, log_proposal = stays * np.exp(-rises), log_proposal + rises


def _starts(training: Training, sample: Sample, chart: Chart) -> Iterator[Fit]:
    """Beginning from the shapes of the peaks, and from no correlation at all."""
    points, log_slopes = charted(chart, sample.positions)
    origin, unit = np.median(points, axis=0), points.std(axis=0)
    peaks, identity = _of_peaks(training, chart), np.eye(len(unit))[None]
    roots = peaks.choleskys / unit[:, None]
    shaped = Mixture(peaks.weights, (peaks.means - origin) / unit, roots, roots, 11.0)
    round_ = Mixture(np.ones(1), np.zeros((1, len(unit))), identity, identity, 11.0)
    points, log_jacobians = (points - origin) / unit, log_slopes.sum(axis=1) + np.log(unit).sum()
    for mixture in round_, shaped:
        yield Fit(chart, origin, unit, points, log_jacobians, mixture)


def _trained(fit: Fit, sample: Sample, steps: int) -> Fit:
    kept = ~sample.is_held_out
    return fit._replace(mixture=refine(fit.mixture, fit.points[kept], sample.worth[kept], steps))


def _held_out_log_weights(fit: Fit, sample: Sample) -> np.ndarray:
    held = sample.is_held_out
    log_proposal = fit.mixture.log_density(fit.points[held]) - fit.log_jacobians[held]
    return sample.logdensities[held] - sample.logdensities.max() - log_proposal


def _score(fit: Fit, sample: Sample) -> float:
    """Minus the Kullback-Leibler divergence from the target, plus a constant."""
    mean = np.average(_held_out_log_weights(fit, sample), weights=sample.worth[sample.is_held_out])
    return -mean if np.isfinite(mean) else -np.inf


def _scatter(fit: Fit, sample: Sample) -> float:
    return float(_held_out_log_weights(fit, sample).std())
