import emcee
import numpy as np
import pytest

from ensemblemcmc.diagnostics import (
    StuckWalkerWarning,
    autocorrelation_function,
    autocorrelation_time,
)


@pytest.mark.parametrize("draws", [2, 3, 17, 193, 1000, 4097])
@pytest.mark.parametrize("time", [0.3, 1, 12, 300])
def test_equals_emcee(autoregression, rng, draws, time):
    positions = 50 + autoregression(rng, (draws, 5, 2), time)
    for factor in (5, 1.5, 40):
        expected = emcee.autocorr.integrated_time(positions, c=factor, tol=0)
        np.testing.assert_allclose(autocorrelation_time(positions, factor), expected, atol=1e-9)
    series = positions[:, 0, 0]
    expected = emcee.autocorr.function_1d(series)
    np.testing.assert_allclose(autocorrelation_function(series), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_recovers_a_known_time(autoregression, rng, unit):
    positions = unit * autoregression(rng, (10_000, 32, 1), 10)
    assert autocorrelation_time(positions) == pytest.approx(10, rel=0.1)


def test_a_frozen_walker_is_named(rng):
    positions = rng.standard_normal((300, 8, 2))
    positions[:, 5, 1] = 0.1
    with pytest.warns(StuckWalkerWarning, match="Walker 5 never moved in parameter 1"):
        times = autocorrelation_time(positions)
    assert times[0] < 2
    assert times[1] == np.inf
    with pytest.warns(StuckWalkerWarning, match="never changes"):
        assert np.isnan(autocorrelation_function(positions[:, 5, 1])).all()


def test_bad_input(rng):
    positions = rng.standard_normal((300, 8, 2))
    with pytest.raises(ValueError, match="no draws"):
        autocorrelation_time(positions[:0])
    with pytest.raises(ValueError, match="above 0"):
        autocorrelation_time(positions, 0)
    with pytest.raises(ValueError, match="1-D"):
        autocorrelation_function(positions)
    positions[4, 2, 1] = -np.inf
    with pytest.raises(ValueError, match="Walker 2 had NaN or infinite values in parameter 1"):
        autocorrelation_time(positions)
