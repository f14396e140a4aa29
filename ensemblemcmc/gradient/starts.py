"""Checks of the points from which chains or a search set out."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.reporting import shown


def as_starts(initial: ArrayLike) -> np.ndarray:
    """A float64 copy of shape (chains, dim)."""
    try:
        starts = np.asarray(initial)
    except ValueError:
        raise ValueError("initial must have shape (chains, dim), but its rows differ") from None
    if starts.dtype.kind not in "fiu":
        raise TypeError(f"initial must hold real numbers, not {starts.dtype}")
    if starts.ndim != 2 or not starts.size:
        raise ValueError(
            f"initial must have shape (chains, dim), not {starts.shape}. For four chains from one "
            "point, pass np.tile(point, (4, 1)); scattered starts test convergence better"
        )
    for row in np.flatnonzero(~np.isfinite(starts).all(axis=1)):
        raise ValueError(f"initial must be finite, but row {row} is {shown(starts[row])}")
    return np.array(starts, np.float64, order="C")


def require_finite(
    positions: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray | None = None,
    names: Sequence[str] = (),
) -> None:
    for row in np.flatnonzero(~np.isfinite(values)):
        cause = (
            "outside the support" if values[row] == -np.inf else "where the density is undefined"
        )
        raise ValueError(
            f"chain {row} starts {cause}: the log density at {shown(positions[row])} is "
            f"{values[row]}. Start every chain where it is finite"
        )
    if gradients is not None:
        for row in np.flatnonzero(~np.isfinite(gradients).all(axis=1)):
            faulty = listing(compress(names, ~np.isfinite(gradients[row])), limit=6)
            raise ValueError(
                f"the gradient is not finite for {faulty} where chain {row} starts, at "
                f"{shown(positions[row])}. Start where the log density is smooth"
            )
