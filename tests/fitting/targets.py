"""Targets with known answers. They run as plain Python, to spare the tests compiling them."""

import math

import numpy as np

import ensemblemcmc as em


def fit(logdensity, initial, **options):
    return em.fit(logdensity, initial, **{"rng": 0, "progress": False, "compile": False} | options)


def assert_within_error(result, mean, sd):
    """Converged, with means and deviations right to five of their stated Monte Carlo errors."""
    assert result.converged, result.reasons
    summary = result.summary()
    assert (np.abs(summary.mean - mean) < 5 * summary.mcse_mean).all()
    assert (np.abs(summary.sd - sd) < 5 * summary.mcse_sd).all()
    assert (summary.mcse_mean < 0.05 * np.asarray(sd)).all()


def assert_same(first, second):
    np.testing.assert_array_equal(first.positions, second.positions)
    np.testing.assert_array_equal(first.logdensities, second.logdensities)
    assert (first.evaluations, first.notes) == (second.evaluations, second.notes)
    assert first.converged == second.converged


def normal(x):
    return -x @ x / 2


def gaussian(x, mean, whitening):
    return normal(whitening @ (x - mean))


def banana(x):
    return -(x[0] ** 2) / 2 - 2 * (x[1] - x[0] ** 2) ** 2


def funnel(x):
    if abs(x[0]) > 500:
        return -math.inf
    return -(x[0] ** 2) / 18 - (len(x) - 1) * x[0] / 2 + normal(x[1:]) * math.exp(-x[0])


def mixture(x, weights, means, scales):
    squares = np.square((x - means) / scales[:, None]).sum(axis=1)
    return np.logaddexp.reduce(np.log(weights / scales ** len(x)) - squares / 2)


class Failing:
    """Counts the calls of `function`, and raises `fault` in place of call number `at`."""

    def __init__(self, function, at=None, fault=None):
        self.function, self.at, self.fault, self.calls = function, at, fault, 0

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.at:
            raise self.fault
        return self.function(x)
