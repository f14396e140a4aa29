"""Recognising a posterior that is far narrower in some places than in others, as a funnel is."""

import numpy as np

_MANY_SCALES = 3.0  # the spread of the log density, over a Gaussian's


def spans_many_scales(heights: np.ndarray, dim: int) -> bool:
    """`heights` are the draws' log densities, in coordinates that are free of bounds."""
    return bool(heights.std() > _MANY_SCALES * (dim / 2) ** 0.5)
