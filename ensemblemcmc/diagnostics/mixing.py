"""R-hat and effective sample size of one quantity, given as one row for each walker or chain.

Independent chains follow Vehtari et al. (2021, Bayesian Analysis 16, 667), as Stan and ArviZ do.
"""

import math
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.diagnostics.lags import growing_lag_products
from ensemblemcmc.diagnostics.sums import sum_of_squares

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


def halves(traces: np.ndarray) -> np.ndarray:
    """Each row cut into two consecutive rows, without the middle draw if there is one."""
    walkers, draws = traces.shape
    if draws % 2:
        traces = np.concatenate([traces[:, : draws // 2], traces[:, draws // 2 + 1 :]], axis=1)
    return traces.reshape(2 * walkers, draws // 2)


def split_rhat(split: np.ndarray, coupled: bool) -> float:
    """R-hat from `halves`. Coupled walkers are first pooled into a few groups.

    Over single walkers, R-hat is sqrt(1 + 2 tau / draws) even at stationarity, however many there
    are. Pooling, as in the nested R-hat of Margossian et al. (2024), removes that floor.
    """
    means = split.mean(axis=1)
    squares = _squared_deviations(split, means)
    counts = np.full(len(split), split.shape[1])
    if coupled and (walkers := len(split) // 2) > _WALKER_GROUPS:
        walker, half = np.divmod(np.arange(len(split)), 2)
        pool = 2 * (walker * _WALKER_GROUPS // walkers) + half
        pooled_counts = np.bincount(pool, counts)
        pooled_means = np.bincount(pool, counts * means) / pooled_counts
        squares = np.bincount(pool, squares + counts * (means - pooled_means[pool]) ** 2)
        means, counts = pooled_means, pooled_counts
    within, between = squares.sum() / (counts - 1).sum(), _variance(means)
    if within == 0:
        return math.inf if between else math.nan
    return math.sqrt(between / within + 1 - len(counts) / counts.sum())


def effective_size(traces: np.ndarray, coupled: bool) -> EffectiveSize:
    """How many independent draws would give the mean of `traces` as precisely. Overwrites them."""
    if coupled:
        return _coupled_size(traces)
    size = _independent_size(halves(traces))
    return EffectiveSize(size, size)


def _independent_size(split: np.ndarray) -> float:
    if _is_constant(split):
        return split.size
    length = split.shape[1]
    means = split.mean(axis=1)
    split -= means[:, None]
    between = _variance(means) * split.size
    for products in growing_lag_products(split):
        within = products[0] * length / (length - 1)
        time, lags = _geyer_sum(1 - (within - products) / (products[0] + between), length)
        if lags < len(products):
            break
    return _size_from_time(split.size, time)


def _coupled_size(traces: np.ndarray) -> EffectiveSize:
    """The smaller of the sizes that single walkers and the ensemble average imply.

    Walkers are centred on the mean of all (Agarwal and Vats 2022), so that those in separate modes
    stay correlated at every lag and many short ones are not penalised. The average over walkers
    is one series whose error includes all their coupling (Goodman and Weare 2010).
    """
    if _is_constant(traces):
        return EffectiveSize(traces.size, traces.size)
    walkers, draws = traces.shape
    traces -= traces.mean()
    own = _centred_window(traces)
    size = _size_from_time(traces.size, own.time)
    average = traces.mean(axis=0, keepdims=True)
    if _is_constant(average):
        return EffectiveSize(size, size)
    shared = _centred_window(average)
    variance_ratio = sum_of_squares(average) * walkers / sum_of_squares(traces)
    inflation = max(1.0, size * variance_ratio * shared.time / draws)
    weight = _coupling_weight(inflation, freedom=draws / (2 * shared.lags + 1))
    return EffectiveSize(size / inflation**weight, size / inflation)


def _coupling_weight(inflation: float, freedom: float) -> float:
    """From 0 where independent walkers could show this inflation by chance, to 1 where not."""
    spread = 2 / (9 * max(freedom, 1.0))  # Wilson and Hilferty's approximation to chi-squared
    deviate = (inflation ** (1 / 3) - 1 + spread) / math.sqrt(spread)
    weak, strong = _COUPLING_EVIDENCE
    return min(max((deviate - weak) / (strong - weak), 0.0), 1.0)


def _centred_window(rows: np.ndarray) -> _Window:
    for products in growing_lag_products(rows):
        window = _Window(*_geyer_sum(products / products[0], rows.shape[1]))
        if window.lags < len(products):
            break
    return window


def _size_from_time(size: int, time: float) -> float:
    return size / max(time, 1 / math.log10(size))


def _variance(values: np.ndarray) -> float:
    return sum_of_squares(values - values.sum() / len(values)) / (len(values) - 1)


@jit
def _is_constant(rows: np.ndarray) -> bool:
    for value in rows.flat:  # noqa: SIM110 (Numba compiles no generator expression)
        if value != rows[0, 0]:
            return False
    return True


def _squared_deviations(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Of normal scores, whose means are small enough for the one-pass formula."""
    return np.maximum(np.einsum("ij,ij->i", rows, rows) - rows.shape[1] * means**2, 0.0)


@jit
def _geyer_sum(correlations: np.ndarray, length: int) -> tuple[float, int]:
    """Geyer's (1992) initial monotone sequence estimate of the time, and the lag where it ended.

    That lag is `len(correlations)` if more are needed.
    """
    time, ceiling, lag = -1.0, np.inf, 0
    even, odd = 1.0, correlations[1]
    while lag < length - 4 and even + odd > 0:
        ceiling = min(ceiling, even + odd)
        time += 2 * ceiling
        lag += 2
        if lag + 1 >= len(correlations):
            return time, len(correlations)
        even, odd = correlations[lag], correlations[lag + 1]
    return (time + even if even > 0 or even + odd >= 0 else time), lag
