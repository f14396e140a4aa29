"""Targets with known moments, and gradients written by hand."""

import math
from typing import NamedTuple

import numba
import numpy as np

from ensemblemcmc import gradient


class Case(NamedTuple):
    logdensity: object
    args: tuple
    mean: np.ndarray
    sd: np.ndarray
    bounds: object = None

    def starts(self, chains=4):
        offsets = np.random.default_rng(0).uniform(-1, 1, (chains, len(self.mean)))
        return self.mean + self.sd * offsets

    def sample(self, chains=4, rng=1, **options):
        start = self.starts(chains)
        return gradient.sample(
            self.logdensity, start, self.args, bounds=self.bounds, rng=rng, **options
        )

    def chains(self, chains=4, rng=1, **options):
        start = self.starts(chains)
        return gradient.Chains(
            self.logdensity, start, self.args, bounds=self.bounds, rng=rng, **options
        )


@gradient.ValueAndGradient
@numba.njit(cache=True)
def normal_density(slope, x, mean, precision):
    value = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            slope[i] -= precision[i, j] * (x[j] - mean[j])
        value += slope[i] * (x[i] - mean[i]) / 2
    return value


@gradient.ValueAndGradient
@numba.njit(cache=True)
def skewed_density(slope, x):
    """Gamma(3), Beta(2, 5), and the logarithm of a Gamma(2) times the first."""
    rate = math.exp(x[2]) / x[0]
    slope[0], slope[1], slope[2] = rate / x[0] - 1, 1 / x[1] - 4 / (1 - x[1]), 2 - rate
    return math.log(x[1]) + 4 * math.log(1 - x[1]) + 2 * x[2] - rate - x[0]


@gradient.ValueAndGradient
@numba.njit(cache=True)
def funnel_density(slope, x):
    stiffness, squares, others = math.exp(-x[0]), 0.0, len(x) - 1
    for i in range(1, len(x)):
        slope[i] = -x[i] * stiffness
        squares += x[i] ** 2
    slope[0] = -x[0] / 9 - others / 2 + squares * stiffness / 2
    return -(x[0] ** 2) / 18 - others * x[0] / 2 - squares * stiffness / 2


@gradient.BatchedValueAndGradient
def batched_skewed_density(x):
    a, b, c = x[:, 0], x[:, 1], x[:, 2]
    rate = np.exp(c) / a
    values = np.log(b) + 4 * np.log(1 - b) + 2 * c - rate - a
    return values, np.stack([rate / a - 1, 1 / b - 4 / (1 - b), 2 - rate], axis=1)


def python_normal(x):
    return -0.5 * np.sum(x**2)


def python_slope(x):
    return -x


def normal(sd, correlation=0.0, mean=0.0):
    """With the correlation of neighbours, which decays as in an autoregression."""
    sd, lags = np.array(sd, float), np.arange(len(sd))
    precision = np.linalg.inv(correlation ** np.abs(lags - lags[:, None])) / np.outer(sd, sd)
    mean = mean + 0 * sd
    return Case(normal_density, (mean, precision), mean, sd)


SKEWED = Case(
    skewed_density,
    (),
    np.array([3, 2 / 7, 2.5 - 2 * np.euler_gamma]),
    np.sqrt([3, 10 / 392, np.pi**2 / 3 - 2.25]),
    [(0, None), (0, 1), None],
)
BATCHED_SKEWED = SKEWED._replace(logdensity=batched_skewed_density)


def assert_same_draws(first, second):
    """Two `Draws` or two results are equal bit for bit."""
    np.testing.assert_array_equal(first.positions, second.positions, strict=True)
    np.testing.assert_array_equal(first.logdensities, second.logdensities, strict=True)
    np.testing.assert_equal(first.statistics, second.statistics)
