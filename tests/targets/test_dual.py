import math

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.targets.dual import chain, derivative, value, variables


@jitable
def model(x, y, z):
    total = 0.0  # a float that becomes dual
    for k in range(3):
        total += (x - k) * y / (2 + z * z)
    if x > y:
        total -= math.sqrt(x) * math.exp(-y) + 1 / z
    elif y >= 2:
        return 7
    total *= chain(z, math.sin(value(z)), math.cos(value(z)))
    return total + math.log(x) ** 2 + math.atan(y * z) - math.log1p(abs(1 - 3 * z)) + y**-0.6


def complex_model(x, y, z):
    total = sum((x - k) * y / (2 + z * z) for k in range(3))
    if x.real > y.real:
        total -= np.sqrt(x) * np.exp(-y) + 1 / z
    elif y.real >= 2:
        return 7 + 0j
    folded = (1 - 3 * z) * np.sign(1 - 3 * z.real)
    return total * np.sin(z) + np.log(x) ** 2 + np.arctan(y * z) - np.log(1 + folded) + y**-0.6


@numba.njit
def value_and_gradient(x, y, z):
    result = model(*variables((x, y, z)))
    return value(result), [derivative(result, i) for i in range(3)]


@given(st.tuples(*[st.floats(0.4, 3)] * 3))
def test_gradients_equal_the_complex_step_on_every_branch(point):
    result, gradient = value_and_gradient(*point)
    expected = [complex_model(*(point + 1e-30j * unit)).imag * 1e30 for unit in np.eye(3)]
    np.testing.assert_allclose(result, model(*point), rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(gradient, expected, rtol=1e-11, atol=1e-11)
