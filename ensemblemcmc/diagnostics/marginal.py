"""Every statistic of one parameter, sharing the work that they have in common."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec

import numpy as np

from ensemblemcmc.diagnostics.inputs import traces_of
from ensemblemcmc.diagnostics.mixing import EffectiveSize, effective_size, halves, split_rhat
from ensemblemcmc.diagnostics.quantiles import OrderStatistics
from ensemblemcmc.diagnostics.ranks import NormalScores, Ranking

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
    """One parameter's draws. A statistic is NaN if there are too few or any is not finite."""

    def __init__(self, traces: np.ndarray, coupled: bool, scores: NormalScores) -> None:
        self._traces, self._coupled, self._scores = traces, coupled, scores
        self._quantile_sizes: dict[float, EffectiveSize] = {}
        self._is_finite = bool(traces.size and np.isfinite(traces).all())
        self.is_usable = self._is_finite and traces.shape[1] >= FEWEST_DRAWS

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(halves(self._traces), self._scores)

    @cached_property
    def _order_statistics(self) -> OrderStatistics:
        return OrderStatistics(self._traces)

    def is_constant(self) -> bool:
        return self._traces.min() == self._traces.max()

    def mean(self) -> float:
        return float(self._traces.mean()) if self._is_finite else math.nan

    def sd(self) -> float:
        return (
            float(self._traces.std(ddof=1))
            if self._is_finite and self._traces.size > 1
            else math.nan
        )

    def quantile(self, probability: float) -> float:
        return self._order_statistics.quantile(probability) if self._is_finite else math.nan

    @_nan_if_unusable
    def rhat(self) -> float:
        bulk = split_rhat(self._ranking.scores(), self._coupled)
        return max(bulk, split_rhat(self._ranking.folded_scores(), self._coupled))

    @_nan_if_unusable
    def ess_bulk(self) -> float:
        return self._size_of_scores(self._ranking.scores())

    @_nan_if_unusable
    def ess_folded(self) -> float:
        """Of the distance from the median: low when walkers differ in spread."""
        return self._size_of_scores(self._ranking.folded_scores())

    @_nan_if_unusable
    def ess_tail(self) -> float:
        return min(self._size_of_quantile(tail).estimate for tail in _TAILS)

    @_nan_if_unusable
    def ess_mean(self) -> float:
        return effective_size(self._traces.copy(), self._coupled).estimate

    @_nan_if_unusable
    def mcse_mean(self) -> float:
        deviations = self._traces - self.mean()
        variance = np.vdot(deviations, deviations) / (deviations.size - 1)
        return math.sqrt(variance / effective_size(deviations, self._coupled).cautious)

    @_nan_if_unusable
    def mcse_sd(self) -> float:
        squares = self._traces - self.mean()
        squares *= squares
        if not (variance := squares.mean()):
            return math.nan
        squares -= variance
        spread = np.vdot(squares, squares) / squares.size
        return math.sqrt(spread / effective_size(squares, self._coupled).cautious / variance / 4)

    @_nan_if_unusable
    def mcse_quantile(self, probability: float) -> float:
        """Half the distance between the draws whose ranks are one standard error either side."""
        from scipy.special import betaincinv

        ess, size = self._size_of_quantile(probability).cautious, self._traces.size
        shares = betaincinv(ess * probability + 1, ess * (1 - probability) + 1, _ONE_SIGMA)
        first, last = shares * size - 1
        low, high = self._order_statistics.pair(math.floor(max(first, 0)), math.ceil(last))
        return (high - low) / 2

    def _size_of_scores(self, split: np.ndarray) -> float:
        return effective_size(split.reshape(len(self._traces), -1), self._coupled).estimate

    def _size_of_quantile(self, probability: float) -> EffectiveSize:
        if probability not in self._quantile_sizes:
            below = (self._traces <= self.quantile(probability)).astype(np.float64)
            self._quantile_sizes[probability] = effective_size(below, self._coupled)
        return self._quantile_sizes[probability]


def marginals(positions: np.ndarray, coupled: bool) -> Iterator[Marginal]:
    """Each parameter in turn, so that only one is held in memory."""
    draws, walkers, dim = positions.shape
    scores = NormalScores(walkers * (draws - draws % 2))
    for parameter in range(dim):
        yield Marginal(traces_of(positions, parameter), coupled, scores)
