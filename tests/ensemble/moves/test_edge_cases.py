"""Degenerate proposals, extreme scales and equivariance."""

import numpy as np
import pytest

import ensemblemcmc as em
from tests.support.ensembles import BUILT_IN, Counted, cloud, name_of, normal, start

STRETCH, DE, SNOOKER, GAUSSIAN = BUILT_IN
every_move = pytest.mark.parametrize("move", BUILT_IN, ids=name_of)


@pytest.mark.parametrize("move", [STRETCH, DE], ids=name_of)
def test_affine_equivariance(move):
    matrix, shift = cloud(3, 3, seed=5) + 3 * np.eye(3), np.array([5, -2, 9])
    plain = start(move=move).sample(32)
    mapped = start(
        lambda y: normal(np.linalg.solve(matrix, y - shift)), cloud() @ matrix.T + shift, move=move
    ).sample(32)
    assert np.array_equal(mapped.accepted, plain.accepted)
    np.testing.assert_allclose(mapped.positions, plain.positions @ matrix.T + shift, atol=1e-8)


@every_move
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 2.0**-83), ("f4", 2.0**83), ("f8", 1e-200), ("f8", 1e200)]
)
def test_rescaling_keeps_the_decisions(move, dtype, scale):
    def decisions(scale):
        initial = (cloud() * scale).astype(dtype)
        return start(lambda x: normal(x.astype(float) / scale), initial, move=move).sample(8)

    assert np.array_equal(decisions(scale).accepted, decisions(1).accepted)


@every_move
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_overflow_never_reaches_the_target(move, dtype):
    def flat(x):
        assert np.isfinite(x).all()
        return 0.0

    initial = (np.tanh(cloud()) * 0.6 * float(np.finfo(dtype).max)).astype(dtype)
    draws = start(flat, initial, move=move).sample(10)
    assert np.isfinite(draws.positions).all()
    assert draws.accepted.any()


def test_a_difference_that_overflows_still_gives_its_candidate():
    initial, move = np.array([[-1.0], [-0.9], [0.9], [1.0]]), em.DEMove(0.01)
    huge = start(lambda x: 0.0, initial * 1e308, move=move).sample(10)
    plain = start(lambda x: 0.0, initial, move=move).sample(10)
    np.testing.assert_allclose(huge.positions / 1e308, plain.positions)


@every_move
def test_a_large_constant_changes_no_decision(move):
    def decisions(constant):
        initial = cloud(dtype=np.float32)
        return start(lambda x: np.float32(constant), initial, move=move).sample(10).accepted

    assert np.array_equal(decisions(-1e10), decisions(0))


def test_snooker_skips_coincident_references():
    widths = []

    def batch(values, positions):
        widths.append(len(values))
        values[:] = -np.inf

    state = start(em.BatchedLogDensity(normal, batch), [[0]] * 7 + [[1]], move=SNOOKER)
    for _ in range(20):
        widths.clear()
        seen = state.step().snapshot()
        skipped = np.isfinite(seen.candidate_logdensities)
        assert 0 < skipped.sum() == 8 - sum(widths)
        assert 0 not in widths
        assert np.array_equal(seen.candidates[skipped], seen.positions[skipped])
        assert not np.any([seen.accepted, seen.acceptance_probabilities])


@pytest.mark.parametrize("shrinkage", [0.5, "auto"])
def test_shrinkage_fits_a_complement_that_is_too_small(shrinkage):
    target = Counted()
    start(target, cloud(6), move=em.GaussianReplacementMove(shrinkage)).step(5)
    assert target.calls == 6 * 6


@pytest.mark.parametrize("shift", [0, 0.1, 1e6])
@pytest.mark.parametrize(("shrinkage", "spread"), [(0, [1, 2, 3]), (0.5, 0), ("auto", 0)])
def test_a_singular_fit_skips_the_target_and_says_so(shift, shrinkage, spread):
    target = Counted()
    state = start(target, move=em.GaussianReplacementMove(shrinkage))
    state.synchronize(shift + cloud(16, 1) * spread + np.zeros(3), np.zeros(16))
    with pytest.warns(em.StalledWarning, match="could not make"):
        state.step(40)
    assert target.calls == 16


@pytest.mark.parametrize("shrinkage", [0, 0.3, 1, "auto"])
def test_the_gaussian_probability_is_that_of_the_stated_fit(shrinkage):
    from scipy.stats import multivariate_normal

    batches = []

    def batch(values, positions):
        batches.append(positions.copy())
        values[:] = 0

    initial = cloud() * [1, 3, 0.5] + 7
    target, move = em.BatchedLogDensity(lambda x: 0, batch), em.GaussianReplacementMove(shrinkage)
    seen = start(target, initial, move=move).step().snapshot()
    first = np.isin(seen.candidates[:, 0], batches[0][:, 0])
    sample = np.cov(initial[~first].T)
    sphere = np.trace(sample) / 3 * np.eye(3)
    covariance = sample * 11 / 8 if shrinkage == "auto" else sample + shrinkage * (sphere - sample)
    proposal = multivariate_normal(initial[~first].mean(axis=0), covariance)
    ratio = proposal.pdf(initial[first]) / proposal.pdf(seen.candidates[first])
    np.testing.assert_allclose(seen.acceptance_probabilities[first], np.minimum(ratio, 1))


def test_automatic_shrinkage_suits_an_ill_conditioned_target():
    scales = np.logspace(0, -3, 10)
    initial = cloud(100, 10) * scales
    automatic = start(lambda x: normal(x / scales), initial, move=GAUSSIAN).step(40)
    assert automatic.current_state().acceptance_rate > 0.3
    with pytest.warns(em.StalledWarning, match="accepted"):
        start(lambda x: normal(x / scales), initial, move=em.GaussianReplacementMove(0.5)).step(40)


def test_a_walker_outside_the_support_finds_it():
    initial = np.abs(cloud())
    initial[0, 0] = -0.1
    state = start(lambda x: normal(x) if x[0] > 0 else -np.inf, initial, move=DE).step(30)
    assert np.isfinite(state.current_state().logdensities).all()


def test_walkers_that_stay_outside_the_support_are_named():
    state = start(lambda x: -np.inf)
    assert not state.sample(5).accepted.any()
    with pytest.warns(em.StalledWarning) as caught:
        state.step(40)
    assert any("walkers [ 0,  1," in str(warning.message) for warning in caught)


@pytest.mark.parametrize("proposal", [np.zeros(3), (np.zeros(2), 0.0), (np.zeros(3), [0.0]), None])
def test_a_malformed_python_proposal_is_explained(proposal):
    class Wrong(em.Move):
        def propose(self, rng, position, complement):
            return proposal

    with pytest.raises(TypeError, match=r"must return \(candidate, log_hastings\)"):
        start(move=Wrong()).step()
