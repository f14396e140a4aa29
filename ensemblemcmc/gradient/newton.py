"""Damped Newton ascent, with curvatures from differences of gradients.

Each Hessian is taken in the coordinates that the last one whitened, so the differences stay
accurate when scales differ by many orders of magnitude.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: From rows of points to their values and gradients.
Function = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_PROBE = 1e-3  # in standard deviations
_SOFTEST = 1e-6  # so that an axis grows at most a thousandfold in one iteration
_SHORTENINGS = 60
_CONVERGED, _NEAR_ENOUGH = 1e-6, 1e-2  # distances from the mode, in standard deviations
_WIDEST = 1e130


class Summit(NamedTuple):
    point: np.ndarray
    value: float
    factor: np.ndarray  # its columns are conjugate axes, one standard deviation long
    failure: str | None


def climb(function: Function, start: np.ndarray, max_iterations: int) -> Summit:
    """Only steps that rise are taken, so the search stays in the basin of its start."""
    point, factor = start, np.diag(_PROBE * np.maximum(np.abs(start), 1.0))
    (value,), (gradient,) = function(point[None])
    failure = f"no mode was reached in {max_iterations} iterations"
    for _ in range(max_iterations):
        hessian = _hessian(function, point, factor)
        if not np.isfinite(hessian).all():
            factor = factor * _PROBE
            failure = "the search ended on a bound or an edge of the support"
            continue
        curvatures, axes = np.linalg.eigh(hessian)
        softest = max(_SOFTEST, 1e-12 * np.abs(curvatures).max())
        factor = factor @ axes / np.sqrt(np.maximum(np.abs(curvatures), softest))
        if np.abs(factor).max() > _WIDEST:
            return Summit(point, value, factor, "the log density is flat or rises without end")
        slope = gradient @ factor
        distance = np.linalg.norm(slope)
        is_settled = curvatures[0] > 0.5 and curvatures[-1] < 2
        if is_settled and distance < _CONVERGED:
            return Summit(point, value, factor, None)
        if curvatures[0] < -softest and distance < _NEAR_ENOUGH:
            slope[0] = np.copysign(1.0, slope[0])  # off the saddle
        if higher := _search_line(function, point, value, factor @ slope):
            point, value, gradient = higher
        elif is_settled:
            stalled = "the search stalled on a slope, as at a jump or an edge of the support"
            return Summit(point, value, factor, None if distance < _NEAR_ENOUGH else stalled)
    return Summit(point, value, factor, failure)


def _hessian(function: Function, point: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Of minus the function, along the columns of `factor`."""
    offsets = _PROBE * factor.T
    values, gradients = function(np.concatenate([point - offsets, point + offsets]))
    behind, ahead = np.split(np.where(np.isfinite(values)[:, None], gradients, np.nan), 2)
    hessian = (behind - ahead) @ factor / (2 * _PROBE)
    return (hessian + hessian.T) / 2


def _search_line(
    function: Function, point: np.ndarray, value: float, step: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray] | None:
    for _ in range(_SHORTENINGS):
        candidate = point + step
        if (candidate == point).all():
            break
        (new_value,), (gradient,) = function(candidate[None])
        if value < new_value < np.inf and np.isfinite(gradient).all():
            return candidate, new_value, gradient
        step = step / 2
    return None
