"""Every exact kernel against moments that are known from outside it."""

import numba
import numpy as np
import pytest

from ensemblemcmc import diagnostics, gradient
from ensemblemcmc.gradient.kernels import hmc, mala
from ensemblemcmc.gradient.transformations.bounded import Bounded
from tests.gradient.models import BATCHED_SKEWED, SKEWED, Case, funnel_density, normal
from tests.support import posteriors
from tests.support.truth import LIMIT, assert_matches_reference, assert_moments, errors_in_se

# Each with the thinning that makes its draws about as good as those of NUTS.
KERNELS = {
    "nuts": (gradient.NUTS(), 1),
    "plain nuts": (gradient.NUTS(harmonic=False), 1),
    "nuts without shortcuts": (gradient.NUTS(shortcuts=0), 1),
    "hmc": (gradient.HMC(), 1),
    "mala": (gradient.MALA(), 4),
    "mmala": (gradient.MMALA(), 4),
    "random walk": (gradient.RandomWalk(), 15),
}
CASES = {
    "one parameter": normal([1e-3], mean=5.0),
    "correlated": normal(np.geomspace(0.1, 10, 5), correlation=0.9),
    "skewed and bounded": SKEWED,
}


def assert_right(result, case, precision=0.02):
    assert_moments(result.positions, case.mean, case.sd, precision)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", KERNELS)
def test_moments(name, case):
    (kernel, thin), case = KERNELS[name], CASES[case]
    result = case.sample(kernel=kernel, warmup=1000 * thin, draws=20_000, thin=thin)
    assert_right(result, case)
    assert result.converged


@pytest.mark.parametrize(
    "case",
    [
        normal(np.geomspace(1e-8, 1e8, 9), correlation=0.5),
        normal([1e-4, 1e-4], correlation=0.99999, mean=1e4),
        normal(np.geomspace(0.1, 10, 60), correlation=0.95),
    ],
    ids=["sixteen decades", "thin and far from zero", "sixty correlated"],
)
def test_nuts_from_far_away(case):
    start = case.mean + 1000 * (case.starts() - case.mean)
    result = gradient.sample(case.logdensity, start, case.args, rng=1)
    assert_right(result, case, precision=0.05)
    assert result.converged
    assert result.statistics["n_steps"].mean() < 8


@pytest.mark.parametrize("posterior", posteriors.FILES)
@pytest.mark.parametrize("name", ["nuts", "hmc", "mala", "mmala", "random walk"])
def test_posteriordb(name, posterior):
    (kernel, thin), posterior = KERNELS[name], posteriors.load(posterior)
    thin *= 1 + (len(posterior.start) > 7)
    result = gradient.sample(
        posterior.logdensity,
        np.tile(posterior.start, (4, 1)),
        posterior.args,
        kernel,
        bounds=posterior.bounds,
        warmup=500 * thin,
        draws=1000,
        thin=thin,
        rng=1,
    )
    assert_matches_reference(result.positions, posterior, precision=0.07)


@pytest.mark.parametrize(
    "kernel",
    [
        gradient.NUTS(step_size=0.7, harmonic=True, shortcuts=0.99),
        gradient.NUTS(step_size=0.7, harmonic=True, shortcuts=0.5, max_depth=1),
    ],
)
def test_shortcuts_are_exact_on_a_target_that_is_neither_normal_nor_whitened(kernel):
    draws = SKEWED.chains().sample(kernel, 20_000, thin=4)
    assert_right(draws, SKEWED)
    assert draws.statistics["n_steps"].max() <= 4 * (2**kernel.max_depth - 1)


def test_shortcuts_renew_the_squares():
    result = CASES["correlated"].sample()
    squares = (result.positions - result.positions.mean(axis=(0, 1))) ** 2
    assert diagnostics.ess_mean(squares, coupled=False).min() > 0.45 * 8000
    assert diagnostics.ess_bulk(result.positions, coupled=False).min() > 8000
    assert result.statistics["n_steps"].mean() < 2.5


def test_long_trees_are_not_cut_short():
    chains = normal([1, 1], correlation=0.999).chains()
    assert gradient.warm_up(chains, gradient.NUTS(), 500, gradient.FisherDiagonal()).shortcuts == 0


@pytest.mark.parametrize("kernel", [gradient.MALA(), gradient.MMALA(metric=[[1.0]])])
def test_mala_enters_a_steep_tail(kernel):
    # In its free coordinate a half-normal falls off as exp(-exp(2 u) / 2).
    case = normal([1.0])._replace(
        mean=np.sqrt([2 / np.pi]), sd=np.sqrt([1 - 2 / np.pi]), bounds=(0, None)
    )
    result = case.sample(kernel=kernel, draws=50_000)
    assert_right(result, case)
    assert errors_in_se(result.positions > 3, 0.0027)[0] < LIMIT


