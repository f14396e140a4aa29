import emcee
import numpy as np
import pytest

from ensemblemcmc.diagnostics import stuck_walkers


def gaussian(x):
    return -0.5 * (x**2).sum(axis=-1)


def two_modes(log_weight, width=1.0, offset=30.0):
    def logdensity(x):
        second = gaussian((x - offset) / width) - x.shape[-1] * np.log(width)
        return np.logaddexp(gaussian(x), log_weight + second)

    return logdensity


def test_finds_the_walker_that_emcee_leaves_in_a_negligible_mode(rng):
    start = rng.standard_normal((32, 3))
    start[7] += 30
    sampler = emcee.EnsembleSampler(32, 3, two_modes(-20), vectorize=True)
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(1).get_state()), 600)
    stuck = stuck_walkers(sampler.get_chain(), sampler.get_log_prob())
    assert stuck.indices == [7]
    assert "Walker 7 " in stuck.describe()


@pytest.mark.parametrize("count", [3, 16, 22])
def test_finds_a_stranded_group_even_if_it_is_the_majority(rng, count):
    positions = rng.standard_normal((400, 32, 4))
    positions[:, :count] += 30
    stuck = stuck_walkers(positions, two_modes(-20)(positions))
    assert stuck == ((), tuple(range(count)))


@pytest.mark.parametrize(("dim", "width"), [(2, 1), (10, 100), (10, 0.01), (30, 5)])
def test_a_real_second_mode_is_not_stranded_whatever_its_height(rng, dim, width):
    positions = rng.standard_normal((400, 64, dim))
    positions[:, :20] = 1000 + width * positions[:, :20]
    assert not stuck_walkers(positions, two_modes(-1, width, 1000)(positions))


@pytest.mark.parametrize("draws", [6, 60, 600])
@pytest.mark.parametrize("dim", [2, 12])
def test_heavy_tails_and_short_runs_raise_few_alarms(stretch, rng, dim, draws):
    def cauchy(x):
        return -(1 + dim) / 2 * np.log1p((x**2).sum(axis=-1))

    start = rng.standard_normal((20, 32, dim)) / rng.standard_normal((20, 32, 1))
    runs = zip(*stretch(rng, cauchy, start, draws), strict=True)
    assert sum(bool(stuck_walkers(*run)) for run in runs) <= 1


def test_finds_frozen_walkers_without_log_densities(rng):
    positions = rng.standard_normal((5000, 8, 2))
    positions[:, 1] = 0.3
    positions[2000:, 6] = 0.5
    stuck = stuck_walkers(positions)
    assert stuck.frozen == (1, 6)
    assert stuck.describe("chain").startswith("Chains 1 and 6 did not move")


def test_an_ensemble_that_stands_still_is_frozen_unless_the_run_is_short(rng):
    positions = np.broadcast_to(rng.standard_normal((8, 2)), (200, 8, 2))
    assert stuck_walkers(positions).frozen == tuple(range(8))
    assert not stuck_walkers(positions[:10])
    assert not stuck_walkers(positions[:0], np.empty((0, 8)))


@pytest.mark.parametrize("impossible", [-np.inf, -1e30, np.finfo(float).min])
def test_a_walker_outside_the_support_is_stranded_but_one_that_came_back_is_not(rng, impossible):
    positions = rng.standard_normal((400, 8, 2))
    logdensities = gaussian(positions)
    logdensities[:, 2] = impossible
    logdensities[:300, 3] = impossible
    logdensities[:390, 4] -= 1000
    assert stuck_walkers(positions, logdensities).indices == [2]


def test_mismatched_log_densities_are_refused():
    with pytest.raises(ValueError, match=r"logdensities must have shape .* \(10, 4\)"):
        stuck_walkers(np.zeros((10, 4, 2)), np.zeros((4, 10)))
