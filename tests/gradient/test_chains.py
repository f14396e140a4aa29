"""Stepping, alternating and recovering."""

import os
import signal
import threading
import time

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblemcmc as em
from ensemblemcmc import gradient
from tests.gradient.models import SKEWED, assert_same_draws, normal, python_normal, python_slope
from tests.support.truth import assert_moments

KERNELS = [
    gradient.NUTS(step_size=0.3),
    gradient.HMC(step_size=0.3),
    gradient.MALA(step_size=0.5),
    gradient.MMALA(step_size=0.5, metric=np.eye(3) + 0.5),
    gradient.UnderdampedLangevin(step_size=0.2),
    gradient.RandomWalk(step_size=0.5),
]
NUTS = KERNELS[0]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
@given(lengths=st.lists(st.integers(0, 9), min_size=1, max_size=4))
def test_how_steps_are_divided_changes_nothing(kernel, lengths):
    chains = SKEWED.chains()
    parts = gradient.Draws.concatenate([chains.sample(kernel, length) for length in lengths])
    assert_same_draws(parts, SKEWED.chains().sample(kernel, sum(lengths)))
    assert chains.steps == sum(lengths)


def test_thinning_and_stepping_follow_the_same_path():
    every, thinned = SKEWED.chains().sample(NUTS, 12), SKEWED.chains().sample(NUTS, 4, thin=3)
    np.testing.assert_array_equal(thinned.positions, every.positions[2::3])
    steps = every.statistics["n_steps"].reshape(4, 3, -1).sum(axis=1)
    np.testing.assert_array_equal(thinned.statistics["n_steps"], steps)
    chains = SKEWED.chains()
    acceptance = chains.step(NUTS, 12)
    np.testing.assert_allclose(chains.positions, every.positions[-1], rtol=1e-14)
    np.testing.assert_allclose(acceptance, every.statistics["acceptance_rate"].mean(axis=0))


def test_a_chain_does_not_depend_on_the_others():
    few, many = SKEWED.chains(2).sample(NUTS, 20), SKEWED.chains(5).sample(NUTS, 20)
    np.testing.assert_array_equal(few.positions, many.positions[:, :2])


def test_chains_from_one_point_and_other_seeds_differ():
    start = np.tile(SKEWED.mean, (3, 1))
    runs = [gradient.Chains(SKEWED.logdensity, start, rng=rng) for rng in (1, 2, None)]
    ends = [chains.sample(gradient.NUTS(step_size=0.05), 5).positions[-1, :, 0] for chains in runs]
    assert len(np.unique(ends)) == 9


def test_a_copy_continues_alike():
    chains = SKEWED.chains()
    kernel = gradient.warm_up(chains, gradient.NUTS(), 100)
    copy = cloudpickle.loads(cloudpickle.dumps(chains))
    assert_same_draws(copy.sample(kernel, 20), chains.sample(kernel, 20))


def test_alternating_kernels_keeps_the_target():
    chains, visited = SKEWED.chains(16), []
    gradient.warm_up(chains, gradient.NUTS(), 200)
    kernels = [kernel for kernel in KERNELS if not kernel.notes]
    for _ in range(300):
        for kernel in kernels:
            chains.step(kernel)
        visited.append(chains.positions)
    assert_moments(np.array(visited), SKEWED.mean, SKEWED.sd)
    np.testing.assert_allclose(chains.logdensities, list(map(SKEWED.logdensity, chains.positions)))


def test_alternating_with_a_step_written_in_python():
    chains, visited = SKEWED.chains(32), []
    kernel = gradient.warm_up(chains, gradient.MALA(), 200)
    for _ in range(400):
        chains.step(kernel)
        rng, old = chains.generator(), chains.latent_logdensities
        proposed = chains.latent + rng.normal(size=(32, 3))
        new = chains.evaluate(proposed)
        accept = np.log(rng.random(32)) < new - old
        chains.move_to(
            np.where(accept[:, None], proposed, chains.latent), np.where(accept, new, old)
        )
        visited.append(chains.positions)
    assert_moments(np.array(visited), SKEWED.mean, SKEWED.sd)


