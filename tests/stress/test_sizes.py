"""Every sampler at extreme scales against analytic truth, and over a million steps."""

import tracemalloc

import numpy as np
import pytest

import ensemblemcmc as em
from ensemblemcmc import emcee, flows, gradient
from tests.gradient.models import normal
from tests.support.truth import assert_moments

# The means, the standard deviations, and a constant in the log density.
SCALES = {
    "tiny": ([0, 0, 0], [1e-100] * 3, 0),
    "huge": ([0, 0, 0], [1e100] * 3, 0),
    "mixed": ([0, 0, 0], [1e-100, 1, 1e100], 0),
    "offset": ([1e9, -1e12, 1e100], [1e-3, 1, 1e90], 0),
    "improbable": ([0, 0, 0], [1, 1, 1], -1e12),
}


def correlated(x, mean, sd, constant):
    z = (x - mean) / sd
    return constant - (z[0] ** 2 + (z[1] - 0.6 * z[0]) ** 2 / 0.64 + z[2] ** 2) / 2


def drop_in(start, args):
    sampler = emcee.EnsembleSampler(*start.shape, correlated, args=args)
    first = emcee.State(start, random_state=np.random.RandomState(1).get_state())
    sampler.run_mcmc(first, 2000)
    return sampler.get_chain()


SAMPLERS = {
    "state": lambda start, args: em.initialize(1, correlated, start, args).sample(2000).positions,
    "drop-in": drop_in,
    "fit": lambda start, args: em.fit(correlated, start[0], args, rng=1, progress=False),
    "nuts": lambda start, args: gradient.sample(correlated, start[:4], args, rng=1),
    "differences": lambda start, args: gradient.sample(
        correlated, start[:4], args, gradient="differences", rng=1
    ),
    "neutra": lambda start, args: flows.sample_neutra(correlated, start[:4], args, 1, fit_steps=99),
    "imh": lambda start, args: flows.sample_imh(correlated, start[:4], args, args[1], rng=1),
}


@pytest.fixture(params=SCALES)
def problem(request):
    mean, sd, constant = (np.array(part, float) for part in SCALES[request.param])
    return mean + sd * np.random.default_rng(0).normal(size=(32, 3)), (mean, sd, float(constant))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_scales_change_neither_the_answer_nor_the_cost(sampler, problem):
    draws, (mean, sd, _) = SAMPLERS[sampler](*problem), problem[1]
    if isinstance(draws, em.Result):
        assert draws.converged
        assert draws.evaluations < 50_000
        draws = draws.positions
    assert_moments(draws, mean, sd)


def test_laplace_on_any_scale(problem):
    start, (mean, sd, _) = problem
    found = gradient.laplace(correlated, start[0], problem[1])
    np.testing.assert_allclose((found.position - mean) / sd, 0, atol=0.02)
    np.testing.assert_allclose(np.sqrt(found.covariance.diagonal()), sd, rtol=0.05)


def test_a_million_steps_need_no_more_memory_than_a_tenth_of_them(tmp_path):
    def peak(steps):
        tracemalloc.start()
        normal([1.0]).sample(1, draws=100, thin=steps // 100, checkpoint=tmp_path / f"{steps}.h5")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)
    assert peak(10**6) < peak(10**5) + 200_000
