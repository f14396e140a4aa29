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
