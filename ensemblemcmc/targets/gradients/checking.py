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


def value_or_nan(density: Callable[[np.ndarray], Any], position: np.ndarray) -> Any:
    """For a point that no sampler asked for, which may be outside the density's domain."""
    try:
        return density(position)
    except (ArithmeticError, AssertionError, ValueError):
        return np.nan


@np.errstate(all="ignore")
def find_mismatch(
    density: Callable[[np.ndarray], Any], position: np.ndarray, gradient: np.ndarray
) -> str | None:
    """Words for the first part of `gradient` that differences of `density` clearly contradict."""
    centre, dim = density(position), len(position)
    for block in np.array_split(np.arange(dim), min(dim, MOST_DIRECTIONS)):
        # Unequal weights keep two errors in one block from cancelling.
        weights = np.zeros(dim)
        weights[block] = 1 + np.sin(block - block[0]) / 2
        claimed, slopes = float(gradient @ weights), []
        for slope in _slopes(density, position, centre, weights):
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


def _slopes(
    density: Callable[[np.ndarray], Any], position: np.ndarray, centre: Any, direction: np.ndarray
) -> Iterator[Slope]:
    """Estimates from ever other steps. Curvature, kinks and rounding all widen the uncertainty."""
    size, precision = np.abs(position[direction != 0]).max(), np.finfo(type(centre)).eps
    for step in np.outer([size, 1.0] if size else [1.0], STEPS).flat:
        if step < 1e4 * precision * size:
            continue
        values = [value_or_nan(density, position + k * step * direction) for k in (-2, -1, 1, 2)]
        if np.isfinite(values).all():
            slopes = np.diff(np.array([*values[:2], centre, *values[2:]], float)) / step
            rounding = 4 * precision * max(abs(float(centre)), 1.0) / step
            yield Slope(np.ptp(slopes) / 2 + rounding, slopes[1:3].mean())
