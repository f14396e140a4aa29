import numpy as np
import pytest


def _autoregression(rng, shape, time):
    """Stationary unit normal series along axis 0, with this integrated autocorrelation time."""
    memory = (time - 1) / (time + 1)
    series = rng.standard_normal(shape)
    series[1:] *= np.sqrt(1 - memory**2)
    for draw in range(1, len(series)):
        series[draw] += memory * series[draw - 1]
    return series


def _stretch(rng, logdensity, start, draws):
    """Independent runs of the stretch move at once, from a start of shape (runs, walkers, dim)."""
    runs, walkers, dim = start.shape
    current, levels = start.copy(), logdensity(start)
    positions, logdensities = np.empty((draws, *start.shape)), np.empty((draws, runs, walkers))
    first, second = slice(walkers // 2), slice(walkers // 2, None)
    for draw in range(draws):
        for active, others in ((first, second), (second, first)):
            shape = levels[:, active].shape
            chosen = rng.integers(walkers // 2, size=shape)
            partners = current[:, others][np.arange(runs)[:, None], chosen]
            scale = (1 + rng.random(shape)) ** 2 / 2
            proposal = partners + scale[..., None] * (current[:, active] - partners)
            proposed = logdensity(proposal)
            gain = (dim - 1) * np.log(scale) + proposed - levels[:, active]
            accept = np.log(rng.random(shape)) < gain
            current[:, active][accept] = proposal[accept]
            levels[:, active][accept] = proposed[accept]
        positions[draw], logdensities[draw] = current, levels
    return positions.swapaxes(0, 1), logdensities.swapaxes(0, 1)


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(scope="session")
def autoregression():
    return _autoregression


@pytest.fixture(scope="session")
def stretch():
    return _stretch
