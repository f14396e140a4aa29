"""The distinct draws of a window, without the repeats that rejections leave."""

from typing import NamedTuple

import numpy as np


class Arrivals(NamedTuple):
    """An entry for each point that a walker came to, ordered by walker."""

    walker: np.ndarray
    draw: np.ndarray
    stays: np.ndarray  # in draws


def find_arrivals(positions: np.ndarray) -> Arrivals:
    """`positions` has shape (draws, walkers, dim)."""
    is_new = np.ones(positions.shape[1::-1], bool)
    is_new[:, 1:] = (positions[1:] != positions[:-1]).any(axis=2).T
    walker, draw = np.nonzero(is_new)
    return Arrivals(walker, draw, np.diff(np.flatnonzero(is_new), append=is_new.size))
