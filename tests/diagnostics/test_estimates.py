import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemblemcmc import diagnostics

STATISTICS = {
    "rhat": (diagnostics.rhat, "rhat", {}),
    "ess_bulk": (diagnostics.ess_bulk, "ess", {"method": "bulk"}),
    "ess_tail": (diagnostics.ess_tail, "ess", {"method": "tail", "prob": (0.05, 0.95)}),
    "ess_mean": (diagnostics.ess_mean, "ess", {"method": "mean"}),
    "mcse_mean": (diagnostics.mcse_mean, "mcse", {"method": "mean"}),
    "mcse_sd": (diagnostics.mcse_sd, "mcse", {"method": "sd"}),
    "mcse_quantile": (
        partial(diagnostics.mcse_quantile, probability=0.16),
        "mcse",
        {"method": "quantile", "prob": 0.16},
    ),
}
OURS = [ours for ours, _, _ in STATISTICS.values()]


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings(action="ignore"):
        arviz = pytest.importorskip("arviz")
    if hasattr(arviz, "Numba"):
        arviz.Numba.disable_numba()  # with it, ArviZ 0.23's MCSE of the sd fails on NumPy 2.4
    return arviz


def assert_equals_arviz(arviz, positions):
    for label, (ours, name, options) in STATISTICS.items():
        with warnings.catch_warnings(action="ignore"):
            expected = [np.squeeze(getattr(arviz, name)(x, **options)) for x in positions.T]
        np.testing.assert_allclose(ours(positions, coupled=False), expected, 1e-7, err_msg=label)


def with_rejections(rng, positions, rate):
    moved = rng.random(positions.shape[:2]) > rate
    last_move = np.maximum.accumulate(moved * np.arange(len(positions))[:, None])
    return np.take_along_axis(positions, last_move[..., None], axis=0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    draws=st.integers(4, 40) | st.integers(41, 1500),
    chains=st.integers(2, 9),
    time=st.sampled_from([0.2, 1, 4, 30, 500]),
    rejection=st.sampled_from([0, 0.3, 0.8]),
    seed=st.integers(0, 2**32),
)
def test_independent_chains_equal_arviz(
    arviz, autoregression, draws, chains, time, rejection, seed
):
    rng = np.random.default_rng(seed)
    positions = autoregression(rng, (draws, chains, 3), time)
    positions[..., 1] = np.exp(2 * positions[..., 1])
    positions[..., 2] += np.arange(chains)
    assert_equals_arviz(arviz, with_rejections(rng, positions, rejection * (draws > 40)))


@pytest.mark.parametrize("draws", [200, 201])
def test_constant_discrete_and_frozen_draws_equal_arviz(arviz, rng, draws):
    positions = rng.standard_normal((draws, 4, 5))
    positions[..., 0] = 2.0
    positions[..., 1] = rng.poisson(2, (draws, 4))
    positions[..., 2] = rng.random((draws, 4)) < 0.3
    positions[:, 0, 3] = 0.25
    positions[7, 1, 4] = np.nan
    assert_equals_arviz(arviz, positions)


@pytest.mark.parametrize(("draws", "time"), [(9001, 3), (9000, 900), (70_001, 900), (30_000, 1e5)])
def test_long_chains_equal_arviz(arviz, autoregression, rng, draws, time):
    """They are cut into pieces, and need each further attempt at more lags."""
    assert_equals_arviz(arviz, autoregression(rng, (draws, 3, 1), time))


@pytest.mark.parametrize("crowded", [20, 2000])
def test_draws_that_differ_in_their_last_bits_are_ranked_as_by_arviz(arviz, rng, crowded):
    positions = rng.standard_normal((1000, 4, 1))
    chosen = rng.choice(positions.size, crowded, replace=False)
    positions.flat[chosen] = np.repeat([0.5, -1.5], crowded // 2) + 1e-15 * rng.permutation(crowded)
    assert_equals_arviz(arviz, positions)


@pytest.mark.parametrize("coupled", [False, True])
def test_units_do_not_matter(autoregression, rng, coupled):
    positions = autoregression(rng, (400, 8, 2), 6)
    for label, (statistic, _, _) in STATISTICS.items():
        expected = statistic(positions, coupled=coupled)
        for scale, shift in ((1e-200, 0), (1e200, 0), (1e-3, 1e6)):
            unit = scale if label.startswith("mcse") else 1
            actual = statistic(scale * positions + shift, coupled=coupled)
            np.testing.assert_allclose(actual, unit * expected, rtol=1e-4, err_msg=label)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.longdouble])
def test_any_real_array_is_read_and_left_unchanged(rng, dtype, coupled):
    positions = rng.integers(1000, size=(50, 6, 2)).astype(float)
    other = np.asfortranarray(positions, dtype)
    other.flags.writeable = False
    for statistic in OURS:
        assert (statistic(other, coupled=coupled) == statistic(positions, coupled=coupled)).all()


@pytest.mark.parametrize("draws", [0, 1, 3])
def test_too_few_draws_give_nan(rng, draws):
    for statistic in OURS:
        assert np.isnan(statistic(rng.random((draws, 4, 2)), coupled=True)).all()


def test_bad_input_names_the_mend():
    with pytest.raises(ValueError, match=r"x\[:, None, :\] for a single chain"):
        diagnostics.rhat(np.zeros((100, 3)), coupled=False)
    with pytest.raises(TypeError, match="real numbers"):
        diagnostics.rhat(np.zeros((100, 3, 1), complex), coupled=False)
    with pytest.raises(ValueError, match="masked entries"):
        diagnostics.rhat(np.ma.masked_equal(np.eye(9)[..., None], 1), coupled=False)
    with pytest.raises(ValueError, match=r"0\.95 for 95%"):
        diagnostics.mcse_quantile(np.zeros((100, 3, 1)), 95, coupled=False)


def test_memory_does_not_grow_with_the_number_of_parameters(rng):
    positions = rng.standard_normal((2000, 16, 40))
    diagnostics.check_convergence(positions[:50], coupled=True)
    peaks = []
    for dim in 4, 40:
        tracemalloc.start()
        diagnostics.check_convergence(positions[..., :dim], coupled=True)
        peaks.append(tracemalloc.get_traced_memory()[1] / positions[..., 0].nbytes)
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1 < 14
