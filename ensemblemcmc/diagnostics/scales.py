"""Recognising a posterior that is far narrower in some places than in others, as a funnel is."""

import numpy as np

#: Spreads from which a neck is worth looking for, and from which a search can still overlook it.
SHALLOW_FUNNEL, DEEP_FUNNEL = 2.0, 3.0


def height_spread(heights: np.ndarray, dim: int, weights: np.ndarray | None = None) -> float:
    """The deviation of log densities, in coordinates that are free of bounds, over a Gaussian's."""
    squares = (heights - np.average(heights, weights=weights)) ** 2
    return float(np.sqrt(np.average(squares, weights=weights) / (dim / 2)))
