import math

import cloudpickle
import numba
import numpy as np
import pytest

from ensemblemcmc.targets.batched import BatchedLogDensity
from ensemblemcmc.targets.gradients.factory import as_differentiable


def hyperbolic(x, scales):
    return -np.sum(np.cosh(x / scales))


def hyperbolic_batch(values, positions, scales):
    values[:] = -np.cosh(positions / scales).sum(axis=1)


@pytest.mark.parametrize(
    "function",
    [hyperbolic, numba.njit(hyperbolic), BatchedLogDensity(hyperbolic, hyperbolic_batch)],
)
def test_steps_suit_each_parameters_scale(function):
    scales = np.geomspace(1e-21, 1e6, 70)  # more than one batch holds
    start, position = scales * np.random.default_rng(0).normal(size=(2, 70))
    target = as_differentiable(function, (scales,), "differences", start)
    value, gradient = cloudpickle.loads(cloudpickle.dumps(target))(position)
    assert value == pytest.approx(hyperbolic(position, scales))
    np.testing.assert_allclose(gradient * scales, -np.sinh(position / scales), atol=1e-4)


def test_one_side_serves_at_the_edge_of_the_support():
    target = as_differentiable(
        lambda x: 2 * x[0] if x[0] <= 1 else -np.inf, (), "differences", [0.5]
    )
    assert target([1.0])[1] == pytest.approx(2)
    assert target([1.5])[0] == -np.inf


def test_steps_stay_within_the_limits():
    def density(x):
        return math.log(x[0]) + math.log(1 - x[0])

    target = as_differentiable(density, (), "differences", [0.5], limits=(0, 1))
    assert target([1e-9])[1] == pytest.approx(1e9, rel=0.2)
    assert target([1 - 1e-9])[1] == pytest.approx(-1e9, rel=0.2)


@pytest.mark.parametrize("gradient", ["differences", "traced", lambda x: 3 - 2 * x])
@pytest.mark.parametrize("gap", [1e-4, 1e-9, 2.3e-16])
def test_no_check_reaches_a_limit(gradient, gap):
    seen = []

    def density(x, note=seen.append):
        if type(x) is np.ndarray:
            note(x.copy())
        return np.sum(3 * x - x**2)

    start = [1 + gap, 2 - gap]
    target = as_differentiable(density, (), gradient, start, limits=(1, 2))
    list(target.at_each([start] * 2))
    assert 1 < np.min(seen) <= np.max(seen) < 2


def test_an_unknown_method_is_refused():
    with pytest.raises(TypeError, match=r"one of .*'differences'"):
        as_differentiable(np.sum, (), "numerical", [1.0])
