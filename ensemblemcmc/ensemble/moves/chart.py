"""Coordinates in which a proposal is drawn: each parameter freed from its bounds, then warped.

The warp is the sinh-arcsinh map of Jones and Pewsey (2009), which removes skew and heavy tails:
sinh(power * asinh((free - centre) / scale) - skew).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.jit import jit, jitable, jitable_outlined
from ensemblemcmc.targets.bounds import Bounds, as_bounds, constrain_one, unconstrain_one

CENTRE, SCALE, SKEW, POWER = range(4)
NO_WARP = 0.0, 1.0, 0.0, 1.0


class Chart(NamedTuple):
    bounds: Bounds
    warp: np.ndarray  # (dim, 4)


def as_chart(bounds: Any, warp: ArrayLike | None, dim: int) -> Chart:
    rows = np.array([NO_WARP] * dim if warp is None else warp, np.float64, order="C")
    if rows.shape != (dim, 4) or not np.isfinite(rows).all() or rows[:, [SCALE, POWER]].min() <= 0:
        raise ValueError(
            f"warp must hold a finite (centre, scale, skew, power) for each of {dim} parameters, "
            "with a positive scale and power"
        )
    return Chart(as_bounds(bounds, dim), rows)


@jitable
def is_warped(warp: np.ndarray) -> bool:
    return warp[SKEW] != 0 or warp[POWER] != 1


@jitable
def unbend(point: float, skew: float, power: float) -> float:
    """The inverse of a warp with centre 0 and scale 1."""
    return math.sinh((math.asinh(point) + skew) / power)


@jitable_outlined
def to_chart(chart: Chart, i: int, position: float) -> tuple[float, float]:
    """Coordinate `i` of a position inside the bounds, and log (d position / d point)."""
    free, log_slope = unconstrain_one(chart.bounds, i, position)
    warp = chart.warp[i]
    if not is_warped(warp):
        return free, log_slope
    standard = (free - warp[CENTRE]) / warp[SCALE]
    point = math.sinh(warp[POWER] * math.asinh(standard) - warp[SKEW])
    stretch = math.sqrt((1 + standard * standard) / (1 + point * point))
    return point, log_slope + math.log(stretch * warp[SCALE] / warp[POWER])


@jitable
def from_chart(chart: Chart, i: int, point: float) -> float:
    warp = chart.warp[i]
    if is_warped(warp):
        point = warp[CENTRE] + warp[SCALE] * unbend(point, warp[SKEW], warp[POWER])
    return constrain_one(chart.bounds, i, point)[0]


def charted(chart: Chart, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`to_chart` for every entry of `positions`, of shape (rows, dim)."""
    points = np.array(positions, np.float64, order="C")
    log_slopes = np.empty_like(points)
    _chart_rows(chart, points, log_slopes)
    return points, log_slopes


@jit
def _chart_rows(chart: Chart, rows: np.ndarray, log_slopes: np.ndarray) -> None:
    for k in range(len(rows)):
        for i in range(rows.shape[1]):
            rows[k, i], log_slopes[k, i] = to_chart(chart, i, rows[k, i])
