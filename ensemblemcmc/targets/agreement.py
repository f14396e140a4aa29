"""Whether two evaluations of a log density came from the same function and data."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

_MOST_EXTREMES = 200


def same_density(value: Any, stored: np.floating, positions: np.ndarray) -> bool:
    """Equal but for rounding, in which a batched or compiled form may differ from a scalar one."""
    rounding = np.finfo(np.float32 if min(stored.itemsize, positions.itemsize) < 8 else float).eps
    return bool(np.isclose(value, stored, rtol=100 * rounding, atol=rounding ** (1 / 3)))


def require_same_on_workers(
    density: Callable[[np.ndarray], Any], positions: np.ndarray, values: np.ndarray
) -> int:
    """Compare the best of the workers' `values` with `density`, and return the calls spent."""
    best = np.argmax(np.where(np.isfinite(values), values, -np.inf))
    here = density(positions[best].copy())
    if same_density(here, values[best], positions):
        return 1
    if here != density(positions[best].copy()):  # a noisy density cannot be compared
        return 2
    raise RuntimeError(
        f"a worker's log density is {values[best]} where this process's is {here}. Workers have "
        "their own copies of imported modules: set a module's data and finish editing it before "
        "the pool starts, or pass the data in args"
    )


def require_same_density(
    density: Callable[[np.ndarray], Any],
    positions: np.ndarray,
    values: np.ndarray,
    path: str | os.PathLike[str],
    *,
    in_tails: bool = False,
) -> None:
    """Stored densities are never recomputed, so another target would sample neither density.

    The best row is checked. `in_tails` adds the extreme ones, where a changed prior may differ.
    """
    extremes = np.ravel([positions.argmin(0), positions.argmax(0)], "F") if in_tails else ()
    for row in dict.fromkeys([values.argmax(), *extremes[:_MOST_EXTREMES]]):
        if not same_density(now := density(positions[row]), values[row], positions):
            raise another_density(path, values[row], now)


def another_density(path: str | os.PathLike[str], saved: Any, now: Any) -> ValueError:
    return ValueError(
        f"{path} was saved with another log density: it holds {saved} for a position where this "
        f"one gives {now}. Pass the same function and args, or start a new run"
    )
