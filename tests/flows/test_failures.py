"""A density that raises or is NaN: forgiven far from the posterior, and not beside it."""

import math

import numba
import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import flows, gradient
from tests.support.truth import assert_moments

STARTS = np.array([[-1.0, -0.5], [-0.5, 1.0], [-1.5, 0.5], [-0.7, -1.0]])


class Fragile:
    """A standard normal that fails where `fails(position)`."""

    def __init__(self, fails, fault=np.linalg.LinAlgError):
        self.fails, self.fault, self.calls = fails, fault, 0

    def __call__(self, x):
        self.calls += 1
        if not self.fails(x):
            return -(x @ x) / 2
        if isinstance(self.fault, float):
            return self.fault
        raise self.fault("mine")


def is_far(x):
    return abs(x).max() > 6


def imh(density):
    return flows.sample_imh(density, STARTS, rng=1, compile=False)


def nuts(density, **options):
    """Its transformation makes the first steps wild."""
    wide = gradient.Diagonal(np.full(2, 50.0))
    settings = {"gradient": np.negative, "warmup": 200, "draws": 600, "transformation": wide}
    return gradient.sample(density, STARTS, rng=1, **settings | options)


def assert_forgiven(result):
    assert result.converged
    assert_moments(result.positions, 0, 1, precision=0.1)
    assert "far from the posterior" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("sample", "fault"),
    [(imh, np.linalg.LinAlgError), (imh, math.nan), (nuts, IndexError), (nuts, OverflowError)],
)
def test_a_far_failure_is_outside_the_support(sample, fault):
    density = Fragile(is_far, fault)
    assert_forgiven(result := sample(density))
    assert sample is nuts or result.evaluations == density.calls


@pytest.mark.parametrize(("sample", "fault"), [(imh, math.nan), (nuts, ValueError)])
@pytest.mark.parametrize("fails", [lambda x: x[0] > 2.5, lambda x: 0.2 < x[0] < 0.3])
def test_a_failure_beside_or_among_the_draws_is_objected_to(sample, fault, fails):
    with pytest.warns(em.ConvergenceWarning, match="some may have been cut off"):
        assert not sample(Fragile(fails, fault)).converged


def test_other_errors_and_failures_at_the_start_pass_through():
    with pytest.raises(KeyError):
        nuts(Fragile(is_far, KeyError))
    with pytest.raises(np.linalg.LinAlgError):
        imh(Fragile(lambda x: x[0] < -1.2))


@numba.njit(cache=True)
def compiled(slope, x):
    if max(abs(x[0]), abs(x[1])) > 6:
        raise ValueError("mine")
    slope[0], slope[1] = -x[0], -x[1]
    return -(x[0] ** 2 + x[1] ** 2) / 2


def test_a_compiled_density_is_forgiven_alike_on_threads_and_when_resumed(tmp_path):
    density = gradient.ValueAndGradient(compiled)
    assert_forgiven(whole := nuts(density, gradient=None))
    options = {"gradient": None, "checkpoint": tmp_path / "run.h5"}
    nuts(density, draws=10, executor=em.ThreadedExecutor(2), **options)
    resumed = nuts(density, **options)
    np.testing.assert_array_equal(resumed.positions, whole.positions)
    assert (resumed.notes, resumed.evaluations) == (whole.notes, whole.evaluations)


def test_only_the_failing_rows_of_a_batch_are_lost():
    scalar = Fragile(is_far)
    density = gradient.BatchedValueAndGradient(lambda x: (np.array([*map(scalar, x)]), -x))
    assert_forgiven(nuts(density, gradient=None, kernel=gradient.HMC(steps=3)))


def test_a_climb_steps_back_from_a_failure():
    def density(x):  # Newton's first step overshoots zero
        return 3 * math.log(x[0]) - x[0]

    found = gradient.laplace(density, [20.0], gradient=lambda x: 3 / x - 1)
    np.testing.assert_allclose([found.position[0], found.covariance[0, 0]], 3, rtol=1e-4)
