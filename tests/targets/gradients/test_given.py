import cloudpickle
import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from ensemblemcmc.targets.gradients.factory import as_differentiable
from ensemblemcmc.targets.gradients.given import ValueAndGradient

SCALES = np.array([0.5, 1.0, 3.0])
START = np.array([[0.3, -1.0, 2.0], [0.0, 0.0, 0.0]])


def density(x, scales):
    total = 0.0
    for i in range(len(x)):
        x[i] /= scales[i]  # editing the argument is allowed
        total -= 0.5 * x[i] ** 2
    return total


def derivative(x, scales):
    return -x / scales**2


def joint(gradient, x, scales):
    if x[0] > 100:
        raise OverflowError("too far")
    total = 0.0
    for i in range(len(x)):
        gradient[i] -= x[i] / scales[i] ** 2
        total += 0.5 * gradient[i] * x[i]
    return total


FORMS = {
    "python": (density, derivative, False),
    "python joint": (density, ValueAndGradient(joint), False),
    "numba": (numba.njit(density), numba.njit(derivative), True),
    "numba joint": (ValueAndGradient(numba.njit(joint)), None, True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_fills_the_buffers_and_keeps_the_position(form):
    logdensity, gradient, is_compiled = FORMS[form]
    target = as_differentiable(logdensity, (SCALES,), gradient, START)
    target = cloudpickle.loads(cloudpickle.dumps(target))
    position, result, value = np.array([1.0, 2.0, 3.0]), np.full(3, np.nan), np.zeros(1)
    target.evaluator(position, result, value)()
    assert target.is_compiled == is_compiled
    assert value[0] == pytest.approx(-4.5)
    np.testing.assert_allclose(result, [-4, -2, -1 / 3])
    assert position.tolist() == [1, 2, 3]


def test_returned_arrays_are_freed():
    target = as_differentiable(FORMS["numba"][0], (SCALES,), FORMS["numba"][1], START)
    evaluate = target.evaluator(np.ones(3), np.zeros(3), np.zeros(1))
    _nrt_python.memsys_enable_stats()
    try:
        evaluate()
        counts = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert counts.alloc == counts.free > 0


@pytest.mark.parametrize("form", ["python joint", "numba joint"])
def test_exceptions_pass_through(form):
    target = as_differentiable(FORMS[form][0], (SCALES,), FORMS[form][1], START)
    with pytest.raises(OverflowError, match="too far"):
        target(np.full(3, 200.0))


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda x, s: x / s**2, "parameter 0 is 1.2, but differences .* give -1.2"),
        (lambda x, s: -x / s**2 * [1, 1, 1.01], "parameter 2"),
        (lambda x, s: x[:2], "must return 3 real numbers"),
        (lambda x, s: (0.0, x), "use ValueAndGradient"),
        (lambda x, s: x * [1, np.nan, 1], r"not finite for parameters \[1\]"),
        (ValueAndGradient(lambda g, x, s: joint(g, x, s) + 1), "constants included"),
    ],
)
def test_a_wrong_gradient_is_refused(gradient, message):
    with pytest.raises(ValueError, match=message):
        as_differentiable(density, (SCALES,), gradient, START)


@pytest.mark.parametrize("scale", [1e-21, 1e-6, 1.0, 1e9])
@pytest.mark.parametrize("dim", [2, 300])
def test_the_check_needs_no_scale(scale, dim):
    def logdensity(x):
        return -np.sum(np.cosh(x / scale))

    start = scale * np.random.default_rng(0).normal(size=(1, dim))
    as_differentiable(logdensity, (), lambda x: -np.sinh(x / scale) / scale, start)
    with pytest.raises(ValueError, match="gradient function is wrong"):
        as_differentiable(logdensity, (), lambda x: -1.1 * np.sinh(x / scale) / scale, start)


def test_a_kink_at_the_start_is_no_error():
    target = as_differentiable(lambda x: -max(x[0], 0), (), lambda x: -1.0 * (x > 0), [[0.0]])
    assert target([2.0])[1] == [-1]
