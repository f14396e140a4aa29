"""Small targets and starts for tests of the engine."""

import numba
import numpy as np

import ensemblemcmc as em

BUILT_IN = [em.StretchMove(), em.DEMove(), em.DESnookerMove(), em.GaussianReplacementMove()]
MIXTURE = em.MoveMixture(BUILT_IN, [3, 3, 2, 2])
MOVES = [*BUILT_IN, MIXTURE]


def name_of(value):
    return type(value).__name__


@numba.njit(cache=True)
def normal(x):
    total = 0.0
    for value in x:
        total -= value * value / 2
    return total


def cloud(walkers=16, dim=3, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).normal(size=(walkers, dim)).astype(dtype)


def start(target=normal, initial=None, rng=1, **options):
    initial = cloud() if initial is None else initial
    return em.initialize(rng, target, initial, **{"compile": False} | options)


def batched(scalar):
    def batch(values, positions, *args):
        values[:] = [scalar(position, *args) for position in positions]

    return em.BatchedLogDensity(scalar, batch)


def assert_same(first, second):
    """Two `Draws` or two `Observation`s are equal bit for bit."""
    for name, a, b in zip(first._fields, first, second, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=name, strict=True)


class Counted:
    """The standard normal. Call number `fail_at`, from 0, returns or raises `fault` instead."""

    def __init__(self, fail_at=None, fault=None):
        self.calls, self.fail_at, self.fault = 0, fail_at, fault

    def __call__(self, x):
        self.calls += 1
        if self.calls - 1 != self.fail_at:
            return normal(x)
        self.position = x.copy()
        if isinstance(self.fault, BaseException):
            raise self.fault
        return self.fault
