"""Arrays of blobs, whose type widens as needed and never truncates."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Blob = tuple[Any, ...]  # all that one call returned after the log probability


def gather(blobs: list[Blob | None], log_prob: np.ndarray, dtype: DTypeLike | None) -> Any:
    """One array for a batch, or None if no call returned a blob.

    Calls outside the support have no say in its type, and may return any placeholder, or none.
    """
    inside = (log_prob > -np.inf).tolist()
    if all(inside) and all(blobs):
        return _stack(blobs, dtype)
    given = list(map(bool, blobs))
    if not any(given):
        return None
    deciding = inside if any(inside) else given
    if not all(chosen := list(itertools.compress(blobs, deciding))):
        raise ValueError(
            "log_prob_fn returns blobs for some positions, and a bare finite number for others. "
            "Only -inf may come without blobs"
        )
    known = _stack(chosen, dtype)
    array = _blanks((len(blobs), *known.shape[1:]), known.dtype)
    array[deciding] = known
    for row, blob in enumerate(blobs):
        if blob and not deciding[row]:
            _keep_if_it_fits(array, row, blob, dtype)
    return array


def assign(blobs: np.ndarray, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Set `blobs[rows] = new`, in a wider copy if need be. Returns the array."""
    if len(new):
        blobs, new = unify(blobs, new, leading=1)
        blobs[rows] = new
    return blobs


def unify(first: np.ndarray, second: np.ndarray, leading: int) -> tuple[np.ndarray, np.ndarray]:
    """Both with one dtype, and one shape after the `leading` axes.

    Axes whose lengths differ move into the cells of an object array.
    """
    shapes = first.shape[leading:], second.shape[leading:]
    if shapes[0] == shapes[1]:
        if first.dtype == second.dtype:
            return first, second
        kinds = {first.dtype.kind, second.dtype.kind}
        is_promotable = kinds <= set("biufc") or len(kinds) == 1
        dtype = np.promote_types(first.dtype, second.dtype) if is_promotable else object
        return first.astype(dtype, copy=False), second.astype(dtype, copy=False)
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*shapes, strict=False))
    axes = leading + len(list(pairs))
    return _as_cells(first, axes), _as_cells(second, axes)


def require_same_shape(stored: np.ndarray, new: np.ndarray) -> None:
    """Steps of blobs can follow each other if their shapes agree, or if either is ragged."""
    outer, inner = sorted([stored, new], key=np.ndim)
    is_enclosed = outer.dtype == object and inner.shape[2 : outer.ndim] == outer.shape[2:]
    if stored.shape[2:] != new.shape[2:] and not is_enclosed:
        raise ValueError(
            f"the stored blobs have shape {stored.shape[2:]}, but the new ones have shape "
            f"{new.shape[2:]}. Return blobs of one shape, or reset the sampler"
        )


def missing_blobs() -> ValueError:
    return ValueError(
        "log_prob_fn returns blobs, but the start has none. Pass its blobs with its log_prob, or "
        "pass positions alone, at least one of them inside the support"
    )


def _stack(blobs: list[Any], dtype: DTypeLike | None) -> np.ndarray:
    """Axes of length one are dropped, so that a single blob has no axis of its own."""
    if dtype is not None and np.dtype(dtype) != object:
        array = np.array(blobs, dtype)
    else:
        try:
            array = np.array(blobs, dtype)
        except ValueError:
            array = _ragged(blobs)
        if array.dtype.kind in "US":
            array = np.array(blobs, object)
    return array.reshape(len(blobs), *[length for length in array.shape[1:] if length != 1])


def _ragged(blobs: list[Blob]) -> np.ndarray:
    try:
        return np.array(blobs, object)
    except ValueError:  # arrays that agree in their first axis alone
        if len(set(map(len, blobs))) > 1:
            return np.fromiter(blobs, object)
        return np.fromiter(itertools.chain(*blobs), object).reshape(len(blobs), -1)


def _as_cells(array: np.ndarray, axes: int) -> np.ndarray:
    if array.ndim == axes:
        return array.astype(object, copy=False)
    outer = array.shape[:axes]
    cells = array.copy().reshape(math.prod(outer), *array.shape[axes:])
    return np.fromiter(cells, object, len(cells)).reshape(outer)


def _blanks(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """NaN or None where the type has it, and otherwise zero."""
    array = np.zeros(shape, dtype)
    for field in [array[name] for name in dtype.names] if dtype.names else [array]:
        if field.dtype.kind in "fcO":
            field[...] = None if field.dtype == object else np.nan
    return array


def _keep_if_it_fits(array: np.ndarray, row: int, blob: Blob, dtype: DTypeLike | None) -> None:
    try:
        single = _stack([blob], dtype)
    except (TypeError, ValueError, OverflowError):
        return
    if single.shape[1:] == array.shape[1:] and np.can_cast(single.dtype, array.dtype):
        array[row : row + 1] = single
