"""Every statistic of one parameter, sharing the work that they have in common."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec

import numpy as np

from ensemblemcmc.diagnostics.inputs import read_traces
from ensemblemcmc.diagnostics.mixing import EffectiveSize, effective_size, halves, split_rhat
from ensemblemcmc.diagnostics.quantiles import OrderStatistics
from ensemblemcmc.diagnostics.ranks import NormalScores, Ranking
from ensemblemcmc.diagnostics.sums import sum_of_squares

FEWEST_DRAWS = 4
_TAILS = (0.05, 0.95)
_ONE_SIGMA = (0.1586553, 0.8413447)

Arguments = ParamSpec("Arguments")
Statistic = Callable[Concatenate["Marginal", Arguments], float]


def _nan_if_unusable(statistic: Statistic[Arguments]) -> Statistic[Arguments]:
    @wraps(statistic)
    def guarded(self: "Marginal", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        return float(statistic(self, *args, **kwargs)) if self.is_usable else math.nan

    return guarded


class Marginal:
    """One parameter's draws. A statistic is NaN if there are too few or any is not finite.

    It overwrites `traces`, with one row for each walker, and `scratch`, of the same shape.
    """

    def __init__(
        self, traces: np.ndarray, scratch: np.ndarray, coupled: bool, scores: NormalScores
    ) -> None:
        self._traces, self._scratch, self._coupled, self._table = traces, scratch, coupled, scores
        self._quantile_sizes: dict[float, EffectiveSize] = {}
        lowest, highest = traces.min(initial=math.inf), traces.max(initial=-math.inf)
        self._is_finite = math.isfinite(lowest) and math.isfinite(highest)
        self.is_usable = self._is_finite and traces.shape[1] >= FEWEST_DRAWS
        self.varies = self.is_usable and lowest < highest
        # Dividing by a power of two is exact, and keeps fourth powers within range on any scale.
        self._unit = math.ldexp(0.5, max(math.frexp(max(-lowest, highest))[1], -1000))
        if self._is_finite:
            traces *= 1 / self._unit

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(halves(self._traces), self._table)

    @cached_property
    def _order_statistics(self) -> OrderStatistics:
        return OrderStatistics(self._traces)

    @cached_property
    def _mean(self) -> float:
        return float(self._traces.mean())

    def mean(self) -> float:
        return self._unit * self._mean if self._is_finite else math.nan

    def sd(self) -> float:
        if not self._is_finite or self._traces.size < 2:
            return math.nan
        return self._unit * math.sqrt(_mean_square(self._deviations(), ddof=1))

    def quantile(self, probability: float) -> float:
        if not self._is_finite:
            return math.nan
        return self._unit * self._order_statistics.quantile(probability)

    @_nan_if_unusable
    def rhat(self) -> float:
        bulk = split_rhat(self._ranking.scores, self._coupled)
        return max(bulk, split_rhat(self._ranking.folded_scores, self._coupled))

    @_nan_if_unusable
    def ess_bulk(self) -> float:
        return self._size_of_scores(self._ranking.scores)

    @_nan_if_unusable
    def ess_folded(self) -> float:
        """Of the distance from the median: low when walkers differ in spread."""
        return self._size_of_scores(self._ranking.folded_scores)

    @_nan_if_unusable
    def ess_tail(self) -> float:
        return min(self._size_of_quantile(tail).estimate for tail in _TAILS)

    @_nan_if_unusable
    def ess_mean(self) -> float:
        return effective_size(self._deviations(), self._coupled).estimate

    @_nan_if_unusable
    def mcse_mean(self) -> float:
        deviations = self._deviations()
        variance = _mean_square(deviations, ddof=1)
        return self._unit * math.sqrt(variance / effective_size(deviations, self._coupled).cautious)

    @_nan_if_unusable
    def mcse_sd(self) -> float:
        squares = self._deviations()
        if not (variance := _mean_square(squares)):
            return math.nan
        squares *= squares
        squares -= variance
        spread = _mean_square(squares) / (4 * variance)
        return self._unit * math.sqrt(spread / effective_size(squares, self._coupled).cautious)

    @_nan_if_unusable
    def mcse_quantile(self, probability: float) -> float:
        """Half the distance between the draws whose ranks are one standard error either side."""
        from scipy.special import betaincinv

        ess, size = self._size_of_quantile(probability).cautious, self._traces.size
        shares = betaincinv(ess * probability + 1, ess * (1 - probability) + 1, _ONE_SIGMA)
        first, last = shares * size - 1
        low, high = self._order_statistics.pair(math.floor(max(first, 0)), math.ceil(last))
        return self._unit * ((high - low) / 2)

    def _deviations(self) -> np.ndarray:
        return np.subtract(self._traces, self._mean, out=self._scratch)

    def _size_of_scores(self, split: np.ndarray) -> float:
        copy = self._scratch.ravel()[: split.size].reshape(len(self._traces), -1)
        copy[:] = split.reshape(copy.shape)
        return effective_size(copy, self._coupled).estimate

    def _size_of_quantile(self, probability: float) -> EffectiveSize:
        if probability not in self._quantile_sizes:
            quantile = self._order_statistics.quantile(probability)
            below = np.less_equal(self._traces, quantile, out=self._scratch)
            self._quantile_sizes[probability] = effective_size(below, self._coupled)
        return self._quantile_sizes[probability]


def marginals(positions: np.ndarray, coupled: bool) -> Iterator[Marginal]:
    """Each parameter in turn. They share their memory, so each is valid until the next is taken."""
    draws, walkers, dim = positions.shape
    scores = NormalScores(walkers * (draws - draws % 2))
    traces, scratch = np.empty((2, walkers, draws))
    for parameter in range(dim):
        read_traces(positions, parameter, traces)
        yield Marginal(traces, scratch, coupled, scores)


def _mean_square(values: np.ndarray, ddof: int = 0) -> float:
    return sum_of_squares(values) / (values.size - ddof)
