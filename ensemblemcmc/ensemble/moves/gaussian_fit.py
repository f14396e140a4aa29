"""The mean and covariance of a complement, at any scale and distance from the origin.

Each coordinate is halved, so that no difference overflows, and is then measured from the first
walker in units of the largest such offset. Identical points so have exactly zero covariance
wherever they lie. The arithmetic is in float64 at least.
"""

from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable, jitable_outlined
from ensemblemcmc.ensemble.moves.base import Layout
from ensemblemcmc.ensemble.moves.geometry import dot
from ensemblemcmc.ensemble.update import Complement, member

_FALLBACK_SHRINKAGE = 0.5


class GaussianFit(NamedTuple):
    is_auto: bool
    shrinkage: Any
    # Rounding can let a singular matrix factorize: a pivot must keep this share of its variance.
    least_pivot: Any
    half_mean: np.ndarray
    half_unit: np.ndarray
    residuals: np.ndarray  # (dim, walkers), of which the companions fill the first
    covariance: np.ndarray  # lower triangle, in units
    cholesky: np.ndarray
    succeeded: np.ndarray
    scratch: np.ndarray  # (walkers, dim)


def allocate(layout: Layout, shrinkage: Any) -> GaussianFit:
    """A `shrinkage` of None is the automatic choice."""
    walkers, dim, dtype, xp = layout
    wide = np.result_type(dtype, np.float64)
    return GaussianFit(
        is_auto=shrinkage is None,
        shrinkage=wide.type(_FALLBACK_SHRINKAGE if shrinkage is None else shrinkage),
        least_pivot=wide.type(dim * np.finfo(dtype).eps),
        half_mean=xp.zeros(dim, wide),
        half_unit=xp.zeros(dim, wide),
        residuals=xp.zeros((dim, walkers), wide),
        covariance=xp.zeros((dim, dim), wide),
        cholesky=xp.zeros((dim, dim), wide),
        succeeded=xp.zeros(1, bool),
        scratch=xp.zeros((walkers, dim), wide),
    )


@jitable
def centre(fit: GaussianFit, complement: Complement, lane: int, lanes: int) -> None:
    wide, positions, size = fit.residuals.dtype.type, complement.positions, complement.size
    for i in range(lane, len(fit.half_mean), lanes):
        residuals, anchor = fit.residuals[i], wide(positions[member(complement, 0), i]) / 2
        unit = mean = wide(0)
        for k in range(size):
            residuals[k] = wide(positions[member(complement, k), i]) / 2 - anchor
            unit = max(unit, abs(residuals[k]))
        for k in range(size if unit > 0 else 0):
            residuals[k] /= unit
            mean += residuals[k]
        mean /= size
        for k in range(size):
            residuals[k] -= mean
        fit.half_mean[i], fit.half_unit[i] = anchor + unit * mean, unit


@jitable
def covary(fit: GaussianFit, complement: Complement, lane: int, lanes: int) -> None:
    dim, size = len(fit.half_mean), complement.size
    for entry in range(lane, dim * dim, lanes):
        i, j = entry // dim, entry % dim
        if j <= i:
            fit.covariance[i, j] = dot(fit.residuals[i], fit.residuals[j], size) / (size - 1)


@jitable
def factorize(fit: GaussianFit, complement: Complement, lane: int, lanes: int) -> None:
    if lane > 0:
        return
    dim, succeeded = len(fit.half_mean), False
    if (fit.is_auto or fit.shrinkage == 0) and complement.size > dim:
        widening = 1 + dim / complement.size if fit.is_auto else 1.0
        succeeded = _cholesky(fit.covariance, widening, fit.least_pivot, fit.cholesky)
    if not succeeded and fit.shrinkage > 0:
        _shrink(fit)
        succeeded = _cholesky(fit.covariance, 1.0, 0 * fit.least_pivot, fit.cholesky)
    fit.succeeded[0] = succeeded


PHASES = centre, covary, factorize


@jitable
def _shrink(fit: GaussianFit) -> None:
    """A sphere needs one unit for all coordinates, so change to the largest first."""
    dim, units = len(fit.half_mean), fit.half_unit
    common = trace = units.dtype.type(0)
    for i in range(dim):
        common = max(common, units[i])
    for i in range(dim):
        trace += fit.covariance[i, i] * (units[i] / common) ** 2
        for j in range(i + 1):
            fit.covariance[i, j] *= (1 - fit.shrinkage) * (units[i] / common) * (units[j] / common)
    for i in range(dim):
        fit.covariance[i, i] += fit.shrinkage * trace / dim
        units[i] = common


@jitable_outlined
def _cholesky(matrix: np.ndarray, multiple: float, least_pivot: Any, factor: np.ndarray) -> bool:
    """Set `factor` to the lower root of `multiple * matrix`. False if that is singular or NaN."""
    for i in range(len(matrix)):
        for j in range(i):
            factor[i, j] = (multiple * matrix[i, j] - dot(factor[i], factor[j], j)) / factor[j, j]
        variance = multiple * matrix[i, i]
        pivot = variance - dot(factor[i], factor[i], i)
        if not pivot > least_pivot * variance:
            return False
        factor[i, i] = pivot**0.5
    return True


@jitable
def colour(fit: GaussianFit, white: np.ndarray, point: np.ndarray) -> None:
    """Map standard normals to a point of the fitted Gaussian."""
    for i in range(len(point)):
        offset = fit.half_unit[i] * dot(fit.cholesky[i], white, i + 1)
        point[i] = 2 * (fit.half_mean[i] + offset)


@jitable
def squared_radius(fit: GaussianFit, point: np.ndarray, white: np.ndarray) -> Any:
    """The squared Mahalanobis distance of `point`, whose whitened form is left in `white`."""
    for i in range(len(point)):
        offset = (white.dtype.type(point[i]) / 2 - fit.half_mean[i]) / fit.half_unit[i]
        white[i] = (offset - dot(fit.cholesky[i], white, i)) / fit.cholesky[i, i]
    return dot(white, white, len(point))
