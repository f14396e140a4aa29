import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc import flows
from tests.flows.cases import jacobian, shaken

FLOWS = st.builds(
    shaken,
    dim=st.integers(1, 11),
    bins=st.sampled_from([0, 2, 7]),
    autoregressive=st.booleans(),
    hidden=st.sampled_from([(), (9,), (8, 5)]),
    size=st.just(0.07),
    seed=st.integers(0, 1000),
)


def latents(flow, count=13):
    """Wide enough to reach the splines' tails."""
    return np.random.default_rng(1).normal(0, 2, (count, flow.dim))


@given(FLOWS)
def test_the_inverse_undoes_the_map(flow):
    positions, log_dets = flow.forward(latents(flow))
    back, inverse_log_dets = flow.inverse(positions)
    np.testing.assert_allclose(back, latents(flow), atol=1e-7)
    np.testing.assert_allclose(inverse_log_dets, -log_dets, atol=1e-7)


@given(FLOWS)
def test_log_determinants_match_numerical_jacobians(flow):
    for point in latents(flow, 3):
        matrix = jacobian(lambda z: flow.forward(z)[0], point)
        assert flow.forward(point)[1] == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-5)


@given(FLOWS)
def test_a_point_does_not_depend_on_its_neighbours(flow):
    together = flow.forward(latents(flow))[0]
    np.testing.assert_array_equal([flow.forward(z)[0] for z in latents(flow)], together)


def test_the_spline_is_that_of_durkan_et_al():
    flow = shaken(1, bins=3, hidden=(), layers=1, size=0.7).replace(location=0, scale=1)
    shift, log_scale, *outputs = flow.parameters.reshape(2, 8, 8)[:, 0].ravel()[:10]
    widths, heights, slopes = np.split(np.exp(2 * np.arcsinh(np.array(outputs) / 2)), [3, 6])
    xs, ys = (8 * np.r_[0, each.cumsum()] / each.sum() - 4 for each in (widths, heights))
    z, d = np.linspace(-3.99, 3.99, 50), np.r_[1, slopes, 1]
    k = xs.searchsorted(z) - 1
    t, s = (z - xs[k]) / np.diff(xs)[k], (np.diff(ys) / np.diff(xs))[k]
    rise = (s * t**2 + d[k] * t * (1 - t)) / (s + (d[k + 1] + d[k] - 2 * s) * t * (1 - t))
    expected = shift + np.exp(log_scale) * (ys[k] + np.diff(ys)[k] * rise)
    np.testing.assert_allclose(flow.forward(z[:, None])[0][:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("make", [flows.realnvp, flows.spline_flow])
def test_a_new_flow_is_its_gaussian(make):
    mean, covariance = [1e3, -2], np.array([[4, 0.01], [0.01, 1e-4]])
    flow = make(2, location=mean, scale=np.linalg.cholesky(covariance))
    draws = flow.sample(20, rng=0).reshape(4, 5, 2)
    expected = stats.multivariate_normal(mean, covariance).logpdf(draws)
    np.testing.assert_allclose(flow.log_density(draws), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("distribution", "lower", "upper"),
    [
        (shaken(1, bins=5, size=0.4), -30, 30),
        (flows.FlowProposal(shaken(1, bins=5, size=0.4), defence=0.3), -300, 300),
        (flows.FlowProposal(shaken(1, bins=5), scale=1, bounds=[(2, 5)]), 2, 5),
    ],
)
def test_draws_follow_a_normalised_density(distribution, lower, upper):
    edges = np.linspace(lower, upper, 200_001)
    densities = np.exp(distribution.log_density((edges[1:, None] + edges[:-1, None]) / 2))
    cumulative = np.cumsum(densities * np.diff(edges))
    assert cumulative[-1] == pytest.approx(1, abs=1e-3)
    draws = distribution.sample(20_000, rng=0)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, edges[1:], cumulative)).pvalue > 1e-4


def test_files_and_pickles_keep_every_bit(tmp_path):
    flow = shaken(3, bins=4, autoregressive=True)
    flow.save(tmp_path / "flow.h5")
    for copy in flows.Flow.load(tmp_path / "flow.h5"), pickle.loads(pickle.dumps(flow)):
        assert copy.architecture == flow.architecture
        np.testing.assert_array_equal(copy.sample(9, rng=0), flow.sample(9, rng=0))


def test_a_file_of_another_kind_is_neither_read_nor_replaced(tmp_path):
    path = tmp_path / "result.h5"
    em.Result(np.ones((4, 2, 1)), np.ones((4, 2)), coupled=False, evaluations=8).save(path)
    for action in flows.Flow.load, flows.realnvp(2).save:
        with pytest.raises((ValueError, OSError), match="result"):
            action(path)
    assert em.Result.load(path).evaluations == 8


def test_threads_may_share_a_flow():
    flow = shaken(4, bins=4)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda seed: flow.sample(5000, seed), range(6)))
    np.testing.assert_array_equal(results, [flow.sample(5000, seed) for seed in range(6)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flows.realnvp(0), "dim"),
        (lambda: flows.realnvp(10**6), "at most 1000 dimensions"),
        (lambda: flows.realnvp(2, hidden=16), "hidden must list"),
        (lambda: flows.realnvp(2, hidden=(10**5, 10**5)), "limit is"),
        (lambda: flows.spline_flow(2, bins=1), "bins"),
        (lambda: flows.realnvp(2, scale=[[2, 1], [1, 2]]), "cholesky"),
        (lambda: flows.realnvp(2, location=[0, 0, 0]), "location must be"),
        (lambda: flows.realnvp(2).forward(np.zeros(3)), r"shape \(..., 2\)"),
        (lambda: flows.realnvp(2).log_density([0, np.nan]), "must be finite"),
        (lambda: flows.FlowProposal(flows.realnvp(2), defence=2), "at least 0 and at most 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
