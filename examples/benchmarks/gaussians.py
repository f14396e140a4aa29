"""The cheapest target, which leaves a sampler's own cost to be seen."""

import numba
import numpy as np


@numba.njit
def gaussian(x):
    total = 0.0
    for value in x:
        total -= value * value / 2
    return total


def cloud(walkers, dim):
    return np.random.default_rng(0).normal(size=(walkers, dim))
