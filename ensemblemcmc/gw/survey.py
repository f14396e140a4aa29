"""Find the posterior's ridge over the whole prior, and tabulate it as a `Chart`.

At each point of a grid in delta and spin2, Gauss-Newton finds the best chirp mass and spin1. It
works on the unwrapped phase, which has no ripples to be caught on. The grid then closes in on the
region whose likelihood matters.
"""

from collections.abc import Callable
from itertools import count
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.sums import sum_of_squares
from ensemblemcmc.gw.chart import CHIRP_MASS, DELTA, SPIN1, SPIN2, Chart, padded
from ensemblemcmc.gw.errors import UnresolvedError
from ensemblemcmc.gw.likelihood import Expansion, Nodes, expand
from ensemblemcmc.gw.parameters import to_sources
from ensemblemcmc.gw.problem import Problem

_FREE, _STIFF = [DELTA, SPIN2], [CHIRP_MASS, SPIN1]
_COARSE_GRID, _FINE_GRID = 14, 32
_UNWRAPPED_STEPS, _WRAPPED_STEPS = 5, 2
_MOST_ZOOMS = 12
_DEPTH = 20.0  # how far below its best the log likelihood is still tabulated
_FRINGE_DEPTH = 11.0  # a fringe with less log mass than this, below the largest, ends the search
_MOST_FRINGES = 200
_BLUR = 0.6  # in cells


class _Grid(NamedTuple):
    """The arrays start with the axes (deltas, spins)."""

    box: np.ndarray
    sources: np.ndarray
    surfaces: np.ndarray  # last axis: as in `Chart.surfaces`
    best: float  # the highest log likelihood at a point
    heights: np.ndarray  # the highest within each point's cell, by the quadratic expansion
    log_masses: np.ndarray  # of each cell, up to a constant

    @property
    def log_mass(self) -> float:
        return float(np.logaddexp.reduce(self.log_masses, axis=None))


def survey(nodes: Nodes, problem: Problem, pause: Callable[[], None]) -> Chart:
    """`pause` is called at each further fringe, and may raise."""
    prior, truth = np.sort(to_sources(problem.prior), axis=0), to_sources(problem.truth)
    if sum_of_squares(nodes.signal) < 1:  # an SNR at which there is no ridge
        return plain_chart(prior)
    central = _zoom(nodes, prior, truth, 0, 0.0)
    assert central is not None
    grids = {0: central}
    for direction in 1, -1:
        for turns in count(direction, direction):
            grid = _zoom(nodes, prior, truth, turns, max(0.0, *(g.best for g in grids.values())))
            if not grid or grid.log_mass < max(g.log_mass for g in grids.values()) - _FRINGE_DEPTH:
                break
            pause()
            grids[turns] = grid
            if len(grids) > _MOST_FRINGES:
                raise UnresolvedError(
                    f"the posterior has over {_MOST_FRINGES} fringes, because the phase is fixed "
                    "where the detector is deaf. Move f_ref to a frequency at which it is sensitive"
                )
    return _as_chart(prior, dict(sorted(grids.items())))


def plain_chart(prior: np.ndarray) -> Chart:
    """One that follows no ridge, and spreads its draws over the whole of a `Chart.prior`."""
    centre, log_scale = prior.mean(axis=0), np.log((prior[1] - prior[0]) / 3)
    surface = centre[SPIN1], log_scale[SPIN1], centre[CHIRP_MASS], 0.0, log_scale[CHIRP_MASS]
    constant = np.ones(4)  # the smallest table that can be interpolated
    return Chart(
        prior,
        np.array([prior]),
        np.array([[centre[DELTA], log_scale[DELTA]]]),
        np.multiply.outer([[centre[SPIN2], log_scale[SPIN2]]], constant),
        np.multiply.outer([surface], np.outer(constant, constant)),
        turns=np.zeros(1),
        log_shares=np.zeros(1),
        thresholds=np.empty(0),
    )


def _zoom(
    nodes: Nodes, prior: np.ndarray, truth: np.ndarray, turns: int, best: float
) -> _Grid | None:
    """A fine grid over the part of this fringe that nears the `best` log likelihood, if any."""
    box, size = prior, _COARSE_GRID
    for remaining in reversed(range(_MOST_ZOOMS)):
        grid = _solve(nodes, prior, box, size, truth, turns)
        best = max(best, grid.best)
        kept = grid.sources[grid.heights > best - _DEPTH]
        if turns == 0:
            kept = np.vstack([kept, truth])
        elif not len(kept):
            return None
        span, reached = box[1] - box[0], np.array([kept.min(axis=0), kept.max(axis=0)])
        at_edge = np.abs(reached - box) < span / size / 2
        wanted = np.clip(
            reached + [[-1], [1]] * span * np.where(at_edge, 0.5, 1 / (size - 1)), *prior
        )
        is_cramped = (at_edge & (box != prior))[:, _FREE].any()
        is_settled = not is_cramped and ((wanted[1] - wanted[0]) > 0.7 * span)[_FREE].all()
        if is_settled and size == _FINE_GRID:
            break
        box = prior.copy()
        box[:, _FREE] = wanted[:, _FREE]
        if is_settled or remaining < _MOST_ZOOMS / 2:
            size = _FINE_GRID
    return grid


