"""Errors are measured against the known truth, over replicates laid along the parameter axis."""

from statistics import NormalDist

import numpy as np
import pytest

from ensemblemcmc import diagnostics

REPLICATES = 200


def errors_in_claimed_units(positions, coupled):
    """The root mean square of error / MCSE, for the mean, sd and 5% quantile of a unit normal."""
    pooled = positions.reshape(-1, REPLICATES)
    fifth = np.quantile(pooled, 0.05, axis=0) - NormalDist().inv_cdf(0.05)
    ratios = [
        pooled.mean(axis=0) / diagnostics.mcse_mean(positions, coupled=coupled),
        (pooled.std(axis=0) - 1) / diagnostics.mcse_sd(positions, coupled=coupled),
        fifth / diagnostics.mcse_quantile(positions, 0.05, coupled=coupled),
    ]
    return np.sqrt(np.square(ratios).mean(axis=1))


def assert_calibrated(positions):
    # Four standard errors of the root mean square of 200 unit normals.
    assert errors_in_claimed_units(positions, coupled=True) == pytest.approx(1, abs=0.2)


def test_walkers_that_share_a_component(autoregression, rng):
    own, shared = (autoregression(rng, (600, walkers, REPLICATES), 5) for walkers in (16, 1))
    positions = np.sqrt(0.7) * own + np.sqrt(0.3) * shared
    assert_calibrated(positions)
    assert errors_in_claimed_units(positions, coupled=False)[0] > 2


def test_many_walkers_as_short_as_the_gate_allows(autoregression, rng):
    assert_calibrated(autoregression(rng, (100, 100, REPLICATES), 5))


def test_the_stretch_move(stretch, rng):
    start = rng.standard_normal((REPLICATES // 2, 12, 2))
    runs, _ = stretch(rng, lambda x: -0.5 * (x**2).sum(axis=-1), start, 1000)
    assert_calibrated(np.concatenate(runs, axis=2))
