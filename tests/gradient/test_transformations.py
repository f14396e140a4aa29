import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemblemcmc import gradient
from ensemblemcmc.gradient.transformations.base import BACKWARD, FORWARD, Link
from ensemblemcmc.gradient.transformations.bounded import Bounded
from ensemblemcmc.targets.bounds import as_bounds
from tests.gradient.models import Case, funnel_density
from tests.support.truth import assert_moments


def low_rank(rng, dim):
    directions = np.linalg.qr(rng.normal(size=(dim, (dim + 1) // 2)))[0].T
    factors = rng.uniform(0.2, 5, len(directions))
    return gradient.LowRank(rng.uniform(0.5, 2, dim), directions, factors, rng.normal(size=dim))


def box(rng, dim):
    kinds = [None, (0, None), (None, -2), (-1, 5), (3, 4)]
    return Bounded(as_bounds([kinds[i] for i in rng.integers(len(kinds), size=dim)], dim))


MAKERS = {
    "diagonal": lambda rng, dim: gradient.Diagonal(rng.uniform(0.1, 9, dim), rng.normal(size=dim)),
    "dense": lambda rng, dim: gradient.Dense(rng.normal(size=(dim, dim)) + 6 * np.eye(dim), 2.0),
    "low rank": low_rank,
    "bounded": box,
}


def jacobian(function, point):
    offsets = 1e-6 * np.eye(len(point))
    return (function(point + offsets) - function(point - offsets)) / 2e-6


@pytest.mark.parametrize("kind", MAKERS)
@given(dim=st.integers(1, 20), seed=st.integers(0, 2**32))
def test_all_forms_agree_with_differences(kind, dim, seed):
    rng = np.random.default_rng(seed)
    transformation, (latent, slope) = MAKERS[kind](rng, dim), rng.normal(size=(2, dim))
    forward = transformation.forward
    (position,), (log_jacobian,) = forward(latent[None])
    (pulled,) = transformation.pull_back(latent[None], slope[None])
    np.testing.assert_allclose(transformation.inverse(position[None])[0], latent, atol=1e-9)
    determinant = np.linalg.slogdet(jacobian(lambda x: forward(x)[0], latent))[1]
    assert log_jacobian == pytest.approx(determinant, abs=1e-5)
    expected = jacobian(lambda x: forward(x)[0] @ slope + forward(x)[1], latent)
    np.testing.assert_allclose(pulled, expected, atol=1e-5)

    link = Link(latent, np.zeros(dim), np.zeros(dim), slope, np.ones(1))
    callback = transformation.callback(link)
    callback(FORWARD)
    callback(BACKWARD)
    np.testing.assert_allclose(link.position, position, atol=1e-12)
    np.testing.assert_allclose(link.latent_gradient, pulled, atol=1e-12)
    assert link.log_jacobian[0] == pytest.approx(1 + log_jacobian)


class NonCentred(gradient.Transformation):
    dim = 2

    def forward(self, z):
        return np.column_stack([z[:, 0], z[:, 1] * np.exp(z[:, 0] / 2)]), z[:, 0] / 2

    def inverse(self, x):
        return np.column_stack([x[:, 0], x[:, 1] * np.exp(-x[:, 0] / 2)])

    def pull_back(self, z, slopes):
        second = slopes[:, 1] * np.exp(z[:, 0] / 2)
        return np.column_stack([slopes[:, 0] + (second * z[:, 1] + 1) / 2, second])


def test_a_users_transformation_cures_the_funnel():
    result = gradient.sample(
        funnel_density, np.eye(2), warmup=200, draws=2000, rng=1, transformation=NonCentred()
    )
    assert_moments(result.positions[..., :1], 0, 3)
    assert not result.statistics["diverging"].any()


def test_mass_on_the_bounds_is_found_and_the_density_is_never_asked_beyond_them():
    def density(x):
        """Uniform, exponential downwards from -2, and Beta(1/2, 1/2)."""
        assert ((lower < x) & (x < upper)).all()
        return x[1] - np.log(x[2] * (1 - x[2])) / 2

    lower, upper = np.array([[1e6, -np.inf, 0], [1e6 + 1, -2, 1]])
    mean, sd = np.array([1e6 + 0.5, -3, 0.5]), np.sqrt([1 / 12, 1, 1 / 8])
    case = Case(density, (), mean, sd, list(zip(lower, upper, strict=True)))
    result = case.sample(
        gradient=lambda x: [0, 1, (x[2] - 0.5) / (x[2] * (1 - x[2]))], warmup=300, draws=1500
    )
    assert_moments(result.positions, mean, sd)


def test_finite_differences_stay_within_the_bounds():
    def density(x):
        if x[0] <= 0:
            raise ValueError("outside the table")
        return -x[0]

    options = {"gradient": "differences", "bounds": (0, None), "warmup": 50, "draws": 50}
    assert gradient.sample(density, [[1e-9], [1.0]], rng=1, **options).positions.min() > 0
