import warnings

import numpy as np
import pytest


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("arviz")


@pytest.mark.parametrize(("draws", "chains"), [(500, 4), (8, 8), (5, 40)])
def test_every_array_is_laid_out_by_chain_and_draw(arviz, make_result, draws, chains):
    steps = np.arange(draws * chains * 2).reshape(draws, chains, 2)
    statistics = {"diverging": steps[..., 0] % 3 == 0, "pairs": steps}
    result = make_result(draws, chains, statistics=statistics)
    with warnings.catch_warnings(action="error"):
        data = result.to_arviz()
    expected = "InferenceData" if arviz.__version__.startswith("0.") else "DataTree"
    assert type(data).__name__ == expected
    assert tuple(data.posterior.data_vars) == result.names
    assert data.posterior["time"].dims == ("chain", "draw")
    np.testing.assert_array_equal(data.posterior["time"], result.positions[..., 1].T)
    np.testing.assert_array_equal(data.sample_stats["lp"], result.logdensities.T)
    np.testing.assert_array_equal(data.sample_stats["diverging"], statistics["diverging"].T)
    np.testing.assert_array_equal(data.sample_stats["pairs"], steps.swapaxes(0, 1))
    assert data.posterior.attrs["converged"] == result.converged


def test_the_summary_of_independent_chains_equals_arviz(arviz, make_result):
    if hasattr(arviz, "Numba"):
        arviz.Numba.disable_numba()  # with it, ArviZ 0.23's MCSE of the sd fails on NumPy 2.4
    positions = np.random.default_rng(3).gamma(2, size=(500, 8, 3))
    result = make_result(positions=positions, coupled=False)
    theirs, ours = arviz.summary(result.to_arviz(), round_to="none"), result.summary().columns()
    for heading in "mean", "sd", "mcse_mean", "mcse_sd", "ess_bulk":
        np.testing.assert_allclose(ours[heading], theirs[heading], 1e-7, err_msg=heading)
    np.testing.assert_allclose(ours["rhat"], theirs["r_hat"], 1e-7)


@pytest.mark.parametrize("name", ["chain", "draw", "m1/m2"])
def test_a_reserved_name_is_refused_rather_than_lost(arviz, make_result, name):
    with pytest.raises(ValueError, match=f"named '{name}'.*replace"):
        make_result(names=["a", name, "c"]).to_arviz()