def test_mmala_with_a_constant_metric():
    case = CASES["correlated"]
    rough = case.args[1] + np.diag(case.sd**-2)
    assert_right(case.sample(kernel=gradient.MMALA(metric=rough), draws=20_000, thin=10), case)


def skewed_metric(x):
    cross = -1 / x[0]
    return np.array([[3 * cross**2, 0, cross], [0, 8 / (x[1] * (1 - x[1])), 0], [cross, 0, 2.0]])


@pytest.mark.parametrize(("wrap", "draws"), [(numba.njit, 20_000), (lambda metric: metric, 2500)])
def test_mmala_with_a_varying_metric(wrap, draws):
    result = SKEWED.sample(kernel=gradient.MMALA(metric=wrap(skewed_metric)), draws=draws, thin=4)
    assert_right(result, SKEWED, precision=3 / draws**0.5)


def test_mmala_with_a_metric_that_ignores_the_bounds():
    half = np.sqrt([2 / np.pi] * 3)
    case = normal(np.ones(3))._replace(mean=half, sd=np.sqrt(1 - half**2), bounds=(0, None))
    result = case.sample(kernel=gradient.MMALA(metric=lambda x: np.eye(3)), draws=8000)
    assert_right(result, case, precision=0.03)
    assert result.converged


def many_at_once(kernel):
    return BATCHED_SKEWED.sample(64, kernel=kernel, warmup=150, draws=500)


@pytest.mark.parametrize("kernel", [gradient.HMC(steps=3), gradient.MALA()], ids=["hmc", "mala"])
def test_many_chains_at_once(kernel):
    assert_right(many_at_once(kernel), SKEWED, precision=0.05)


@pytest.mark.parametrize(
    ("module", "kernel"), [(hmc, gradient.HMC(steps=3)), (mala, gradient.MALA())]
)
def test_a_missing_hastings_term_is_caught(module, kernel, monkeypatch):
    # A batched target runs the kernel's source uncompiled, so the patch takes effect.
    monkeypatch.setattr(module, "energy", lambda point, momentum: -point.value[0])
    with pytest.raises(AssertionError, match="standard errors"):
        assert_right(many_at_once(kernel), SKEWED, precision=0.05)


def test_a_missing_jacobian_is_caught(monkeypatch):
    forward = Bounded.forward
    monkeypatch.setattr(Bounded, "forward", lambda self, x: (forward(self, x)[0], 0 * x[:, 0]))
    with pytest.raises(AssertionError, match="standard errors"):
        assert_right(many_at_once(gradient.MALA()), SKEWED, precision=0.05)


@pytest.mark.parametrize("name", ["nuts", "hmc", "mala"])
def test_a_wall_without_bounds_still_gives_the_truth(name):
    def half_normal(x):
        return -(x[0] ** 2) / 2 if x[0] > 0 else -np.inf

    case = Case(half_normal, (), np.sqrt([2 / np.pi]), np.sqrt([1 - 2 / np.pi]))
    result = case.sample(kernel=KERNELS[name][0], draws=20_000, thin=10)
    assert_right(result, case, precision=0.05)


def test_langevin_is_exact_for_a_normal_and_says_that_it_is_biased():
    case = CASES["correlated"]
    result = case.sample(kernel=gradient.UnderdampedLangevin(), draws=20_000, thin=4)
    assert_right(result, case)
    assert "biased" in str(result)


def test_the_bias_of_langevin_falls_with_the_square_of_its_step():
    def bias(step):
        kernel = gradient.UnderdampedLangevin(step_size=step)
        draws = SKEWED.chains().sample(kernel, 50_000, thin=round(4 / step))
        errors, standard_errors = errors_in_se(draws.positions, SKEWED.mean)
        return errors[0] * standard_errors[0], standard_errors[0]

    (coarse, coarse_error), (fine, fine_error) = bias(0.5), bias(0.25)
    assert coarse > 5 * coarse_error
    assert abs(fine - coarse / 4) < 5 * fine_error


@pytest.mark.parametrize("dim", [2, 10])
def test_the_funnel_is_never_called_converged(dim):
    divergences = 0
    for seed in range(10):
        start = np.random.default_rng(seed).uniform(-1, 1, (4, dim))
        result = gradient.sample(funnel_density, start, rng=seed)
        assert not result.converged
        assert "funnel" in " ".join(result.objections)
        if count := result.statistics["diverging"].sum():
            assert f"{count:,} of 8,000 transitions diverged" in " ".join(str(result).split())
        divergences += count
    assert divergences > 10
