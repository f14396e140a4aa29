import numpy as np
import pytest
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc import flows, gradient
from tests.flows.cases import funnel, mixture, normal_args, normal_gradient
from tests.support.truth import LIMIT, assert_moments, errors_in_se


@pytest.mark.parametrize("dim", [3, 10])
def test_the_funnel_is_sampled_into_its_neck(dim):
    result = flows.sample_neutra(funnel, np.random.default_rng(0).normal(size=(4, dim)), rng=0)
    v = result.positions[..., :1]
    assert_moments(np.dstack([v / 3, result.positions[..., 1:] * np.exp(-v / 2)]), 0, 1)
    assert errors_in_se(v < -6, stats.norm.cdf(-2))[0] < LIMIT
    ess = em.diagnostics.ess_bulk(v, coupled=False)[0]
    assert ess > max(5570, 0.045 * result.evaluations)
    assert result.converged


def test_centred_eight_schools_is_sampled_again_with_shorter_steps():
    effects, errors = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18.0]])

    def logdensity(p):
        prior = -(p[0] ** 2) / 50 - np.log1p(p[1] ** 2 / 25) - 8 * np.log(p[1])
        return prior - np.sum(((p[2:] - p[0]) / p[1]) ** 2 + ((effects - p[2:]) / errors) ** 2) / 2

    bounds = [(None, None), (0, None)] + [(None, None)] * 8
    starts = np.random.default_rng(0).uniform(1, 3, (4, 10))
    result = flows.sample_neutra(logdensity, starts, rng=0, bounds=bounds)
    assert result.converged
    # The 5% quantile and the median of tau, from posteriordb.
    assert errors_in_se(result.positions[..., 1:2] < [0.257, 2.747], [0.05, 0.5])[0].max() < LIMIT


def test_scales_far_from_one_with_a_strong_correlation():
    mean, sd = np.array([1e4, -3.0]), np.array([1e3, 1e-3])
    precision = np.linalg.inv(np.outer(sd, sd) * [[1, 0.9999], [0.9999, 1]])
    result = flows.sample_neutra(
        lambda x: -(x - mean) @ precision @ (x - mean) / 2,
        np.zeros((4, 2)),
        rng=0,
        gradient=lambda x: precision @ (mean - x),
        fit_steps=200,
        draws=1000,
    )
    assert_moments(result.positions, mean, sd)
    assert result.converged


def test_bounds_and_another_kernel():
    options = {"gradient": normal_gradient, "bounds": [(0, None)], "kernel": gradient.MALA()}
    result = flows.sample_neutra(mixture, np.ones((4, 1)), normal_args(1), 0, **options)
    assert_moments(result.positions, stats.halfnorm.mean(), stats.halfnorm.std())


def test_the_fit_is_counted_and_repeats_on_any_executor():
    def run(**options):
        options |= {"gradient": normal_gradient, "fit_steps": 100, "warmup": 0, "draws": 20}
        flow = flows.realnvp(2, scale=2)
        return flows.sample_neutra(mixture, np.eye(2), normal_args(2), 1, flow=flow, **options)

    serial, threaded = run(), run(executor=em.ThreadedExecutor(2))
    np.testing.assert_array_equal(serial.positions, threaded.positions)
    assert 0 < serial.evaluations - serial.statistics["n_steps"].sum() - 100 * 32 <= 4
    assert len(serial.metadata["losses"]) == 100


def test_a_flow_outside_the_support_is_named():
    def logdensity(x):
        return -((x[0] - 50) ** 2) if x[0] > 40 else -np.inf

    with pytest.raises(ValueError, match="start the flow at the target's location"):
        flows.fit_variational(flows.realnvp(1), logdensity, gradient=lambda x: 100 - 2 * x, rng=0)
