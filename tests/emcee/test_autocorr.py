import pickle

import emcee as original
import numpy as np
import pytest
from scipy.signal import lfilter

from ensemblemcmc.diagnostics import StuckWalkerWarning
from ensemblemcmc.emcee import autocorr

CHAIN = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(3000, 6, 2)), axis=0)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (CHAIN, {}),
        (CHAIN, {"c": 3}),
        (CHAIN[:, 0, 0], {}),
        (CHAIN[..., 0], {}),
        (CHAIN[:, 0], {"has_walkers": False}),
    ],
)
def test_estimates_equal_emcees(x, options):
    expected = original.autocorr.integrated_time(x, **options)
    np.testing.assert_allclose(autocorr.integrated_time(x, **options), expected, rtol=1e-9)


def test_the_pieces_equal_emcees():
    function = autocorr.function_1d(CHAIN[:, 0, 0])
    np.testing.assert_allclose(function, original.autocorr.function_1d(CHAIN[:, 0, 0]), atol=1e-12)
    sums = 2 * function.cumsum() - 1
    assert autocorr.auto_window(sums, 5) == original.autocorr.auto_window(sums, 5)
    assert [autocorr.next_pow_two(n) for n in (0, 1, 8, 9)] == [1, 1, 8, 16]


def test_long_doubles_keep_their_small_differences():
    narrow = 1 + 1e-16 * CHAIN.astype(np.longdouble)
    np.testing.assert_allclose(
        autocorr.integrated_time(narrow), autocorr.integrated_time(CHAIN), 0.01
    )


def test_a_frozen_walker_is_named():
    chain = CHAIN.copy()
    chain[:, 4] = 1
    with (
        pytest.warns(StuckWalkerWarning),
        pytest.raises(autocorr.AutocorrError, match="Walker 4 never moved") as caught,
    ):
        autocorr.integrated_time(chain)
    assert np.isinf(pickle.loads(pickle.dumps(caught.value)).tau).all()


def test_short_chains_are_flagged_whatever_tol_says(caplog):
    with pytest.warns(autocorr.ShortChainWarning):
        autocorr.integrated_time(CHAIN[:200], tol=0)
    with pytest.raises(autocorr.AutocorrError):
        autocorr.integrated_time(CHAIN[:2])
    autocorr.integrated_time(CHAIN[:200], quiet=True)
    assert "shorter than 50 times" in caplog.text
