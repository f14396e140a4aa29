import numpy as np
import pytest

from ensemblemcmc import ConvergenceWarning, gradient
from tests.gradient.models import SKEWED, python_normal, python_slope


def sample(logdensity=python_normal, initial=((0.5, 1), (1, 2)), **options):
    defaults = {"gradient": python_slope, "warmup": 30, "draws": 200, "rng": 1}
    return gradient.sample(logdensity, initial, **defaults | options)


def batched(function):
    return {"logdensity": gradient.BatchedValueAndGradient(function), "gradient": None}


def squares(x):
    return -0.5 * (x**2).sum(axis=-1)


def holed_slope(x):
    return np.where(x < -0.5, np.nan, -x)


MALA = gradient.MALA()
REFUSALS = [
    ({"initial": [1.0, 2.0]}, r"shape \(chains, dim\), not \(2,\)"),
    ({"initial": np.zeros((0, 2))}, r"shape \(chains, dim\)"),
    ({"initial": [[1.0], [1.0, 2.0]]}, "rows differ"),
    ({"initial": [[1.0, 1.0], [1.0, np.nan]]}, "row 1"),
    ({"initial": [[1j, 1.0]]}, "real numbers"),
    ({"bounds": (0.7, None), "names": ["a", "b"]}, "a = 0.5 in row 0"),
    ({"logdensity": lambda x: 0.0 if x[1] < 2 else -np.inf}, "chain 1 starts outside the support"),
    ({"logdensity": lambda x: np.nan}, "chain 0 starts where the density is undefined"),
    ({"logdensity": lambda x: -x}, "shape|scalar|number"),
    ({"gradient": lambda x: x * np.inf}, "gradient is not finite"),
    ({"gradient": holed_slope, "initial": [[1.0, 1.0]] * 5 + [[1.0, -1.0]]}, "x1 where chain 5"),
    ({"gradient": holed_slope}, "gradient is not finite at"),
    ({"gradient": lambda x: x}, "gradient function is wrong"),
    ({"gradient": lambda x: x[:1]}, "must return 2 real numbers"),
    ({"kernel": gradient.NUTS}, r"such as gradient.NUTS\(\)"),
    ({"kernel": gradient.HMC(step_size=(1, 2, 3))}, "3 step sizes for 2 chains"),
    ({"kernel": gradient.MMALA(metric=np.eye(3))}, r"metric must have shape \(2, 2\)"),
    ({"kernel": gradient.MMALA(metric=lambda x: np.eye(3))}, r"shape \(dim, dim\)"),
    ({"kernel": gradient.MMALA(metric=lambda x: -np.eye(2))}, "positive definite"),
    ({"kernel": gradient.RandomWalk(), "adaptation": gradient.FisherDiagonal()}, "needs gradients"),
    ({"adaptation": "diag"}, "adaptation must be"),
    ({"transformation": np.eye(2)}, "from_covariance"),
    ({"transformation": gradient.Diagonal([1.0])}, "has 1 parameters"),
    ({"executor": 4}, "executor must be"),
    ({"args": np.ones(3)}, "args must be a tuple"),
    ({"draws": -1}, "draws must be at least 0"),
    ({"thin": 0}, "thin must be at least 1"),
    ({"draws": 10**13, "warmup": 10**9}, "thinned by"),
    (batched(lambda x, _: (squares(x), -x)) | {"args": np.ones(1)}, "args must be a tuple"),
    (batched(squares), "returned shapes"),
    (batched(lambda x: (squares(x), x)) | {"kernel": MALA}, "gradient function is wrong"),
    (batched(lambda x: (squares(x), holed_slope(x))) | {"kernel": MALA}, "not finite at"),
    (batched(lambda x: (squares(x) + x.sum(), 1 - x)) | {"kernel": MALA}, "axes of its sums"),
]


@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[each[1] for each in REFUSALS])
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        sample(**options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gradient.NUTS(max_depth=0), "at least 1"),
        (lambda: gradient.NUTS(max_depth=31), "at most 30"),
        (lambda: gradient.NUTS(harmonic=True, step_size=2), "angle"),
        (lambda: gradient.NUTS(target_acceptance=80), "above 0 and below 1"),
        (lambda: gradient.HMC(jitter=1), "below 1"),
        (lambda: gradient.MALA(step_size=0), "above 0"),
        (lambda: gradient.MMALA(metric=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: gradient.UnderdampedLangevin(friction=-1), "above 0"),
        (lambda: gradient.Dense.from_covariance([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: gradient.Diagonal([1, 0]), "positive"),
        (lambda: gradient.LowRank([1, 1], [[1, 1]], [2]), "orthonormal"),
        (lambda: SKEWED.chains().step(gradient.NUTS()), "no step size"),
        (lambda: SKEWED.chains().move_to(np.zeros((3, 3)), np.zeros(3)), "each of 4 chains"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("kernel", [gradient.NUTS(), MALA, gradient.RandomWalk()], ids=repr)
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_an_undefined_region_is_avoided_and_objected_to(kernel, fault):
    result = sample(lambda x: python_normal(x) if x[0] > -1 else fault, kernel=kernel)
    assert result.positions[..., 0].min() > -1
    assert "-inf or NaN" in result.objections[0]


@pytest.mark.parametrize("kernel", [gradient.NUTS(max_depth=5), MALA], ids=repr)
def test_an_improper_density_does_not_converge(kernel):
    result = sample(
        lambda x: -(x[0] ** 2), gradient=lambda x: [-2 * x[0], 0], kernel=kernel, warmup=300
    )
    assert not result.converged


@pytest.mark.filterwarnings("error", "ignore::ensemblemcmc.ConvergenceWarning")
def test_overflow_in_a_wild_step_is_silent():
    result = sample(lambda x: np.sum(x - np.exp(x)), [[30.0]], gradient=lambda x: 1 - np.exp(x))
    assert np.isfinite(result.logdensities).all()


@pytest.mark.parametrize("share", [-0.1, 1])
def test_shortcuts_are_a_share(share):
    with pytest.raises(ValueError, match="shortcuts must be at least 0 and below 1"):
        gradient.NUTS(shortcuts=share)


def test_chains_that_disagree_are_warned_of():
    def two_modes(x):
        return -((abs(x[0]) - 10) ** 2) / 2

    options = {"gradient": lambda x: 10 * np.sign(x) - x, "draws": 1000}
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        sample(two_modes, [[-10.0], [10.0]], adaptation=gradient.StepSizeOnly(), **options)
