import numpy as np
import pytest
import scipy.special

from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.tracing.rules import RULES, reference

UFUNCS = [name for name in RULES if isinstance(reference(name), np.ufunc) and name != "psi"]


@pytest.mark.parametrize("name", UFUNCS)
def test_each_rule_matches_numpy_and_differences(name, check_trace):
    ufunc, rng = reference(name), np.random.default_rng(0)
    points = np.array([[0.31, 0.62, 0.45, 0.83, 0.17, 0.74], [1.3, 2.6, 4.4, 1.9, 3.1, 1.7]])
    points = np.vstack([points, -points, points * [1, -1, 1, -1, 1, -1]])
    weights = rng.normal(size=3)

    def density(x):
        operands = x.reshape(2, 3)[: ufunc.nin]
        return np.sum(weights * ufunc(*operands)) + ufunc(*operands[:, 0])

    with np.errstate(all="ignore"):
        defined = [x for x in points if np.isfinite(density(x))]
    assert defined
    check_trace(density, defined)


def elementwise(ufunc, x):
    """The compiled function at each element: the gradient by the weights of a weighted sum."""
    n = len(x)
    target = as_differentiable(lambda v: v[:n] @ ufunc(v[n:]), (), "traced", np.ones(2 * n))
    target._fallback = None
    return target(np.concatenate([np.ones(n), x]))[1][:n]


@pytest.mark.parametrize("ufunc", [np.exp, np.log, np.log1p, scipy.special.log_expit])
def test_vectorised_functions_are_accurate_over_the_whole_range(ufunc):
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1.79e308, 709.7, -745.1]
    spread = rng.uniform(-750, 750, 3000), np.exp(rng.uniform(-740, 709, 3000))
    x = np.concatenate([edges, *spread, rng.normal(size=3000), 1 + rng.normal(0, 1e-6, 1000)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(elementwise(ufunc, x), ufunc(x), rtol=7e-16, atol=1e-323)


def test_a_value_that_is_not_chosen_cannot_spoil_the_gradient(check_trace):
    def density(x):
        with np.errstate(all="ignore"):
            dead = np.log(np.where(x > 0, x, 0.0))
            return (
                np.where(x > 0, np.sqrt(x), -x).sum() + np.logaddexp(dead, 0).sum() + np.sqrt(x)[0]
            )

    check_trace(density, [1.0, -2.0, 3.0])
