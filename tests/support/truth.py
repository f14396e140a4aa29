"""Compare draws with known values, using none of the package's own diagnostics."""

import numpy as np

from tests.support.posteriors import REFERENCE_DRAWS

BATCHES = 50
# With 50 batch means, a correct sampler exceeds this once in 130,000 comparisons.
LIMIT = 5.0


def errors_in_se(values, expected, expected_error=0.0):
    """The error of each mean of `values`, of shape (draws, walkers, k), and its standard error.

    Batches of whole sweeps allow for both autocorrelation and the coupling of walkers.
    """
    series = values.mean(axis=1, dtype=np.float64)
    means = np.array([batch.mean(axis=0) for batch in np.array_split(series, BATCHES)])
    error = np.hypot(means.std(axis=0, ddof=1) / np.sqrt(BATCHES), expected_error)
    return np.abs(series.mean(axis=0) - expected) / error, error


def assert_moments(positions, mean, sd, precision=0.05, reference_draws=np.inf):
    """Means and variances are right, in a run that resolves the means to `precision` sd."""
    standard = (positions - mean) / sd
    for name, values, expected in ("mean", standard, 0), ("variance", standard**2, 1):
        reference_error = values.std(axis=(0, 1)) / np.sqrt(reference_draws)
        errors, standard_error = errors_in_se(values, expected, reference_error)
        assert errors.max() < LIMIT, f"a {name} is off by {errors.max():.1f} standard errors"
        assert standard_error.max() < precision * (1 + expected), "too short to test anything"


def assert_matches_reference(positions, posterior, precision=0.05):
    values = posterior.reported(positions)
    mean, sd = posterior.summary("mean"), posterior.summary("sd")
    assert_moments(values, mean, sd, precision, REFERENCE_DRAWS)
    for name, share in ("q05", 0.05), ("q50", 0.5), ("q95", 0.95):
        reference_error = np.sqrt(share * (1 - share) / REFERENCE_DRAWS)
        errors, _ = errors_in_se(values < posterior.summary(name), share, reference_error)
        assert errors.max() < LIMIT, f"{name} is off by {errors.max():.1f} standard errors"