def test_new_coordinates_leave_the_chains_in_place():
    chains = SKEWED.chains()
    positions, logdensities = chains.positions, chains.logdensities
    chains.transformation = gradient.Diagonal([2, 3, 4], location=1.0)
    chains.preconditioner = gradient.Dense.from_covariance(np.eye(3) + 5)
    np.testing.assert_allclose(chains.positions, positions)
    np.testing.assert_allclose(chains.logdensities, logdensities)


@pytest.mark.parametrize("kernel", [gradient.NUTS(), gradient.HMC(), gradient.RandomWalk()])
def test_evaluations_are_counted_and_densities_are_the_users(kernel):
    calls = []

    def density(x):
        calls.append(x)
        return python_normal(x)

    joint = gradient.ValueAndGradient(lambda slope, x: slope.__isub__(x)[0] * 0 + density(x))
    chains = gradient.Chains(joint, np.full((2, 2), 0.5), bounds=(-1, 3), rng=1)
    kernel = gradient.warm_up(chains, kernel, 30)
    calls.clear()
    before, draws = chains.evaluations, chains.sample(kernel, 30)
    assert chains.evaluations - before == len(calls) == draws.statistics["n_steps"].sum()
    np.testing.assert_allclose(draws.logdensities, -0.5 * (draws.positions**2).sum(-1), atol=1e-12)


class Failing:
    """The standard normal, which raises `error` once it has been called `calls` times."""

    def __init__(self, calls=np.inf, error=None):
        self.calls, self.error = calls, error

    def __call__(self, x):
        self.calls -= 1
        if self.calls == 0:
            raise self.error
        return python_normal(x)


def in_python(function, density, **options):
    return function(density, np.ones((2, 2)), gradient=python_slope, rng=1, **options)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), LookupError("no table")])
def test_chains_survive_an_exception(error):
    chains = in_python(gradient.Chains, Failing(3000, error))
    twin = in_python(gradient.Chains, Failing())
    with pytest.raises(type(error)):
        chains.sample(NUTS, 1000)
    kept = chains.recover()
    assert len(kept.positions) == chains.steps > 0
    assert_same_draws(kept, twin.sample(NUTS, chains.steps))
    assert_same_draws(chains.sample(NUTS, 5), twin.sample(NUTS, 5))
    with pytest.raises(ValueError, match="nothing to recover"):
        chains.recover()


def test_sample_keeps_its_draws_when_it_is_stopped(monkeypatch):
    monkeypatch.setattr("ensemblemcmc.gradient.chains._BLOCK_NUMBERS", 64)

    def run(*failure):
        return in_python(gradient.sample, Failing(*failure), warmup=50, draws=1000)

    whole = run()
    with pytest.warns(em.ConvergenceWarning, match="KeyboardInterrupt stopped"):
        interrupted = run(3000, KeyboardInterrupt())
    with pytest.raises(LookupError, match="partial_result") as failure:
        run(3000, LookupError())
    for result in interrupted, failure.value.partial_result:
        assert 100 < len(result.positions) < 1000
        np.testing.assert_array_equal(result.positions, whole.positions[: len(result.positions)])
        assert not result.converged
        assert "stopped the run" in result.reasons[0]
    with pytest.raises(KeyboardInterrupt):
        run(100, KeyboardInterrupt())  # in the warm-up, when there is nothing to return


@pytest.mark.parametrize("executor", [em.SerialExecutor(), em.ThreadedExecutor(2)])
@pytest.mark.usefixtures("no_collections")
def test_ctrl_c_reaches_compiled_chains(executor):
    case = normal(np.ones(60))
    chains = case.chains(executor=executor)
    chains.step(NUTS, 3)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        chains.sample(NUTS, 100_000, thin=10)
    assert time.monotonic() - started < 30  # the whole run would take minutes
    kept, twin = chains.recover(), case.chains()
    twin.step(NUTS, 3)
    assert_same_draws(kept, twin.sample(NUTS, len(kept.positions), thin=10))
    np.testing.assert_array_equal(chains.latent, twin.latent)
