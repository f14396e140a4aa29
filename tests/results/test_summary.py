import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemblemcmc import diagnostics
from ensemblemcmc.results.rounding import interval, rounded


@pytest.mark.parametrize("coupled", [False, True])
def test_each_column_is_what_its_heading_says(make_result, coupled):
    positions = np.random.default_rng(5).gamma(2, size=(501, 8, 3))
    result = make_result(501, positions=positions, coupled=coupled)
    columns = result.summary(quantiles=[0.025, 0.5]).columns()
    expected = {"mean": result.samples.mean(axis=0), "sd": result.samples.std(axis=0, ddof=1)}
    for heading, share in ("2.5%", 0.025), ("50%", 0.5):
        expected[heading] = np.quantile(result.samples, share, axis=0)
        expected[f"mcse_{heading}"] = diagnostics.mcse_quantile(positions, share, coupled=coupled)
    for name in "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "rhat":
        expected[name] = getattr(diagnostics, name)(positions, coupled=coupled)
    assert columns.keys() == expected.keys()
    for heading, column in columns.items():
        np.testing.assert_allclose(column, expected[heading], 1e-12, err_msg=heading)


def test_the_table_keeps_the_digits_that_matter(make_result):
    summary = make_result().summary()
    headings, *rows = (line.split() for line in str(summary).splitlines()[:4])
    assert [row[0] for row in rows] == ["slope", "time", "strain"]
    for name, *cells in rows:
        exact = summary[name]
        for heading, cell in zip(headings[:5], cells, strict=False):
            assert abs(float(cell) - exact[heading]) < 0.006 * exact["sd"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.floats(-1e11, 1e11), st.floats(-290, 290))
def test_rounding_errs_by_under_a_hundredth_of_the_spread(deviate, power):
    spread = 10**power
    text = rounded(deviate * spread, spread)
    assert abs(float(text) - deviate * spread) < 0.006 * spread
    assert len(text) < 25


def test_an_interval_shares_one_power_of_ten():
    assert interval(0.9e-21, 1.234e-21, 1.5e-21) == r"$1.23_{-0.33}^{+0.27}\times 10^{-21}$"
    assert interval(-3.5, -3.25, 10) == "$-3.25_{-0.25}^{+13.25}$"
    assert interval(2.5, 2.5, 2.5) == "2.5"


@pytest.mark.filterwarnings("error")
def test_a_runaway_or_broken_parameter_spoils_only_its_own_row(make_result):
    positions = make_result().positions.copy()
    positions[..., 1] = 10.0 ** np.linspace(0, 300, 4000).reshape(500, 8)
    positions[9, 2, 2] = np.inf
    summary = make_result(positions=positions).summary()
    assert summary["slope"] == make_result().summary()["slope"]
    assert np.isfinite(list(summary["time"].values())).all()
    assert np.isnan(list(summary["strain"].values())).all()
    assert "NOT CONVERGED" in str(summary)


def test_percentages_are_refused(make_result):
    with pytest.raises(ValueError, match=r"0\.95 for 95%"):
        make_result().summary(quantiles=[16, 84])
