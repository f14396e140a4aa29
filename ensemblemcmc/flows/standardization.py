"""The location and scale that a flow starts from.

Sums go through `einsum`, not BLAS, whose rounding depends on its number of threads.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_THINNEST = 1e-14  # the least share of a coordinate's variance that the others leave unexplained
_TIED = 0.1  # the share of a coordinate's deviation that those before it leave unexplained


class FlatDrawsError(ValueError):
    """Draws do not span their dimensions."""


def as_points(name: str, points: ArrayLike, dim: int | None = None) -> np.ndarray:
    """A finite float64 copy of shape (..., dim)."""
    array = as_finite(name, points)
    if array.ndim == 0 or array.shape[-1] != (dim or array.shape[-1] or 1):
        hint = " For one dimension, pass points[:, None]." if dim in (1, None) else ""
        raise ValueError(f"{name} must have shape (..., {dim or 'dim'}), not {array.shape}.{hint}")
    return array


def as_finite(name: str, values: Any) -> np.ndarray:
    if np.asarray(values).dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, not {values!r:.80}")
    array = np.array(values, np.float64, order="C")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} must be finite, but entry {place} is {array[tuple(place)]}")
    return array


def as_frame(dim: int, location: ArrayLike, scale: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A location of shape (dim,) and a lower triangular factor, from what a user passed."""
    location, scale = as_finite("location", location), as_finite("scale", scale)
    if location.shape not in ((), (dim,)):
        raise ValueError(f"location must be one number or {dim}, but has shape {location.shape}")
    if scale.shape in ((), (dim,)):
        scale = np.eye(dim) * scale
    if scale.shape != (dim, dim) or np.triu(scale, 1).any() or not (scale.diagonal() > 0).all():
        raise ValueError(
            f"scale must be one positive number, {dim} of them, or a lower triangular matrix with "
            "a positive diagonal, such as np.linalg.cholesky(covariance)"
        )
    return np.full(dim, location), scale


def frame_of(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of rows, and the Cholesky factor of their covariance."""
    shares, origin = weights / weights.sum(), points[np.argmax(weights)]
    location = origin + np.einsum("n,ni->i", shares, points - origin)
    offsets = (points - location) * np.sqrt(shares)[:, None]
    units = np.abs(offsets).max(axis=0)
    offsets /= np.where(units > 0, units, 1)
    return location, units[:, None] * cholesky(np.einsum("ni,nj->ij", offsets, offsets))


def untilted(scale: np.ndarray) -> np.ndarray:
    """Drop the correlations unless some are very strong: chance ones tilt a funnel or a ridge."""
    spreads = np.linalg.norm(scale, axis=1)
    return scale if (scale.diagonal() < _TIED * spreads).any() else spreads


def cholesky(covariance: np.ndarray) -> np.ndarray:
    factor = np.zeros_like(covariance)
    for j in range(len(factor)):
        column = covariance[j:, j] - np.einsum("ik,k->i", factor[j:, :j], factor[j, :j])
        if not column[0] > _THINNEST * covariance[j, j]:
            raise FlatDrawsError(
                f"the draws do not span all {len(factor)} dimensions: coordinate {j} is constant, "
                "or fixed by those before it. Use more distinct draws, and no derived quantities"
            )
        factor[j:, j] = column / np.sqrt(column[0])
    return factor
