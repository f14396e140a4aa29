"""Checks of what users give a state. Each returns a private copy and changes nothing."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

_LAYOUT = "Positions have shape (walkers, dim), one walker in each row"


def validate_positions(positions: ArrayLike) -> None:
    """Raise unless `positions`, of shape (walkers, dim), are finite and span all dimensions."""
    require_full_rank(as_positions(positions))


def as_positions(positions: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    array = _as_floats("positions", positions, dtype)
    if array.ndim != 2 or array.size == 0:
        hint = " For one dimension, pass positions[:, None]." if array.ndim == 1 else ""
        raise ValueError(f"positions have shape {array.shape}. {_LAYOUT}.{hint}")
    if not np.isfinite(array).all():
        row, coordinate = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"positions must be finite in {array.dtype}, but coordinate {coordinate} of row {row} "
            f"is {array[row, coordinate]}"
        )
    return array


def require_full_rank(positions: np.ndarray) -> None:
    """Ensemble moves never leave the affine span of the walkers, so it must be everything."""
    walkers, dim = positions.shape
    if walkers <= dim:
        raise ValueError(
            f"{walkers} walkers cannot span {dim} dimensions: use at least {2 * dim}. {_LAYOUT}; "
            "transpose them if each column is a walker"
        )
    # Scaling by a power of two is exact, and keeps the offsets from overflowing.
    scaled = np.ldexp(positions, -np.frexp(np.abs(positions).max(axis=0))[1])
    offsets = (scaled - scaled[0]).astype(np.float64)
    spreads = np.abs(offsets).max(axis=0)
    mend = "Start the walkers in a small random cloud, with independent noise in each coordinate"
    if not spreads.all():
        raise ValueError(
            f"the positions have rank below {dim}: all walkers have the same value of coordinate "
            f"{np.argmin(spreads)} in {positions.dtype}. {mend}"
        )
    # A direction must stand out from the error of the SVD, and from the rounding of the input,
    # which alone gives some thickness to a flat ensemble far from the origin.
    rounding = float(np.finfo(positions.dtype).eps) * (walkers**0.5 + dim**0.5)
    rank = min(
        np.linalg.matrix_rank(offsets / spreads),
        np.linalg.matrix_rank(offsets - offsets.mean(axis=0), tol=rounding),
    )
    if rank < dim:
        raise ValueError(
            f"the positions have rank {rank}, so they span only {rank} of {dim} dimensions. {mend}"
        )


def as_logdensities(values: ArrayLike, walkers: int, dtype: DTypeLike | None = None) -> np.ndarray:
    array = _as_floats("logdensities", values, dtype)
    if array.shape != (walkers,):
        raise ValueError(
            f"logdensities must have shape ({walkers},), one for each walker, not {array.shape}"
        )
    if not (array < np.inf).all():
        row = np.argmin(array < np.inf)
        raise ValueError(
            f"logdensities must be finite or -inf in {array.dtype}, never NaN or +inf, "
            f"but entry {row} is {array[row]}"
        )
    return array


def as_walker_ids(walker_ids: ArrayLike | None, walkers: int) -> np.ndarray:
    if walker_ids is None:
        return np.arange(walkers, dtype=np.int64)
    ids = np.asarray(walker_ids)
    if ids.shape != (walkers,):
        raise ValueError(
            f"walker_ids must have shape ({walkers},), one for each walker, not {ids.shape}"
        )
    if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= 2**63:
        raise ValueError("walker_ids must be integers from 0 to 2**63 - 1")
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < walkers:
        raise ValueError(f"walker_ids must be distinct, but {distinct[counts > 1][0]} is repeated")
    return ids.astype(np.int64)


def _as_floats(name: str, values: Any, dtype: DTypeLike | None) -> np.ndarray:
    """A C-ordered copy. Without `dtype`, floats keep their precision and integers get float64."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} have masked entries: fill them with real values")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular: give every row the same length") from error
    if array.dtype == object and all(isinstance(value, numbers.Real) for value in array.flat):
        array = array.astype(np.float64)  # as from pandas' nullable columns
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    if dtype is None:
        dtype = np.result_type(array, np.float32 if array.dtype.kind == "f" else np.float64)
    with np.errstate(over="ignore"):  # the callers name what overflowed
        return np.array(array, dtype, order="C")
