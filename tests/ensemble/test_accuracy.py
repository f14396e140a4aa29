"""Every move against values known from outside the package."""

import math
from dataclasses import dataclass

import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import kernels
from tests.support import posteriors
from tests.support.ensembles import BUILT_IN, MIXTURE, MOVES, cloud, name_of, normal, start
from tests.support.truth import assert_matches_reference, assert_moments

every_move = pytest.mark.parametrize("move", MOVES, ids=name_of)


@numba.njit
def gaussian(x, mean, whitening):
    total = 0.0
    for i in range(len(x)):
        white = 0.0
        for j in range(i + 1):
            white += whitening[i, j] * (x[j] - mean[j])
        total -= white * white / 2
    return total


@numba.njit
def gamma_beta_uniform(x):
    if x[0] <= 0 or not 0 < x[1] < 1 or abs(x[2]) > 1:
        return -np.inf
    return 2 * math.log(x[0]) - x[0] + math.log(x[1]) + 4 * math.log1p(-x[1])


@numba.njit
def banana(x):
    return -(x[0] ** 2 + (x[1] - x[0] ** 2 / 4) ** 2) / 2


def draws_of(state, thin=10):
    """After a warm-up, so that a wrong move has forgotten even an exact start."""
    return state.step(200 * thin).sample(1500, thin=thin).positions


@every_move
@pytest.mark.parametrize("dim", [1, 2, 5, 20])
def test_standard_normal(move, dim):
    state = start(initial=0.1 * cloud(max(16, 6 * dim), dim), move=move)
    assert_moments(draws_of(state, thin=max(4, dim // 2)), 0, 1)


@every_move
@pytest.mark.parametrize(
    ("mean", "scales"),
    [(0, [1e-8, 1e-2, 1e3, 1e9]), ([1e9, -1e9, 1e8, 0], [1, 2, 1, 3]), (0, [1e-150] * 4)],
    ids=["badly scaled", "far from the origin", "tiny"],
)
def test_correlated_gaussian(move, mean, scales):
    root = np.array(scales)[:, None] * np.linalg.cholesky(0.9 + 0.1 * np.eye(4))
    mean = mean + np.zeros(4)
    initial = mean + cloud(32, 4) @ root.T
    if isinstance(move, em.DESnookerMove) and max(scales) > 1e3 * min(scales):
        # It projects on the widest coordinate, so it needs company to move the others freely.
        move = em.MoveMixture([move, em.DEMove()], [4, 1])
    state = start(gaussian, initial, args=(mean, np.linalg.inv(root)), move=move)
    assert_moments(draws_of(state), mean, scales)


@every_move
def test_bounded_and_skewed(move):
    initial = np.random.default_rng(0).uniform(0.1, 0.9, (48, 3))
    state = start(gamma_beta_uniform, initial, move=move)
    assert_moments(draws_of(state, 20), [3, 2 / 7, 0], np.sqrt([3, 10 / 392, 1 / 3]))


@every_move
def test_banana(move):
    state = start(banana, cloud(32, 2), move=move)
    assert_moments(draws_of(state), [0, 1 / 4], np.sqrt([1, 9 / 8]))


@pytest.mark.parametrize("walkers", [8, 40], ids=["summed", "from a fit"])
def test_walk_move(walkers):
    scales = np.array([1e-8, 1, 1e9])
    root, mean = scales[:, None] * np.linalg.cholesky(0.9 + 0.1 * np.eye(3)), np.array([0, 1e6, 0])
    initial = mean + cloud(walkers, 3) @ root.T
    state = start(gaussian, initial, args=(mean, np.linalg.inv(root)), move=em.WalkMove())
    assert_moments(draws_of(state), mean, scales)


def test_float32_with_threefry_and_an_odd_count():
    from randomgen import ThreeFry

    state = start(initial=cloud(23, 4, np.float32), move=MIXTURE, rng=ThreeFry(1))
    positions = draws_of(state)
    assert positions.dtype == np.float32
    assert_moments(positions, 0, 1)


@every_move
@pytest.mark.parametrize("name", posteriors.FILES)
def test_posteriordb(move, name):
    posterior = posteriors.load(name)
    dim = len(posterior.start)
    initial = posterior.start + 1e-3 * cloud(8 * dim, dim)
    warm = start(posterior.logdensity, initial, args=posterior.args).step(1500).snapshot()
    thin = {"gauss_mix": 4, "eight_schools": 100}.get(name, 15)
    state = start(posterior.logdensity, warm.positions, args=posterior.args, move=move, rng=2)
    assert_matches_reference(state.sample(1000, thin=thin).positions, posterior)


def test_stretch_acceptance_on_a_normal():
    state = start(initial=cloud(32, 2)).step(1000)
    assert 0.6 < state.current_state().acceptance_rate[0] < 0.8


@dataclass(frozen=True)
class WrongHastings(kernels.KernelMove):
    move: kernels.KernelMove

    @property
    def groups(self):
        return self.move.groups

    def kernel(self, layout):
        kernel = self.move.kernel(layout)
        right = kernel.propose

        @kernels.jitable
        def propose(parameters, walker, complement):
            return 0.9 * right(parameters, walker, complement)

        return kernel._replace(propose=propose)


@pytest.mark.parametrize("move", [BUILT_IN[0], *BUILT_IN[2:]], ids=name_of)
def test_a_hastings_term_wrong_by_a_tenth_is_noticed(move):
    state = start(normal, 0.1 * cloud(30, 5), move=WrongHastings(move))
    with pytest.raises(AssertionError, match="variance is off"):
        assert_moments(draws_of(state, thin=4), 0, 1)


class Autoregressive(em.Move):
    """An asymmetric proposal, so that the factor that a Python move returns matters."""

    def propose(self, rng, position, complement):
        centre = complement.mean(axis=0)
        candidate = centre + 0.5 * (position - centre) + rng.normal(size=len(position))
        forward, back = candidate - centre / 2 - position / 2, position - centre / 2 - candidate / 2
        return candidate, (forward @ forward - back @ back) / 2


def test_a_python_move():
    state = start(initial=cloud(16, 2), move=Autoregressive())
    assert_moments(state.step(50).sample(1500).positions, 0, 1)
