import numpy as np
import pytest

from ensemblemcmc import gradient
from tests.gradient.models import SKEWED, normal


def laplace(value, slope, initial, **options):
    return gradient.laplace(value, initial, gradient=slope, **options)


@pytest.mark.parametrize("sd", [[1.0], [1e-7, 1.0, 1e7], np.geomspace(1e-3, 1e3, 12)])
def test_a_normal_is_its_own_approximation(sd):
    case = normal(sd, correlation=0.99, mean=3.0)
    fit = gradient.laplace(case.logdensity, case.mean + 50 * case.sd, case.args)
    assert np.abs((fit.position - case.mean) / case.sd).max() < 1e-5
    lags = np.arange(len(sd))
    correlation = fit.covariance / np.outer(case.sd, case.sd)
    np.testing.assert_allclose(correlation, 0.99 ** np.abs(lags - lags[:, None]), atol=1e-4)
    assert fit.logdensity == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("jacobian", "mode"), [(True, [3, 2 / 7]), (False, [2, 1 / 5])])
def test_bounded_modes(jacobian, mode):
    fit = gradient.laplace(SKEWED.logdensity, [1, 0.9, 0], bounds=SKEWED.bounds, jacobian=jacobian)
    np.testing.assert_allclose(fit.position, [*mode, np.log(2 * mode[0])], rtol=1e-5)
    assert fit.logdensity == pytest.approx(SKEWED.logdensity(fit.position))
    assert fit.covariance[0, 0] == pytest.approx(1 / mode[0], rel=1e-3)


def test_follows_a_thin_curved_ridge():
    fit = laplace(
        lambda x: -((1 - x[0]) ** 2) - 1e4 * (x[1] - x[0] ** 2) ** 2,
        lambda x: [2 - 2 * x[0] + 4e4 * x[0] * (x[1] - x[0] ** 2), -2e4 * (x[1] - x[0] ** 2)],
        [-1.2, 1.0],
    )
    np.testing.assert_allclose(fit.position, 1, rtol=1e-5)


def test_leaves_a_saddle_and_keeps_the_best_start():
    well = lambda x: -((x[0] ** 2 - 1) ** 2) + x[0] ** 3 / 5  # noqa: E731
    slope = lambda x: -4 * x * (x**2 - 1) + 0.6 * x**2  # noqa: E731
    assert abs(laplace(well, slope, [0.0]).position[0]) > 0.9
    assert laplace(well, slope, [-2.0]).position[0] < 0
    assert laplace(well, slope, [[-2.0], [2.0], [-0.5]]).position[0] > 1


@pytest.mark.parametrize(
    ("value", "slope", "options", "message"),
    [
        (lambda x: -np.hypot(x[0], 1e-9), lambda x: -x / np.hypot(x, 1e-9), {}, "collapsed"),
        (lambda x: -abs(x[0]), lambda x: -np.sign(x), {}, "collapsed"),
        (lambda x: 0.0, lambda x: 0 * x, {}, "flat"),
        (lambda x: x[0], lambda x: 1 + 0 * x, {}, "without end"),
        (lambda x: x[0] if x[0] < 1 else -np.inf, lambda x: 1 + 0 * x, {}, "edge of the support"),
        (lambda x: -x[0], lambda x: 0 * x - 1, {"bounds": (0, 1), "jacobian": False}, "on a bound"),
    ],
)
def test_refusals(value, slope, options, message):
    with pytest.raises(gradient.LaplaceError, match=message):
        laplace(value, slope, [0.3], **options)


def test_the_approximation_serves_as_coordinates():
    case = normal([1e-6, 1e3], correlation=0.999)
    fit = gradient.laplace(case.logdensity, case.sd, case.args)
    result = case.sample(transformation=fit.transformation, adaptation=gradient.StepSizeOnly())
    assert result.converged
    assert result.statistics["n_steps"].mean() < 5
