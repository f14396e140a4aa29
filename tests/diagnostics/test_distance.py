import numpy as np
import pytest

from ensemblemcmc.diagnostics import jensen_shannon_distance, jensen_shannon_divergence


def test_equal_bins_match_scipy_on_histograms(rng):
    from scipy.spatial.distance import jensenshannon

    first, second = rng.standard_normal(5000), 0.3 + rng.standard_normal(3000)
    edges = np.histogram_bin_edges(np.concatenate([first, second]), 120)
    expected = jensenshannon(np.histogram(first, edges)[0], np.histogram(second, edges)[0], base=2)
    assert jensen_shannon_distance(first, second, equal_bins=120) == pytest.approx(expected)


def test_matches_the_integral_despite_an_outlier(rng):
    grid, step = np.linspace(-10, 10, 2001, retstep=True)
    p, q = (np.exp(-0.5 * (grid - mean) ** 2) / np.sqrt(2 * np.pi) for mean in (0, 1))
    expected = (p * np.log2(2 * p / (p + q))).sum() * step
    first, second = rng.standard_normal((5000, 20, 1)), 1 + rng.standard_normal((80_000, 1))
    first[0, 0] = 1e9
    assert jensen_shannon_divergence(first, second) == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("equal_bins", [None, 50])
def test_runs_from_zero_for_the_same_set_to_one_for_disjoint_sets(rng, equal_bins):
    samples = np.column_stack([rng.random(500), np.ones(500)])
    assert (jensen_shannon_distance(samples, samples, equal_bins=equal_bins) == 0).all()
    assert jensen_shannon_distance(samples, samples + 2, equal_bins=equal_bins) == pytest.approx(1)


def test_bad_input():
    with pytest.raises(ValueError, match="same parameters"):
        jensen_shannon_distance(np.zeros((9, 2)), np.zeros((9, 3)))
    with pytest.raises(ValueError, match="second must hold samples"):
        jensen_shannon_distance([1.0], [])
    with pytest.raises(ValueError, match="NaN or infinite"):
        jensen_shannon_distance([1.0, np.nan], [1.0])
