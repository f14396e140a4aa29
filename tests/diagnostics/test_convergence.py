import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ensemblemcmc.diagnostics import check_convergence, rhat

both_kinds = pytest.mark.parametrize("coupled", [False, True])


@both_kinds
def test_a_long_stationary_run_passes(autoregression, rng, coupled):
    verdict = check_convergence(autoregression(rng, (3001, 6, 4), 5), coupled=coupled, ess=2000)
    assert (verdict.converged, verdict.reasons, verdict.more_draws) == (True, (), 0)
    assert verdict.ess_bulk == pytest.approx(3600, rel=0.25)


def test_many_short_walkers_pass_although_their_single_rhat_does_not(autoregression, rng):
    positions = autoregression(rng, (300, 200, 3), 10)
    assert (rhat(positions, coupled=False) > 1.02).all()
    assert check_convergence(positions, coupled=True, ess=2000).converged


def test_walkers_that_are_too_short_fail_however_many_there_are(autoregression, rng):
    verdict = check_convergence(autoregression(rng, (100, 1000, 1), 20), coupled=True, ess=2000)
    (reason,) = verdict.reasons
    assert "fewer than 20 autocorrelation times of x0" in reason


@both_kinds
def test_the_estimate_of_more_draws_is_about_right(autoregression, rng, coupled):
    positions = autoregression(rng, (1000, 16, 3), 10)
    verdict = check_convergence(positions, coupled=coupled, ess=10_000)
    assert 1000 + verdict.more_draws == pytest.approx(10_000 * 10 / 16, rel=0.35)


def drifting(trace):
    trace += np.linspace(0.6, 0, len(trace))[:, None]


def one_in_another_mode(trace):
    trace[:, 3] += 10


def alternate_modes(trace):
    trace[:, ::2] += 10


def some_in_a_spike(trace):
    trace[:, ::8] *= 0.01


@both_kinds
@pytest.mark.parametrize("walkers", [16, 128])
@pytest.mark.parametrize("spoil", [drifting, one_in_another_mode, alternate_modes, some_in_a_spike])
def test_a_faulty_run_fails_and_names_the_parameter(autoregression, rng, spoil, walkers, coupled):
    positions = autoregression(rng, (1500, walkers, 2), 3)
    spoil(positions[..., 1])
    verdict = check_convergence(positions, coupled=coupled, names=["fine", "faulty"])
    assert not verdict.converged
    assert verdict.more_draws > 0
    assert all("faulty" in reason and "fine" not in reason for reason in verdict.reasons)


def test_copies_of_one_walker_count_once(autoregression, rng):
    positions = np.repeat(autoregression(rng, (2000, 1, 1), 4), 32, axis=1)
    verdict = check_convergence(positions, coupled=True, ess=2000)
    assert not verdict.converged
    assert verdict.ess_bulk == pytest.approx(500, rel=0.35)


@both_kinds
def test_defects_are_explained(rng, coupled):
    positions = rng.standard_normal((2000, 4, 3))
    positions[..., 0] = 1.0
    positions[5, 0, 2] = np.inf
    broken, fixed = check_convergence(positions, coupled=coupled).reasons
    assert "x2 are NaN or infinite" in broken
    assert "x0 has the same value" in fixed


def test_a_stranded_walker_fails_the_gate(rng):
    positions = rng.standard_normal((2000, 8, 1))
    logdensities = -0.5 * positions[..., 0] ** 2 - 50 * (np.arange(8) == 5)
    verdict = check_convergence(positions, logdensities, coupled=True)
    assert not verdict.converged
    assert verdict.stuck.stranded == (5,)
    assert verdict.reasons[0].startswith("Walker 5 stayed far below")


@both_kinds
@pytest.mark.parametrize("draws", [0, 1, 4, 19])
def test_a_tiny_run_asks_for_more(rng, draws, coupled):
    verdict = check_convergence(rng.random((draws, 500, 2)), coupled=coupled)
    assert "too few to judge" in verdict.reasons[0]
    assert draws + verdict.more_draws >= 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["a"]}, "each of 2 parameters"),
        ({"names": "ab"}, "each of 2 parameters"),
        ({"names": ["a", "a"]}, "'a' is repeated"),
        ({"ess": np.nan}, "ess must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        check_convergence(np.zeros((30, 4, 2)), coupled=True, **options)


@both_kinds
@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    arrays(
        np.float64,
        st.tuples(st.integers(0, 70), st.integers(1, 7), st.just(3)),
        elements=st.floats(-3, 3) | st.floats(),
    )
)
def test_any_draws_get_a_verdict(coupled, draws):
    verdict = check_convergence(draws[..., 1:], draws[..., 0], coupled=coupled, ess=2000)
    assert not verdict.converged
    assert verdict.reasons
    assert verdict.more_draws > 0
