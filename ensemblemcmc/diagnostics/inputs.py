"""Checking the arrays and names that diagnostics are given."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike


def as_real(values: ArrayLike, label: str) -> np.ndarray:
    """`values` as an array of real numbers, without copying an array."""
    if isinstance(mask := getattr(values, "mask", None), np.ndarray) and mask.any():
        raise ValueError(f"{label} has masked entries, which would count as draws. Remove them.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{label} must be an array of real numbers, not of {array.dtype}.")
    return array


def as_positions(positions: ArrayLike) -> np.ndarray:
    """`positions` as a real array of shape (draws, walkers, dim)."""
    array = as_real(positions, "positions")
    if array.ndim != 3 or 0 in array.shape[1:]:
        raise ValueError(
            f"positions must have shape (draws, walkers or chains, dim), not {array.shape}. "
            "Use x[:, None, :] for a single chain and x[:, :, None] for a single parameter."
        )
    return array


def as_per_draw(
    values: ArrayLike, positions: np.ndarray, label: str, scalar: bool = True
) -> np.ndarray:
    """`values` with a number (any array, if not `scalar`) for each draw of each walker."""
    array = as_real(values, label)
    if (array.shape if scalar else array.shape[:2]) != positions.shape[:2]:
        raise ValueError(
            f"{label} must have shape (draws, walkers or chains) = {positions.shape[:2]} to match "
            f"the positions, not {array.shape}."
        )
    return array


def parameter_names(names: Iterable[str] | None, dim: int) -> tuple[str, ...]:
    """One distinct name for each parameter: x0, x1, ... unless they are given."""
    if names is None:
        return tuple(f"x{index}" for index in range(dim))
    given = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"names must be strings, not {given!r}.")
    if len(given) != dim:
        raise ValueError(f"names must have one entry for each of {dim} parameters, not {given!r}.")
    if repeated := [name for name, count in Counter(given).items() if count > 1]:
        raise ValueError(f"names must differ from each other, but {repeated[0]!r} is repeated.")
    return tuple(map(str, given))
