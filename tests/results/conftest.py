import numpy as np
import pytest

import ensemblemcmc as em


@pytest.fixture
def make_result():
    """Independent draws of three normal parameters on very different scales."""

    def make(draws=500, walkers=8, **options):
        normal = np.random.default_rng(0).standard_normal((draws, walkers, 3))
        arguments = {
            "positions": normal * [1.0, 1e-3, 2e-22] + [0.0, 1126259462.4, 1e-21],
            "logdensities": -0.5 * (normal**2).sum(axis=2),
            "coupled": True,
            "evaluations": 12_345,
            "names": ["slope", "time", "strain"],
        }
        return em.Result(**arguments | options)

    return make