def _solve(
    nodes: Nodes, prior: np.ndarray, box: np.ndarray, size: int, start: np.ndarray, turns: int
) -> _Grid:
    deltas, spins = np.linspace(box[0, _FREE], box[1, _FREE], size).T
    sources = np.tile(start, (size * size, 1))
    sources[:, DELTA], sources[:, SPIN2] = np.repeat(deltas, size), np.tile(spins, size)
    for step in range(_UNWRAPPED_STEPS + _WRAPPED_STEPS):
        expansion = expand(sources, nodes, turns if step < _UNWRAPPED_STEPS else None)
        if step < _UNWRAPPED_STEPS:
            unwrapped = expansion
        centre, _, intercept, slope, _ = surfaces = _newton(sources, expansion, prior)
        sources[:, SPIN1] = np.clip(centre, *prior[:, SPIN1])
        sources[:, CHIRP_MASS] = np.clip(
            intercept + slope * sources[:, SPIN1], *prior[:, CHIRP_MASS]
        )
    cell = (box[1] - box[0]) / (size - 1)
    # The unwrapped expansion reaches a ridge that passes between the points, and the wrapped one
    # forgives a phase that drifts where the signal is faint. But it cannot tell fringes apart.
    is_other_fringe = unwrapped.values < -sum_of_squares(nodes.signal)
    expansion.values[is_other_fringe] = -np.inf
    heights, log_masses = np.maximum(_blur(unwrapped, prior, cell), _blur(expansion, prior, cell))
    log_masses += np.log(np.maximum(sources[:, DELTA], cell[DELTA] / 4))  # uniform in eta
    shape = size, size
    return _Grid(
        box,
        sources.reshape(*shape, -1),
        surfaces.T.reshape(*shape, -1),
        expansion.values.max(),
        heights.reshape(shape),
        log_masses.reshape(shape),
    )


def _newton(sources: np.ndarray, expansion: Expansion, prior: np.ndarray) -> np.ndarray:
    """The Gaussian in spin1, and in the chirp mass given that, as the rows of `Chart.surfaces`."""
    _, gradients, fishers = expansion
    floors = 12 / (prior[1] - prior[0]) ** 2  # no wider than the prior
    mass_precision = fishers[:, CHIRP_MASS, CHIRP_MASS] + floors[CHIRP_MASS]
    slope = -fishers[:, CHIRP_MASS, SPIN1] / mass_precision
    spin_precision = (
        fishers[:, SPIN1, SPIN1] + slope * fishers[:, CHIRP_MASS, SPIN1] + floors[SPIN1]
    )
    pull = gradients[:, SPIN1] + slope * gradients[:, CHIRP_MASS]
    mass = sources[:, CHIRP_MASS] + gradients[:, CHIRP_MASS] / mass_precision
    return np.array(
        [
            sources[:, SPIN1] + pull / spin_precision,
            -np.log(spin_precision) / 2,
            mass - slope * sources[:, SPIN1],
            slope,
            -np.log(mass_precision) / 2,
        ]
    )


def _blur(expansion: Expansion, prior: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The peak and the log integral of each expansion, under a Gaussian the size of a cell."""
    values, gradients, fishers = expansion
    # A gradient that is left in a stiff parameter presses on the prior's edge, within 1 / gradient.
    window = gradients**2 + 12 / (prior[1] - prior[0]) ** 2
    window[:, _FREE] = (_BLUR * cell[_FREE]) ** -2.0
    precisions = fishers + window[:, :, None] * np.eye(4)
    units = np.sqrt(precisions.diagonal(0, 1, 2))
    correlations, pulls = precisions / units[:, :, None] / units[:, None, :], gradients / units
    correlations += 1e-14 * np.eye(4)
    peaks = (
        values + (pulls * np.linalg.solve(correlations, pulls[..., None])[..., 0]).sum(axis=1) / 2
    )
    log_volumes = -np.linalg.slogdet(correlations).logabsdet / 2 - np.log(units).sum(axis=1)
    return np.array([peaks, peaks + log_volumes])


def _as_chart(prior: np.ndarray, grids: dict[int, _Grid]) -> Chart:
    deltas, curves = [], []
    for grid in grids.values():
        row_masses = np.logaddexp.reduce(grid.log_masses, axis=1)
        deltas.append(_centre_and_log_scale(grid.sources[:, 0, DELTA], row_masses))
        curves.append(_centre_and_log_scale(grid.sources[0, :, SPIN2], grid.log_masses))
    log_masses = np.array([grid.log_mass for grid in grids.values()])
    # Some of each share is equal, in case a fringe's mass was underrated.
    shares = 0.95 * np.exp(log_masses - np.logaddexp.reduce(log_masses)) + 0.05 / len(grids)
    return Chart(
        prior,
        np.array([grid.box for grid in grids.values()]),
        np.array(deltas),
        padded(np.array(curves), axes=1),
        padded(np.array([np.moveaxis(grid.surfaces, -1, 0) for grid in grids.values()]), axes=2),
        np.array(list(grids), float),
        np.log(shares),
        np.array([NormalDist().inv_cdf(share) for share in np.cumsum(shares)[:-1]], float),
    )


def _centre_and_log_scale(points: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The weighted mean and log deviation of evenly spaced points, along the weights' last axis."""
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights, axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    mean = (weights * points).sum(axis=-1)
    variance = (weights * (points - mean[..., None]) ** 2).sum(axis=-1)
    return np.array([mean, np.log(variance + (points[1] - points[0]) ** 2 / 12) / 2])
