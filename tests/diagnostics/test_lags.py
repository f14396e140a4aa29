import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc.diagnostics import lags


@given(
    draws=st.integers(2, 700),
    walkers=st.integers(1, 40),
    parts=st.integers(1, 2),
    stages=st.sampled_from([(4, 32), (16, 128), lags._STAGES]),
)
def test_every_attempt_equals_the_plain_sums(draws, walkers, parts, stages):
    rng, length = np.random.default_rng(draws), draws // parts
    values, centres = rng.normal(size=(draws, walkers)), rng.normal(size=(parts, walkers))
    series = np.hstack([values[:length] - centres[0], values[-length:] - centres[-1]][:parts])
    expected = [np.sum(series[lag:] * series[: length - lag]) for lag in range(length)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lags, "_STAGES", stages)
        for products in lags.growing_lag_products(values, centres):
            np.testing.assert_allclose(products, expected[: len(products)], 0, 1e-12 * expected[0])
    assert len(products) == length
