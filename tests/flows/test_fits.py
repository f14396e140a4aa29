import numpy as np
import pytest
from scipy import stats

from ensemblemcmc import flows
from ensemblemcmc.flows.objectives import add_path_gradient, likelihood_loss
from tests.flows.cases import jacobian, mixture, normal_args, normal_gradient, shaken

KINDS = [shaken(3, bins, autoregressive) for bins in (0, 5) for autoregressive in (False, True)]
POINTS = np.random.default_rng(0).normal(0, 2, (11, 3))  # some are in the splines' tails


def assert_is_gradient(gradient, loss, flow):
    directions = np.random.default_rng(1).normal(size=(6, len(gradient)))
    slopes = jacobian(
        lambda t: loss(flow.replace(parameters=flow.parameters + t @ directions)), np.zeros(6), 1e-8
    )
    np.testing.assert_allclose(directions @ gradient, slopes, atol=1e-5 * abs(slopes).max())


@pytest.mark.parametrize("matching", [0.0, 4.0])
@pytest.mark.parametrize("flow", KINDS)
def test_the_likelihood_gradient_matches_differences(flow, matching):
    points = flow.forward(POINTS)[0]
    levels = flow.log_density(points) + np.linspace(-2.1, 2.1, len(points))

    def loss(moved):
        errors = abs(levels - moved.log_density(points))
        huber = np.where(errors < 1, errors**2 / 2, errors - 0.5)
        return np.mean(matching * huber - moved.log_density(points))

    workspace = flow.workspace()
    likelihood_loss(workspace.tile, points, levels, matching, np.empty(len(points)))
    assert_is_gradient(workspace.gradient, loss, flow)


@pytest.mark.parametrize("flow", KINDS)
def test_the_path_gradient_matches_differences(flow):
    def loss(moved):  # the parameters move the draws, and not the density
        draws = moved.forward(POINTS)[0]
        return np.mean(flow.log_density(draws) - np.sin(draws).sum(axis=1))

    workspace = flow.workspace()
    add_path_gradient(workspace.tile, POINTS, np.cos(flow.forward(POINTS)[0]))
    assert_is_gradient(workspace.gradient, loss, flow)


@pytest.mark.parametrize("flow", KINDS)
def test_neutra_pulls_gradients_back(flow):
    def pulled_back(latent):
        position, log_det = flow.forward(latent)
        return np.sin(position).sum() + log_det

    points = np.r_[POINTS, 14 * np.eye(3)]  # where the networks' inputs level off
    result = flows.NeuTra(flow).pull_back(points, np.cos(flow.forward(points)[0]))
    expected = [jacobian(pulled_back, point, 1e-7) for point in points]
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


def test_adam_takes_the_published_steps():
    adam, expected, mean, square = flows.Adam([1.0, -2.0], rate=0.1), np.array([1.0, -2.0]), 0, 0
    for step in range(1, 9):
        mean, square = 0.9 * mean + 0.1 * expected, 0.99 * square + 0.01 * expected**2
        expected = expected - 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
        adam.step(adam.parameters.copy())
        adam.step(np.array([np.nan, 1.0]))  # passed over
    np.testing.assert_allclose(adam.parameters, expected, atol=1e-6)


def test_shrinkage_holds_at_zero_what_only_noise_moves():
    adam, rng = flows.Adam(np.zeros(2), 0.01, shrinkage=0.8), np.random.default_rng(0)
    for _ in range(2000):
        adam.step(adam.parameters - [0, 5] + rng.normal(0, 0.1, 2))
    assert adam.parameters[0] == 0
    assert adam.parameters[1] > 3


def test_the_variational_loss_lands_on_the_evidence_without_noise():
    args = normal_args(3, mean=1.0, sd=0.5)
    fit = flows.fit_variational(flows.realnvp(3), mixture, args, gradient=normal_gradient, rng=0)
    assert (len(fit.losses), fit.evaluations) == (1500, 48_000)
    assert fit.losses[0] > 3
    np.testing.assert_allclose(fit.losses[-20:], -1.5 * np.log(2 * np.pi * 0.25), atol=5e-3)


@pytest.mark.parametrize("knows_densities", [False, True])
@pytest.mark.parametrize("make", [flows.realnvp, flows.spline_flow])
def test_weighted_draws_teach_a_curved_density(make, knows_densities):
    def truth(points):
        return stats.norm.logpdf([points[:, 0], points[:, 1] - points[:, 0] ** 2]).sum(axis=0)

    rng = np.random.default_rng(0)
    draws, exact = rng.uniform([-4, -4], [4, 16], (40_000, 2)), rng.normal(size=(4000, 2))
    exact[:, 1] += exact[:, 0] ** 2
    known = truth(draws) + 1e6 if knows_densities else None
    fit = flows.fit_draws(make(2), draws, np.exp(truth(draws)), known, rng=0)
    divergence = np.mean(truth(exact) - fit.flow.log_density(exact))  # a Gaussian's is 0.55
    assert abs(divergence) < (0.01 if knows_densities else 0.05)


def test_few_draws_are_not_overfitted():
    draws, fresh = np.split(np.random.default_rng(0).normal(size=(2200, 5)), [200])
    flow = flows.fit_draws(flows.spline_flow(5), draws, rng=0).flow
    assert np.mean(stats.norm.logpdf(fresh).sum(axis=1) - flow.log_density(fresh)) < 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((POINTS, -np.ones(11)), "From log weights"),
        ((POINTS, np.ones(3)), "one for each draw"),
        ((POINTS, None, np.full(11, np.nan)), "logdensities must be finite"),
        ((POINTS * [1, 0, 1],), "coordinate 1 is constant"),
        ((POINTS.T,), "draws must have shape"),
        ((POINTS[:0],), "there must be draws"),
    ],
)
def test_bad_draws_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        flows.fit_draws(flows.realnvp(3), *arguments)
