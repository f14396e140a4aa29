"""Coordinates in which the posterior is close to a standard normal.

The data fix two combinations of the parameters far better than the rest: at any delta and spin2,
spin1 and the chirp mass lie in a small, nearly Gaussian patch. So the map is triangular. It places
delta, then spin2, spin1 and the chirp mass, each by a centre and a scale that are tabulated as
functions of those before it, and bends each smoothly into its prior. Whatever the tables hold, it
maps onto the whole prior with an exact Jacobian: they decide how fast chains mix, and not to what.

If the phase is fixed where the detector is deaf, the posterior breaks into fringes a turn of phase
apart. Each then has its own tables, and a fifth, normal coordinate chooses among them.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.gw.phenomd.model import Source, count_below
from ensemblemcmc.targets.dual import Real, value

CHIRP_MASS, DELTA, SPIN1, SPIN2, FRINGE = range(5)
CENTRE, LOG_SCALE = range(2)
SPIN_CENTRE, SPIN_LOG_SCALE, MASS_INTERCEPT, MASS_SLOPE, MASS_LOG_SCALE = range(5)


class Chart(NamedTuple):
    """All but `prior` have a first axis of fringes. Tables have one extra entry at each end."""

    prior: np.ndarray  # (2, 4): the lower and upper ends of each field of `Source`
    boxes: np.ndarray  # (fringes, 2, 4): the same for the region that the tables cover
    deltas: np.ndarray  # (fringes, 2): CENTRE and LOG_SCALE
    curves: np.ndarray  # (fringes, 2, deltas): the same for spin2
    surfaces: np.ndarray  # (fringes, 5, deltas, spins): SPIN_CENTRE to MASS_LOG_SCALE
    turns: np.ndarray  # by which the phase is ahead of the injection's; consecutive
    log_shares: np.ndarray  # of the fifth coordinate's normal distribution
    thresholds: np.ndarray  # (fringes - 1,): where that coordinate passes to the next fringe

    @property
    def dim(self) -> int:
        return 4 if len(self.turns) == 1 else 5


@jitable
def fringe_of(chart: Chart, latent: np.ndarray) -> int:
    return count_below(chart.thresholds, latent[FRINGE]) if len(chart.thresholds) else 0


@jitable
def owns(chart: Chart, fringe: int, turns: float) -> bool:
    """Whether a source whose phase is ahead by `turns` belongs to this fringe. One always does."""
    return (fringe == 0 or turns > chart.turns[fringe] - 0.5) and (
        fringe == len(chart.turns) - 1 or turns <= chart.turns[fringe] + 0.5
    )


@jitable_outlined
def place(chart: Chart, fringe: int, latent: Source) -> tuple[Source, Real]:
    """The source at the first four coordinates, and the log Jacobian."""
    prior, box, table = chart.prior, chart.boxes[fringe], chart.surfaces[fringe]
    centre, log_scale = chart.deltas[fringe, CENTRE], chart.deltas[fringe, LOG_SCALE]
    delta, log_jacobian = _bend(latent.delta, centre, log_scale, prior, DELTA)

    row, curves = _stencil(delta, box, DELTA, table.shape[1]), chart.curves[fringe]
    spin2, log_slope = _bend(
        latent.spin2, _along(curves[CENTRE], row), _along(curves[LOG_SCALE], row), prior, SPIN2
    )
    log_jacobian += log_slope

    cell = row, _stencil(spin2, box, SPIN2, table.shape[2])
    spin_scale = _across(table[SPIN_LOG_SCALE], cell)
    spin1, log_slope = _bend(
        latent.spin1, _across(table[SPIN_CENTRE], cell), spin_scale, prior, SPIN1
    )
    log_jacobian += log_slope

    mass = _across(table[MASS_INTERCEPT], cell) + _across(table[MASS_SLOPE], cell) * spin1
    mass_scale = _across(table[MASS_LOG_SCALE], cell)
    chirp_mass, log_slope = _bend(latent.chirp_mass, mass, mass_scale, prior, CHIRP_MASS)
    return Source(chirp_mass, delta, spin1, spin2), log_jacobian + log_slope


def padded(table: np.ndarray, axes: int) -> np.ndarray:
    """With one more entry at both ends of the last `axes` axes, which continues a parabola."""
    for axis in range(-axes, 0):
        rows = np.moveaxis(table, axis, 0)
        before, after = (3 * end[0] - 3 * end[1] + end[2] for end in (rows, rows[::-1]))
        table = np.moveaxis(np.array([before, *rows, after]), 0, axis)
    return np.ascontiguousarray(table)


@jitable_outlined
def _bend(
    latent: Real, centre: Real, log_scale: Real, prior: np.ndarray, i: int
) -> tuple[Real, Real]:
    """centre + scale * latent, bent near each end of the prior by a softplus, and the log slope."""
    lower, upper, scale = prior[0, i], prior[1, i], math.exp(log_scale)
    rise, fall = (centre - lower) / scale + latent, (upper - centre) / scale - latent
    lift, drop = math.log1p(math.exp(-abs(rise))), math.log1p(math.exp(-abs(fall)))
    log_slope = log_scale - lift - drop + math.log1p(-math.exp((lower - upper) / scale))
    if rise < 0:
        return lower + scale * (lift - drop), log_slope + rise
    if fall < 0:
        return upper + scale * (lift - drop), log_slope + fall
    return centre + scale * (latent + lift - drop), log_slope


class _Stencil(NamedTuple):
    first: int
    weights: tuple[Real, Real, Real, Real]


@jitable
def _stencil(x: Real, box: np.ndarray, i: int, entries: int) -> _Stencil:
    """Catmull-Rom interpolation. Outside the box, a table keeps its value at the edge."""
    cells = entries - 3
    t = (x - box[0, i]) * (cells / (box[1, i] - box[0, i]))
    t = (t if t < cells else cells) if t > 0 else 0.0
    first = min(int(value(t)), cells - 1)
    t = t - first
    s = 1 - t
    weights = (
        -0.5 * t * s * s,
        s + t * s * (1 - 1.5 * t),
        t + t * s * (1 - 1.5 * s),
        -0.5 * s * t * t,
    )
    return _Stencil(first, weights)


@jitable
def _along(table: np.ndarray, stencil: _Stencil) -> Real:
    total = 0.0
    for k in range(4):
        total += stencil.weights[k] * table[stencil.first + k]
    return total


@jitable_outlined
def _across(table: np.ndarray, cell: tuple[_Stencil, _Stencil]) -> Real:
    total, (row, column) = 0.0, cell
    for k in range(4):
        total += row.weights[k] * _along(table[row.first + k], column)
    return total
