import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc import gradient
from tests.gradient.models import SKEWED, Case, funnel_density, normal, normal_density
from tests.support.truth import assert_moments

ADAPTATIONS = [
    gradient.FisherDiagonal(),
    gradient.FisherLowRank(),
    gradient.StanWindows(),
    gradient.StanWindows(dense=True),
    gradient.StepSizeOnly(),
]


def learned(case, adaptation=None, steps=1000):
    chains = case.chains()
    gradient.warm_up(chains, gradient.NUTS(), steps, adaptation)
    return chains.preconditioner


def condition(case, preconditioner):
    variances = np.linalg.eigvals(case.args[1] @ preconditioner.covariance).real
    return variances.max() / variances.min()


@given(st.sampled_from(ADAPTATIONS), st.integers(0, 200) | st.integers(0, 10**6))
def test_windows_fill_the_warm_up(adaptation, steps):
    windows = adaptation.windows(steps)
    assert sum(window.steps for window in windows) == steps
    assert all(window.steps > window.learns for window in windows if window.steps or window.learns)
    assert not windows[-1].learns


def test_stans_windows_are_stans():
    lengths = [window.steps for window in gradient.StanWindows().windows(1000)]
    assert lengths == [75, 25, 50, 100, 200, 500, 50]


@pytest.mark.parametrize("adaptation", ADAPTATIONS, ids=repr)
def test_each_adaptation_gives_the_truth(adaptation):
    result = SKEWED.sample(adaptation=adaptation, draws=5000)
    assert_moments(result.positions, SKEWED.mean, SKEWED.sd)


def test_fisher_finds_normal_scales_exactly_and_stan_roughly():
    case = normal(np.geomspace(1e-3, 1e3, 7))
    np.testing.assert_allclose(learned(case, steps=60).scale, case.sd, rtol=1e-6)
    np.testing.assert_allclose(learned(case, gradient.StanWindows()).scale, case.sd, rtol=0.15)


@pytest.mark.parametrize("adaptation", [None, gradient.StanWindows(dense=True)], ids=repr)
def test_correlations_are_whitened(adaptation):
    case = normal([0.01, 1, 100], correlation=0.999)
    assert condition(case, learned(case, adaptation)) < 2


def test_one_wide_direction_among_many_costs_a_low_rank():
    covariance = np.eye(80) + 5
    args = np.zeros(80), np.linalg.inv(covariance)
    case = Case(normal_density, args, args[0], np.sqrt(covariance.diagonal()))
    preconditioner = learned(case, steps=400)
    assert len(preconditioner.factors) < 10
    assert condition(case, preconditioner) < 2.5


@pytest.mark.parametrize(
    "kernel",
    [gradient.HMC(), gradient.MALA(), gradient.MALA(target_acceptance=0.9), gradient.RandomWalk()],
    ids=repr,
)
def test_the_step_size_reaches_its_target(kernel):
    result = normal(np.geomspace(0.1, 10, 8)).sample(kernel=kernel, warmup=4000)
    acceptance = result.statistics["acceptance_rate"].mean()
    assert acceptance == pytest.approx(kernel.target_acceptance, abs=0.05)


def test_a_given_step_size_is_kept():
    result = SKEWED.sample(kernel=gradient.HMC(step_size=0.25), warmup=100, draws=5)
    assert (result.statistics["step_size"] == 0.25).all()


def test_late_divergences_raise_the_target_and_are_reported():
    result = gradient.sample(funnel_density, np.eye(2), rng=1)
    assert any("raised from 0.8 to 0.9" in note for note in result.notes)


@pytest.mark.parametrize("warmup", [1, 2, 19, 20, 33])
@pytest.mark.parametrize("kernel", [gradient.NUTS(), gradient.RandomWalk()], ids=repr)
def test_short_warm_ups_of_one_chain_work(kernel, warmup):
    result = SKEWED.sample(1, kernel=kernel, warmup=warmup, draws=3)
    assert np.isfinite(result.logdensities).all()
    assert not result.converged
