"""Compare a gradient with differences of the density, without knowing the density's scale."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

MOST_DIRECTIONS = 64  # beyond it, coordinates are checked in blocks
STEPS = 10.0 ** np.array([-5, -4, -3, -2, -6, -7, -8, -10, -12])  # the likeliest first
TOLERANCE = 1e-4


class Slope(NamedTuple):
    uncertainty: float
    estimate: float


class Probe(NamedTuple):
    """Evaluates a density at points that no sampler asked for, which may be outside its domain."""

    density: Callable[[np.ndarray], Any]
    limits: np.ndarray  # shape (2, dim)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """A value for each row: NaN where the density refuses, and, unasked, outside the limits."""
        values, (lower, upper) = np.full(len(points), np.nan), self.limits
        for row in np.flatnonzero(((lower < points) & (points < upper)).all(axis=1)).tolist():
            try:
                values[row] = self.density(points[row])
            except (ArithmeticError, AssertionError, ValueError):
                continue
        return values


@np.errstate(all="ignore")
def find_mismatch(probe: Probe, position: np.ndarray, gradient: np.ndarray) -> str | None:
    """Words for the first part of `gradient` that differences of the density clearly contradict."""
    directions = _directions(len(position))
    # One pair of points settles nearly every direction.
    steps = STEPS[0] * np.abs(position * (directions != 0)).max(axis=1)
    offsets, claims = steps[:, None] * directions, directions @ gradient
    estimates = (probe(position + offsets) - probe(position - offsets)) / (2 * steps)
    for row in np.flatnonzero(~(np.abs(claims - estimates) <= TOLERANCE * np.abs(claims))):
        claimed, block, slopes = claims[row], np.flatnonzero(directions[row]), []
        for slope in _slopes(probe, position, directions[row]):
            if abs(claimed - slope.estimate) <= TOLERANCE * abs(claimed):
                break
            slopes.append(slope)
        else:
            best = min(slopes, default=Slope(np.inf, 0.0))
            if abs(claimed - best.estimate) > 4 * best.uncertainty:
                where = f"a mix of parameters {block[0]} to {block[-1]}"
                return (
                    f"the derivative along {where if len(block) > 1 else f'parameter {block[0]}'} "
                    f"is {claimed:.6g}, but differences of the log density give {best.estimate:.6g}"
                )
    return None


def _directions(dim: int) -> np.ndarray:
    """A row for each block of coordinates. Unequal weights keep two errors from cancelling."""
    count, columns = min(dim, MOST_DIRECTIONS), np.arange(dim)
    rows, directions = columns * count // dim, np.zeros((count, dim))
    directions[rows, columns] = 1 + np.sin(columns - np.searchsorted(rows, rows)) / 2
    return directions


def _slopes(probe: Probe, position: np.ndarray, direction: np.ndarray) -> Iterator[Slope]:
    """Estimates from ever other steps. Curvature, kinks and rounding all widen the uncertainty."""
    centre = probe.density(position)
    size, precision = np.abs(position[direction != 0]).max(), np.finfo(type(centre)).eps
    for step in np.outer([size, 1.0] if size else [1.0], STEPS).flat:
        if step < 1e4 * precision * size:
            continue
        values = probe(position + np.outer((-2, -1, 1, 2), step * direction))
        if np.isfinite(values).all():
            slopes = np.diff(np.array([*values[:2], centre, *values[2:]], float)) / step
            rounding = 4 * precision * max(abs(float(centre)), 1.0) / step
            yield Slope(np.ptp(slopes) / 2 + rounding, slopes[1:3].mean())
