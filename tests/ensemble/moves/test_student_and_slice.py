"""The t moves and the slice move, against known distributions and with poorly fitted settings."""

import math
from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ensemblemcmc as em
from ensemblemcmc import kernels
from ensemblemcmc.ensemble.moves import student_mixture
from ensemblemcmc.ensemble.moves.chart import as_chart, from_chart, to_chart
from tests.support.ensembles import Counted, assert_same, cloud, name_of, normal, start
from tests.support.truth import assert_moments

BOUNDS = [(0, None), (0, 1), None]
WARP = [(1, 2, -0.3, 1.2), (0, 1, 0, 1), (0.5, 1.5, 0.4, 0.8)]


def moves(dim, **chart):
    """None of them matches the standard normal."""
    root = np.linalg.cholesky(0.1 + 1.1 * np.eye(dim))
    one = np.full(dim, 0.15), root
    two = [np.full(dim, 0.3), np.full(dim, -0.2)], [root, 0.8 * root], [3, 9]
    return [
        em.StudentTMove(*one, dof=1.5, **chart),
        em.StudentMixtureMove(*two, weights=[1, 3], **chart),
        em.CrankNicolsonMove(*one, step=0.7, **chart),
        em.CrankNicolsonMove(*two, weights=[1, 3], step=0.6, **chart),
        em.SliceMove(bounds=chart.get("bounds")),
        em.SliceMove(scale=0.3, max_steps=3, bounds=chart.get("bounds")),
    ]


every_move = pytest.mark.parametrize("move", moves(3), ids=name_of)


@numba.njit
def gamma_beta_normal(x):
    if x[0] <= 0 or not 0 < x[1] < 1:
        raise AssertionError("called outside the bounds")
    return 2 * math.log(x[0]) - x[0] + math.log(x[1]) + 4 * math.log1p(-x[1]) - x[2] ** 2 / 2


@pytest.mark.parametrize(("dim", "move"), [(dim, m) for dim in (1, 3, 12) for m in moves(dim)])
def test_standard_normal(dim, move):
    state = start(initial=cloud(32, dim), move=move).step(500)
    assert_moments(state.sample(1500, thin=2 * dim).positions, 0, 1)


@pytest.mark.parametrize("move", moves(3, bounds=BOUNDS, warp=WARP), ids=name_of)
def test_bounds_and_warp_keep_the_target(move):
    initial = np.random.default_rng(0).uniform(0.1, 0.9, (32, 3))
    state = start(gamma_beta_normal, initial, move=move).step(1000)
    sd = [3**0.5, stats.beta(2, 5).std(), 1]
    assert_moments(state.sample(1500, thin=10).positions, [3, 2 / 7, 0], sd)


@pytest.mark.parametrize("kind", [em.StudentMixtureMove, em.CrankNicolsonMove])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e9])
def test_a_proposal_that_is_the_target_is_always_accepted(kind, scale):
    means, roots = np.array([[0, 1], [3, -1]]), np.array([[[1, 0], [2, 0.5]], [[2, 0], [0, 1]]])
    parts = [stats.multivariate_t(m, r @ r.T, df=5) for m, r in zip(means, roots, strict=True)]

    def target(x):
        return np.log(0.2 * parts[0].pdf(x / scale) + 0.8 * parts[1].pdf(x / scale))

    move = kind(scale * means, scale * roots, dof=5, weights=[0.2, 0.8])
    state = start(target, scale * cloud(16, 2), move=move).step(3)
    np.testing.assert_allclose(state.current_state().acceptance_probabilities, 1, rtol=1e-9)
    positions = state.current_state().positions
    expected = [target(x) - 2 * np.log(scale) for x in positions]
    np.testing.assert_allclose(move.log_density(positions), expected, rtol=1e-9)


def test_the_moment_check_notices_a_broken_hastings_term():
    @kernels.jitable
    def propose(students, walker, complement):
        return 0.9 * student_mixture.propose(students, walker, complement)

    class Broken(em.StudentTMove):
        def kernel(self, layout):
            return super().kernel(layout)._replace(propose=propose)

    state = start(initial=cloud(32), move=Broken(np.zeros(3), np.eye(3)))
    with pytest.raises(AssertionError, match="variance is off"):
        assert_moments(state.sample(1500, thin=6).positions, 0, 1)


@given(st.floats(-3, 3), st.integers(0, 2))
def test_the_chart_is_invertible_and_knows_its_slope(point, i):
    chart = as_chart(BOUNDS, WARP, 3)
    back, log_slope = to_chart(chart, i, from_chart(chart, i, point))
    slope = (from_chart(chart, i, point + 1e-6) - from_chart(chart, i, point - 1e-6)) / 2e-6
    assert (back, log_slope) == pytest.approx((point, math.log(slope)), abs=1e-6)


@every_move
def test_a_saved_state_continues_bit_for_bit(move, tmp_path):
    state = start(move=move).step(5)
    state.save(tmp_path / "state.h5")
    assert_same(em.load(tmp_path / "state.h5", normal).sample(5), state.sample(5))


@every_move
def test_long_double_runs_uncompiled_to_the_same_place(move):
    wide = start(lambda x: -x @ x / 2, cloud(dtype=np.longdouble), move=move).sample(3)
    assert wide.positions.dtype == np.longdouble
    np.testing.assert_allclose(wide.positions, start(move=move).sample(3).positions, atol=1e-10)


def test_a_slice_sweep_that_fails_between_rounds_is_rolled_back():
    state = start(Counted(fail_at=16 + 60, fault=OSError()), move=em.SliceMove())
    with pytest.raises(OSError, match="walker"):
        state.step(3)
    state.recover()
    expected = start(Counted(), move=em.SliceMove()).step(3).snapshot()
    assert_same(state.step(3 - state.sweep_count).snapshot(), expected)


def test_a_slice_update_always_moves_and_takes_about_five_calls():
    target = Counted()
    assert start(target, cloud(32, 8), move=em.SliceMove()).sample(50).accepted.all()
    assert 4 < target.calls / (50 * 32) < 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cholesky": np.ones((3, 3))}, "np.linalg.cholesky"),
        ({"cholesky": np.eye(2)}, r"shape \(3, 3\)"),
        ({"mean": [0, np.nan, 0]}, "mean must be finite"),
        ({"dof": 0}, "dof must be positive"),
        ({"step": 1.5}, "step"),
        ({"warp": np.zeros((3, 4))}, "positive scale"),
        ({"bounds": [(0, 1)]}, "expected 3"),
    ],
)
def test_bad_settings_are_explained(change, message):
    with pytest.raises(ValueError, match=message):
        replace(em.CrankNicolsonMove(np.zeros(3), np.eye(3)), **change)


def test_a_move_of_another_dimension_is_refused():
    with pytest.raises(ValueError, match="in 3 dimensions"):
        start(move=moves(2)[0])
