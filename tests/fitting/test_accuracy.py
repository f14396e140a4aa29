"""`fit` against known answers, from poor starts."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ensemblemcmc as em
from tests.fitting.targets import (
    assert_within_error,
    banana,
    fit,
    funnel,
    gaussian,
    mixture,
    normal,
)
from tests.support import posteriors
from tests.support.truth import assert_matches_reference

# A fifth of what emcee's default needs for 4,000 effective samples, without its warm-up.
BUDGETS = {
    "kidiq": 30e3,
    "kilpisjarvi": 30e3,
    "gauss_mix": 44e3,
    "arK": 57e3,
    "eight_schools": 12e4,
}


@pytest.mark.parametrize("name", posteriors.FILES)
def test_reference_posteriors(name):
    posterior = posteriors.load(name)
    density, args, bounds, start, *_ = posterior
    result = fit(density, start, args=args, bounds=bounds, ess=4000)
    assert result.converged
    assert result.evaluations < BUDGETS[name]
    assert_matches_reference(result.positions, posterior)


@pytest.mark.parametrize("dim", [1, 2, 30])
def test_a_correlated_gaussian_on_any_scale_from_far_away(dim):
    rng, scales = np.random.default_rng(dim), np.logspace(-20, 30, dim)
    root = scales[:, None] * rng.normal(size=(dim, dim))
    mean = 1000 * scales * rng.normal(size=dim)
    result = fit(
        gaussian, np.zeros(dim), args=(mean, np.linalg.inv(root / scales[:, None]) / scales)
    )
    assert_within_error(result, mean, np.linalg.norm(root, axis=1))
    assert result.evaluations < 20_000


@settings(max_examples=10)
@given(st.integers(-30, 30), st.floats(-1e6, 1e6), st.floats(-1e4, 1e4), st.integers(0, 1000))
def test_any_place_scale_and_start(exponent, place, start, seed):
    scale = 10.0**exponent
    result = fit(lambda x: normal(x / scale - place), [scale * (place + start)] * 2, rng=seed)
    assert_within_error(result, place * scale, scale)


def test_a_curved_ridge():
    assert_within_error(fit(banana, [3, -3]), [0, 1], [1, 1.5])


def test_the_stated_errors_cover_the_true_ones():
    known, errors = stats.gamma(2), []
    for seed in range(25):
        result = fit(
            lambda x: np.log(x).sum() - x.sum(),
            [9, 9, 9],
            bounds=[(0, None)] * 3,
            rng=seed,
            ess=1000,
        )
        summary = result.summary(quantiles=(0.01, 0.99))
        errors.append((summary.mean - 2) / summary.mcse_mean)
        for share, values in summary.quantiles.items():
            errors.append((values - known.ppf(share)) / summary.mcse_quantiles[share])
    assert np.mean(np.abs(errors) < 1.96) > 0.95 - 4 * (0.95 * 0.05 / np.size(errors)) ** 0.5
    assert np.std(errors) > 0.75  # nor are they padded


def test_heavy_tails():
    result = fit(lambda x: -3 * math.log1p(x @ x / 2), np.full(4, 50.0))
    assert result.converged
    summary = result.summary(quantiles=(0.01, 0.25, 0.95))
    for share, values in summary.quantiles.items():
        assert (np.abs(values - stats.t(2).ppf(share)) < 5 * summary.mcse_quantiles[share]).all()


def piled_at_edges(x):
    """Exponential, beta(1/2, 2) and uniform."""
    if x[0] <= 0 or not 0 < x[1] < 1 or not -3 < x[2] < 5:
        raise AssertionError("called outside the bounds")
    return -x[0] - math.log(x[1]) / 2 + math.log1p(-x[1])


def test_bounds_are_honoured_and_weighted_rightly():
    result = fit(piled_at_edges, [40, 0.999, 0], bounds=[(0, None), (0, 1), (-3, 5)])
    assert_within_error(result, [1, 0.2, 1], [1, stats.beta(0.5, 2).std(), 8 / 12**0.5])


def test_edges_that_only_the_density_knows_from_a_start_in_their_corner():
    result = fit(lambda x: -x.sum() if x.min() >= 0 else -np.inf, np.zeros(3))
    assert_within_error(result, 1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_mass_by_a_pole_that_only_the_density_knows(seed):
    def spiked(x):
        return -0.7 * math.log(x[0]) - x[0] - x[1] ** 2 / 2 if x[0] > 0 else -math.inf

    result = fit(spiked, [1.0, 1.0], rng=seed)
    assert result.converged
    share = (result.samples[:, 0] < stats.gamma(0.3).ppf(0.01)).mean()
    assert abs(share - 0.01) < 3.5 * (0.01 / 2000) ** 0.5


def test_a_start_outside_the_support():
    result = fit(lambda x: normal(x - 30) if x[0] > 2 else -np.inf, [1.0, 1.0])
    assert_within_error(result, 30, 1)


def assert_mixture(result, weights, means, scales):
    mean = weights @ means
    sd = np.sqrt(weights @ ((means - mean) ** 2 + scales[:, None] ** 2))
    assert_within_error(result, mean, sd)


@pytest.mark.parametrize("dim", [1, 6])
def test_a_second_mode_is_found_from_a_point_in_the_first(dim):
    modes = np.array([0.8, 0.2]), np.outer([0, 15], np.ones(dim)), np.array([1, 0.5])
    result = fit(mixture, np.zeros(dim), args=modes)
    assert_mixture(result, *modes)
    assert "2 peaks" in result.notes[-1]


def test_one_walker_is_enough_to_keep_a_mode_whatever_its_height():
    rng = np.random.default_rng(0)
    modes = np.array([0.6, 0.3, 0.1]), 200 * rng.normal(size=(3, 8)), np.array([1, 0.1, 5])
    homes = np.array([0] * 30 + [1, 2])
    initial = modes[1][homes] + modes[2][homes, None] * rng.normal(size=(32, 8))
    assert_mixture(fit(mixture, initial, args=modes), *modes)


def test_a_spike_within_a_slab():
    modes = np.array([0.5, 0.5]), np.zeros((2, 4)), np.array([1, 0.02])
    assert_mixture(fit(mixture, np.ones(4), args=modes), *modes)


def test_stranded_walkers_are_brought_back_and_mentioned():
    modes = np.array([1, 1e-30]), np.outer([0, 40], np.ones(3)), np.ones(2)
    initial = np.random.default_rng(0).normal(size=(32, 3))
    initial[:5] += 40
    result = fit(mixture, initial, args=modes)
    assert_within_error(result, 0, 1)
    assert "5 of 32 starting walkers, stranded" in result.notes[0]


@pytest.mark.parametrize("dim", [3, 10])
def test_a_funnel_is_right_or_says_that_it_is_not(dim):
    with warnings.catch_warnings(action="ignore", category=em.ConvergenceWarning):
        result = fit(funnel, np.ones(dim), max_evaluations=200_000)
    if not result.converged:
        return
    summary = result.summary(quantiles=(0.01, 0.99))
    assert abs(summary.mean[0]) < 4 * summary.mcse_mean[0]
    assert abs(summary.sd[0] - 3) < 4 * summary.mcse_sd[0]
    for share, values in summary.quantiles.items():
        assert abs(values[0] - 3 * stats.norm.ppf(share)) < 5 * summary.mcse_quantiles[share][0]


@pytest.mark.parametrize(
    ("density", "bounds"),
    [
        (lambda x: normal(x[:1]), None),
        (lambda x: -((x[0] + x[1]) ** 2), None),
        (lambda x: normal(x[:1]) - math.log(x[1]), [None, (0, 2)]),
        (lambda x: 0.0, None),
        (lambda x: x[0] - x[1] ** 2, None),
    ],
    ids=["unused parameter", "only a sum matters", "1/x at zero", "constant", "rising without end"],
)
def test_an_improper_posterior_never_converges(density, bounds):
    with pytest.warns(em.ConvergenceWarning, match="proper prior"):
        result = fit(density, [1.0, 1.0], bounds=bounds, max_evaluations=300_000)
    assert not result.converged


@pytest.mark.parametrize(
    ("density", "bounds"),
    [
        (lambda x: -math.log1p(abs(x[0])), None),
        (lambda x: normal(x) - math.log(x[0]) if x[0] > 0 else -math.inf, None),
        (lambda x: -math.log(2 - x[0]), (0, 2)),
    ],
    ids=["in the tails", "at a hidden edge", "at a bound that rounding cuts off"],
)
def test_a_logarithmic_divergence_is_named_early(density, bounds):
    with pytest.warns(em.ConvergenceWarning, match="x0, .*improper"):
        fit(density, [1.0], bounds=bounds, max_evaluations=150_000)


def test_a_proper_pole_at_a_bound_is_not_taken_for_one():
    result = fit(lambda x: -0.75 * math.log(2 - x[0]), [1.5], bounds=(1, 2))
    assert_within_error(result, 1.8, stats.beta(1, 0.25).std())
