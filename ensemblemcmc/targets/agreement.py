"""Whether two evaluations of a log density came from the same function and data."""

from typing import Any

import numpy as np


def same_density(value: Any, stored: np.floating, positions: np.ndarray) -> bool:
    """Equal but for rounding, in which a batched or compiled form may differ from a scalar one."""
    rounding = np.finfo(np.float32 if min(stored.itemsize, positions.itemsize) < 8 else float).eps
    return bool(np.isclose(value, stored, rtol=100 * rounding, atol=rounding ** (1 / 3)))
