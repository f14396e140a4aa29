"""Flows that are far from the identity, and targets whose truth is known."""

import numba
import numpy as np

from ensemblemcmc import flows
from ensemblemcmc.flows.architecture import Architecture
from tests.support.truth import LIMIT, errors_in_se


def shaken(dim, bins=0, autoregressive=False, hidden=(8, 5), size=0.1, seed=0, layers=3):
    """Every parameter is random, and so are the location and a dense scale."""
    rng, architecture = (
        np.random.default_rng(seed),
        Architecture(dim, layers, hidden, bins, autoregressive),
    )
    scale = np.tril(rng.normal(0, 0.3, (dim, dim)), -1) + np.diag(rng.uniform(0.7, 1.5, dim))
    parameters = rng.normal(0, size, architecture.size)
    return flows.Flow(architecture, parameters, rng.normal(0, 0.5, dim), scale)


def jacobian(function, point, step=1e-6):
    """By central differences. Entry [j] is the derivative by coordinate j."""
    shifts = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in shifts]) / (2 * step)


def ring(dim=2):
    angles = np.arange(6) * np.pi / 3
    return np.pad(6 * np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, dim - 2)])


@numba.njit(cache=True, nogil=True)
def mixture(x, means, weights, sd):
    total = -np.inf
    for k in range(len(means)):
        squares = 0.0
        for i in range(len(x)):
            squares += ((x[i] - means[k, i]) / sd) ** 2
        total = np.logaddexp(total, np.log(weights[k]) - squares / 2)
    return total


def normal_args(dim, mean=0.0, sd=1.0):
    """Make `mixture` one normal distribution."""
    return np.full((1, dim), mean), np.ones(1), sd


def normal_gradient(x, means, weights, sd):
    return (means[0] - x) / sd**2


def funnel(z):
    v, x = z[0], z[1:]
    return -v * v / 18 - np.sum(x * x) * np.exp(-v) / 2 - len(x) * v / 2


def assert_occupancy(positions, means, weights):
    nearest = np.square(positions[..., None, :] - means).sum(axis=-1).argmin(axis=-1)
    errors, standard_error = errors_in_se(nearest[..., None] == np.arange(len(means)), weights)
    assert errors.max() < LIMIT, f"a mode's share is off by {errors.max():.1f} standard errors"
    assert standard_error.max() < 0.02, "too short to test anything"
