import numpy as np
import pytest
from scipy.optimize import Bounds as SciPyBounds

from ensemblemcmc.targets.bounds import (
    as_bounds,
    contains,
    from_free,
    pull_back,
    require_inside,
    to_free,
)

PAIRS = [None, (0, None), (None, -3), (2, 5), (-1, 40), (-7, None), (None, 0.5), (-9, -8)]
BOX = as_bounds(PAIRS, len(PAIRS))
FREE = np.random.default_rng(0).normal(0, 3, (50, len(PAIRS)))


def test_the_maps_are_inverse_and_agree_on_the_jacobian():
    positions, log_jacobians = from_free(BOX, FREE)
    assert all(contains(BOX, position) for position in positions)
    free, back = to_free(BOX, positions)
    np.testing.assert_allclose(free, FREE, atol=1e-9)
    np.testing.assert_allclose(back, log_jacobians, atol=1e-9)


def test_jacobian_and_gradient_match_differences():
    slopes = (from_free(BOX, FREE + 1e-5)[0] - from_free(BOX, FREE - 1e-5)[0]) / 2e-5
    np.testing.assert_allclose(np.log(slopes).sum(axis=1), from_free(BOX, FREE)[1], atol=1e-5)

    def density(free):
        positions, log_jacobians = from_free(BOX, free)
        return np.sin(positions).sum(axis=-1) + log_jacobians

    steps = 1e-6 * np.eye(len(PAIRS))
    for free in FREE[:10] / 2:
        gradient = np.cos(from_free(BOX, free)[0])
        pull_back(BOX, free, gradient)
        expected = (density(free + steps) - density(free - steps)) / 2e-6
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "pair", [(-1e30, 1e30), (-1e10, None), (-1e300, 1e308), (0, 1e30), (0, None), (-1, 1e12)]
)
def test_distant_bounds_cost_no_precision(pair):
    bounds, positions = as_bounds([pair], 1), np.array([[1e-7], [0.3], [123.456]])
    np.testing.assert_allclose(
        from_free(bounds, to_free(bounds, positions)[0])[0], positions, 1e-13
    )


@pytest.mark.parametrize(
    "bounds",
    [
        [(0, None), (0, np.inf)],
        (0, None),
        np.array([[0, np.inf], [0, np.inf]]),
        {"a": (0, None), "b": [0, None]},
        SciPyBounds(0, np.inf),
        SciPyBounds([0, 0], [np.inf, np.inf]),
    ],
)
def test_forms_of_bounds(bounds):
    read = as_bounds(bounds, 2, ["a", "b"])
    assert (read.lower.tolist(), read.upper.tolist()) == ([0, 0], [np.inf, np.inf])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([(0, 1)] * 4, "expected 3, got 4"),
        (([0, 0, 0], [1, 1, 1]), "zip"),
        ([(0, 1), (2, 1), None], "lower bound of x1"),
        ([(0, 1), (1, 1), None], "fixed value"),
        ([(0, 1), (np.nan, 1), None], "lower bound of x1"),
        ([(0, 1), 3, None], "x1 has 3"),
        ({"y": (0, 1)}, "'y'"),
        (4, "not 4"),
    ],
)
def test_bad_bounds_are_explained(bounds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_bounds(bounds, 3)


def test_a_start_outside_is_named():
    with pytest.raises(ValueError, match=r"b = 0\.0 in row 1"):
        require_inside(as_bounds((0, 1), 2), np.array([[0.5, 0.5], [0.5, 0]]), ["a", "b"])
