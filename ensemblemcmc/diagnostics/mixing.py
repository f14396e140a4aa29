"""R-hat and effective sample size of one quantity, given as one column for each walker or chain.

Independent chains follow Vehtari et al. (2021, Bayesian Analysis 16, 667), as Stan and ArviZ do.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.diagnostics.lags import growing_lag_products
from ensemblemcmc.diagnostics.sums import sum_of_squares, total

_WALKER_GROUPS = 4
# Coupling is discounted below the first of these normal deviates and counted in full above the
# second.
_COUPLING_EVIDENCE = (1.5, 3.0)


class EffectiveSize(NamedTuple):
    """The same for independent chains. For coupled walkers they treat weak evidence differently."""

    estimate: float  # ignores coupling that is within noise, so the least of many is not biased
    cautious: float  # counts all apparent coupling: for error bars


class _Window(NamedTuple):
    time: float
    lags: int
    squares: float


def halves(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first half of the rows and the second, without the middle one if there is one."""
    return draws[: len(draws) // 2], draws[len(draws) - len(draws) // 2 :]


def split_rhat(scores: np.ndarray, coupled: bool) -> float:
    """R-hat of an even number of normal scores. Coupled walkers are first pooled into a few groups.

    Over single walkers, R-hat is sqrt(1 + 2 tau / draws) even at stationarity, however many there
    are. Pooling, as in the nested R-hat of Margossian et al. (2024), removes that floor.
    """
    length, walkers = len(scores) // 2, scores.shape[1]
    means, counts = _half_means(scores).ravel(), np.full(2 * walkers, length)
    split = scores.reshape(2, length, walkers)
    # The means of normal scores are small enough for the one-pass formula.
    squares = np.maximum(np.einsum("hij,hij->hj", split, split).ravel() - length * means**2, 0.0)
    if coupled and walkers > _WALKER_GROUPS:
        half, walker = np.divmod(np.arange(2 * walkers), walkers)
        pool = 2 * (walker * _WALKER_GROUPS // walkers) + half
        pooled_counts = np.bincount(pool, counts)
        pooled_means = np.bincount(pool, counts * means) / pooled_counts
        squares = np.bincount(pool, squares + counts * (means - pooled_means[pool]) ** 2)
        means, counts = pooled_means, pooled_counts
    within, between = squares.sum() / (counts - 1).sum(), _variance(means)
    if within == 0:
        return math.inf if between else math.nan
    return math.sqrt(between / within + 1 - len(counts) / counts.sum())


def effective_size(draws: np.ndarray, coupled: bool) -> EffectiveSize:
    """How many independent draws would give the mean of `draws` as precisely."""
    if coupled:
        return _coupled_size(draws)
    size = _independent_size(draws)
    return EffectiveSize(size, size)


def _independent_size(draws: np.ndarray) -> float:
    length = len(draws) // 2
    size = 2 * length * draws.shape[1]
    if _is_constant(*halves(draws)):
        return size
    means = _half_means(draws)
    between = _variance(means) * size
    for products in growing_lag_products(draws, means):
        squares = float(products[0])
        within, pooled = squares * length / (length - 1), squares + between
        time, lags = _geyer_sum((products + (pooled - within)) / pooled, length)
        if lags < len(products):
            break
    return _size_from_time(size, time)


def _coupled_size(draws: np.ndarray) -> EffectiveSize:
    """The smaller of the sizes that single walkers and the ensemble average imply.

    Walkers are centred on the mean of all (Agarwal and Vats 2022), so that those in separate modes
    stay correlated at every lag and many short ones are not penalised. The average over walkers
    is one series whose error includes all their coupling (Goodman and Weare 2010).
    """
    if _is_constant(draws):
        return EffectiveSize(draws.size, draws.size)
    length, walkers = draws.shape
    average = np.einsum("ij->i", draws)[:, None] / walkers
    mean = total(average) / length
    own = _window_about(mean, draws)
    size = _size_from_time(draws.size, own.time)
    if _is_constant(average):
        return EffectiveSize(size, size)
    shared = _window_about(mean, average)
    inflation = max(1.0, size * (shared.squares * walkers / own.squares) * shared.time / length)
    weight = _coupling_weight(inflation, freedom=length / (2 * shared.lags + 1))
    return EffectiveSize(size / inflation**weight, size / inflation)


def _coupling_weight(inflation: float, freedom: float) -> float:
    """From 0 where independent walkers could show this inflation by chance, to 1 where not."""
    spread = 2 / (9 * max(freedom, 1.0))  # Wilson and Hilferty's approximation to chi-squared
    deviate = (inflation ** (1 / 3) - 1 + spread) / math.sqrt(spread)
    weak, strong = _COUPLING_EVIDENCE
    return min(max((deviate - weak) / (strong - weak), 0.0), 1.0)


def _window_about(mean: float, draws: np.ndarray) -> _Window:
    for products in growing_lag_products(draws, np.full((1, draws.shape[1]), mean)):
        time, lags = _geyer_sum(products / products[0], len(draws))
        if lags < len(products):
            break
    return _Window(time, lags, products[0])


def _size_from_time(size: int, time: float) -> float:
    return size / max(time, 1 / math.log10(size))


def _half_means(draws: np.ndarray) -> np.ndarray:
    return np.array([np.einsum("ij->j", half) for half in halves(draws)]) / (len(draws) // 2)


def _variance(values: np.ndarray) -> float:
    return sum_of_squares(values - total(values) / values.size) / (values.size - 1)


def _is_constant(*parts: np.ndarray) -> bool:
    first = parts[0][0, 0]
    return all(part[-1, -1] == first == part.max() == part.min() for part in parts)


@jit
def _geyer_sum(correlations: np.ndarray, length: int) -> tuple[float, int]:
    """Geyer's (1992) initial monotone sequence estimate of the time, and the lag where it ended.

    That lag is `len(correlations)` if more are needed.
    """
    time, ceiling, lag = -1.0, np.inf, 0
    even, odd = 1.0, correlations[1]
    while lag < length - 4 and even + odd > 0:
        if even + odd < ceiling:
            ceiling = even + odd
        time += 2 * ceiling
        lag += 2
        if lag + 1 >= len(correlations):
            return time, len(correlations)
        even, odd = correlations[lag], correlations[lag + 1]
    return (time + even if even > 0 or even + odd >= 0 else time), lag
