"""Bounds on parameters, and a smooth map between the open box and free coordinates.

The free coordinate is log((x - lower) / (upper - x)) plus a constant, without the factor of a
missing bound, and x itself if both are missing. The constant puts its zero at x = 0 if that is
inside, so that a bound as far away as 1e30 costs no precision.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.jit import jit, jitable

_FORM = "bounds hold one (lower, upper) pair for each parameter, with None for no limit"


class Bounds(NamedTuple):
    """Arrays of shape (dim,). `as_bounds` makes them."""

    lower: np.ndarray
    upper: np.ndarray
    anchor: np.ndarray  # the point whose free coordinate is zero
    below: np.ndarray  # its distance from the lower bound
    above: np.ndarray


def as_bounds(bounds: Any, dim: int, names: Sequence[str] | None = None) -> Bounds:
    """Read what a user passed.

    That is None; a (lower, upper) pair, or None, for each parameter; one pair for all; a mapping
    from some of `names` to pairs; or a `scipy.optimize.Bounds`. None or inf is no limit.
    """
    labels = list(names or (f"x{index}" for index in range(dim)))
    pairs = _pairs(bounds, labels)
    lower, upper = np.array(list(map(_limits, pairs, labels))).reshape(dim, 2).T.copy()
    with np.errstate(invalid="ignore", over="ignore"):
        reach = np.where(np.isfinite(lower) & np.isfinite(upper), upper / 2 - lower / 2, 1.0)
        holds_zero = (lower < -1e-100) & (upper > 1e-100)
        anchor = np.where(holds_zero, 0, np.where(lower > -np.inf, lower + reach, upper - reach))
    below = np.where(holds_zero | np.isinf(lower), anchor - lower, reach)
    above = np.where(holds_zero | np.isinf(upper), upper - anchor, reach)
    return Bounds(lower, upper, anchor, below, above)


def limits(bounds: Bounds) -> np.ndarray:
    """Bounds as a plain array of shape (dim, 2), which files and `as_bounds` take."""
    return np.column_stack([bounds.lower, bounds.upper])


def is_bounded(bounds: Bounds) -> bool:
    """Whether there is any limit at all."""
    return bool(np.isfinite(bounds.lower).any() or np.isfinite(bounds.upper).any())


def rows_inside(bounds: Bounds, positions: np.ndarray) -> np.ndarray:
    """`contains` for each row."""
    return np.logical_and.reduce((bounds.lower < positions) & (positions < bounds.upper), axis=1)


def require_inside(
    bounds: Bounds, positions: np.ndarray, names: Sequence[str] | None = None
) -> None:
    """Raise unless a start of shape (..., dim) lies strictly between the bounds."""
    outside = ~((bounds.lower < positions) & (positions < bounds.upper))
    if outside.any():
        place = tuple(np.argwhere(outside)[0])
        index = place[-1]
        row = f" in row {place[0]}" if len(place) > 1 else ""
        raise ValueError(
            f"the start has {names[index] if names else f'x{index}'} = {positions[place]}{row}, "
            f"which is not strictly between its bounds {bounds.lower[index]} and "
            f"{bounds.upper[index]}. Move the start inside, and check that {_FORM}"
        )


@jitable
def contains(bounds: Bounds, position: np.ndarray) -> bool:
    """Whether `position` is strictly inside. Rounding can put a far-out free point on a bound."""
    inside = True
    for i in range(len(position)):
        inside &= bounds.lower[i] < position[i] < bounds.upper[i]
    return inside


@jitable
def constrain(bounds: Bounds, free: np.ndarray, position: np.ndarray) -> float:
    """Fill `position`, which may be `free`, and return log |d position / d free|."""
    log_jacobian = 0.0
    for i in range(len(free)):
        position[i], log_slope = constrain_one(bounds, i, free[i])
        log_jacobian += log_slope
    return log_jacobian


@jitable
def unconstrain(bounds: Bounds, position: np.ndarray, free: np.ndarray) -> float:
    """Fill `free`, which may be `position`, and return log |d position / d free|."""
    log_jacobian = 0.0
    for i in range(len(position)):
        free[i], log_slope = unconstrain_one(bounds, i, position[i])
        log_jacobian += log_slope
    return log_jacobian


@jitable
def pull_back(bounds: Bounds, free: np.ndarray, gradient: np.ndarray) -> None:
    """Turn the gradient of log p by position into that of log p + log Jacobian by `free`."""
    for i in range(len(free)):
        if not _is_free(bounds, i):
            sign, near, far = _sides(bounds, i, free[i])
            decay = math.exp(-abs(free[i]))
            span = 1 / (1 / near + decay / far)
            slope = (decay * span) * (span / near + span / far)
            gradient[i] = gradient[i] * slope + sign * (2 * span * decay / far - 1)


@jitable
def constrain_one(bounds: Bounds, i: int, free: float) -> tuple[float, float]:
    """Coordinate `i` of a position, and log (d position / d free)."""
    if _is_free(bounds, i):
        return free, 0.0
    sign, near, far = _sides(bounds, i, free)
    depth = abs(free)
    decay = math.exp(-depth)
    span = 1 / (1 / near + decay / far)
    ratio = span / near + span / far
    log_slope = math.log(span) + math.log(ratio) - depth
    gap, offset = near * decay * ratio, -span * math.expm1(-depth)
    if gap < offset:  # measured from whichever is nearer, to keep the precision there
        return (bounds.upper[i] - gap if sign > 0 else bounds.lower[i] + gap), log_slope
    return bounds.anchor[i] + sign * offset, log_slope


@jitable
def unconstrain_one(bounds: Bounds, i: int, position: float) -> tuple[float, float]:
    """The free form of coordinate `i`, and log (d position / d free)."""
    if _is_free(bounds, i):
        return position, 0.0
    below, above, offset = bounds.below[i], bounds.above[i], position - bounds.anchor[i]
    rise = _log_gap(position - bounds.lower[i], offset, below)
    fall = _log_gap(bounds.upper[i] - position, -offset, above)
    return rise - fall, rise + fall - math.log(1 / below + 1 / above)


def to_free(bounds: Bounds, positions: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """`unconstrain` for positions of shape (..., dim): free points and log Jacobians."""
    return _mapped(bounds, positions, inward=False)


def from_free(bounds: Bounds, free: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """`constrain` for free points of shape (..., dim): positions and log Jacobians."""
    return _mapped(bounds, free, inward=True)


def _mapped(bounds: Bounds, points: ArrayLike, inward: bool) -> tuple[np.ndarray, np.ndarray]:
    points = np.array(points, np.float64, order="C")
    log_jacobians = np.zeros(points.shape[:-1])
    if is_bounded(bounds):
        _map_rows(bounds, points.reshape(-1, points.shape[-1]), log_jacobians.reshape(-1), inward)
    return points, log_jacobians


@jit
def _map_rows(bounds: Bounds, rows: np.ndarray, log_jacobians: np.ndarray, inward: bool) -> None:
    for k in range(len(rows)):
        row = rows[k]
        log_jacobians[k] = constrain(bounds, row, row) if inward else unconstrain(bounds, row, row)


@jitable
def _is_free(bounds: Bounds, i: int) -> bool:
    return bounds.below[i] == math.inf and bounds.above[i] == math.inf


@jitable
def _sides(bounds: Bounds, i: int, free: float) -> tuple[float, float, float]:
    """The side of the anchor that a point is on, and the distances to that bound and the other."""
    if free > 0:
        return 1.0, bounds.above[i], bounds.below[i]
    return -1.0, bounds.below[i], bounds.above[i]


@jitable
def _log_gap(gap: float, offset: float, reach: float) -> float:
    """log(gap / reach), for a gap of reach + offset, from whichever is the more precise."""
    return math.log(gap / reach) if gap < reach / 2 else math.log1p(offset / reach)


def _pairs(bounds: Any, labels: list[str]) -> list[Any]:
    dim = len(labels)
    if bounds is None:
        return [None] * dim
    if isinstance(bounds, Mapping):
        if unknown := [name for name in bounds if name not in labels]:
            raise ValueError(f"bounds name {unknown[0]!r}, but the parameters are {labels}")
        return [bounds.get(label) for label in labels]
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)).squeeze()
    if isinstance(bounds, str) or not np.iterable(bounds):
        raise TypeError(f"{_FORM}, not {bounds!r}")
    pairs = list(bounds)
    if len(pairs) == 2 and not any(map(np.iterable, pairs)):
        return [pairs] * dim
    if len(pairs) != dim:
        hint = " For two arrays of limits, pass list(zip(lower, upper))." * (len(pairs) == 2)
        raise ValueError(f"{_FORM}: expected {dim}, got {len(pairs)}.{hint}")
    return pairs


def _limits(pair: Any, label: str) -> tuple[float, float]:
    try:
        lower, upper = (None, None) if pair is None else pair
        lower = -math.inf if lower is None else float(lower)
        upper = math.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        raise TypeError(f"{_FORM}, but {label} has {pair!r}") from None
    if not lower < upper:
        mend = "Take a fixed value out of the parameters" if lower == upper else f"The {_FORM}"
        raise ValueError(f"the lower bound of {label}, {lower}, is not below {upper}. {mend}")
    return lower, upper
