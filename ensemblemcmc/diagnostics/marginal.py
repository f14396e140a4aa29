"""Every statistic of one parameter, sharing the work that they have in common."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec

import numpy as np

from ensemblemcmc.diagnostics.mixing import EffectiveSize, effective_size, halves, split_rhat
from ensemblemcmc.diagnostics.quantiles import OrderStatistics
from ensemblemcmc.diagnostics.ranks import Ranker
from ensemblemcmc.diagnostics.sums import sum_of_squares, total

FEWEST_DRAWS = 4
_SAFE_EXPONENT = 100
_TAILS = (0.05, 0.95)
_ONE_SIGMA = (0.1586553, 0.8413447)

Arguments = ParamSpec("Arguments")
Statistic = Callable[Concatenate["Marginal", Arguments], float]


def _nan_if_unusable(statistic: Statistic[Arguments]) -> Statistic[Arguments]:
    @wraps(statistic)
    def guarded(self: "Marginal", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        return float(statistic(self, *args, **kwargs)) if self.is_usable else math.nan

    return guarded


class _Workspace:
    """Used by one parameter after another, since fresh memory costs more than most statistics."""

    def __init__(self, draws: int, walkers: int) -> None:
        self.draws, self.scratch, self.partly_sorted = np.empty((3, draws, walkers))

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(2 * halves(self.draws)[0].size)


class Marginal:
    """One parameter's draws. A statistic is NaN if there are too few or any is not finite.

    `draws` has a column for each walker. They are copied into `space`.
    """

    def __init__(self, draws: np.ndarray, coupled: bool, space: _Workspace) -> None:
        space.draws[:] = draws
        self._coupled, self._space, self._scratch = coupled, space, space.scratch
        self._draws = draws = space.draws
        self._in_scratch: str | None = None
        self._quantile_sizes: dict[float, EffectiveSize] = {}
        lowest, highest = draws.min(initial=math.inf), draws.max(initial=-math.inf)
        self._is_finite = math.isfinite(lowest) and math.isfinite(highest)
        self.is_usable = self._is_finite and len(draws) >= FEWEST_DRAWS
        self.varies = self.is_usable and lowest < highest
        # Dividing by a power of two is exact, and keeps fourth powers within range on any scale.
        self._unit, exponent = 1.0, math.frexp(max(-lowest, highest))[1]
        if self._is_finite and abs(exponent) > _SAFE_EXPONENT:
            self._unit = math.ldexp(0.5, max(exponent, -1000))
            draws *= 1 / self._unit

    @cached_property
    def _ranker(self) -> Ranker:
        split = self._draws
        if len(split) % 2:
            self._in_scratch = None
            split = np.concatenate(halves(split), out=self._scratch[:-1])
        self._space.ranker.load(split)
        return self._space.ranker

    @cached_property
    def _order_statistics(self) -> OrderStatistics:
        self._space.partly_sorted[:] = self._draws
        return OrderStatistics(self._space.partly_sorted.ravel())

    @cached_property
    def _mean(self) -> float:
        return total(self._draws) / self._draws.size

    @cached_property
    def _squares(self) -> float:
        return sum_of_squares(self._deviations())

    def mean(self) -> float:
        return self._unit * self._mean if self._is_finite else math.nan

    def sd(self) -> float:
        if not self._is_finite or self._draws.size < 2:
            return math.nan
        return self._unit * math.sqrt(self._squares / (self._draws.size - 1))

    def quantile(self, probability: float) -> float:
        if not self._is_finite:
            return math.nan
        return self._unit * self._order_statistics.quantile(probability)

    @_nan_if_unusable
    def rhat(self) -> float:
        return max(split_rhat(self._scores(folded), self._coupled) for folded in (False, True))

    @_nan_if_unusable
    def ess_bulk(self) -> float:
        return effective_size(self._scores(folded=False), self._coupled).estimate

    @_nan_if_unusable
    def ess_folded(self) -> float:
        """Of the distance from the median: low when walkers differ in spread."""
        return effective_size(self._scores(folded=True), self._coupled).estimate

    @_nan_if_unusable
    def ess_tail(self) -> float:
        return min(self._size_of_quantile(tail).estimate for tail in _TAILS)

    @_nan_if_unusable
    def ess_mean(self) -> float:
        return effective_size(self._deviations(), self._coupled).estimate

    @_nan_if_unusable
    def mcse_mean(self) -> float:
        return self.sd() / math.sqrt(effective_size(self._deviations(), self._coupled).cautious)

    @_nan_if_unusable
    def mcse_sd(self) -> float:
        if not (variance := self._squares / self._draws.size):
            return math.nan
        squares, self._in_scratch = self._deviations(), None
        squares *= squares
        squares -= variance
        spread = sum_of_squares(squares) / squares.size / (4 * variance)
        return self._unit * math.sqrt(spread / effective_size(squares, self._coupled).cautious)

    @_nan_if_unusable
    def mcse_quantile(self, probability: float) -> float:
        """Half the distance between the draws whose ranks are one standard error either side."""
        from scipy.special import betaincinv

        ess, size = self._size_of_quantile(probability).cautious, self._draws.size
        shares = betaincinv(ess * probability + 1, ess * (1 - probability) + 1, _ONE_SIGMA)
        first, last = shares * size - 1
        low, high = self._order_statistics.pair(math.floor(max(first, 0)), math.ceil(last))
        return self._unit * ((high - low) / 2)

    def _deviations(self) -> np.ndarray:
        if self._in_scratch != "deviations":
            np.subtract(self._draws, self._mean, out=self._scratch)
            self._in_scratch = "deviations"
        return self._scratch

    def _scores(self, folded: bool) -> np.ndarray:
        """Of the two halves of the run, one after the other."""
        scores, label = self._scratch[: len(self._draws) // 2 * 2], "folded" if folded else "scores"
        if self._in_scratch != label:
            self._ranker.write_scores(scores, folded)
            self._in_scratch = label
        return scores

    def _size_of_quantile(self, probability: float) -> EffectiveSize:
        if probability not in self._quantile_sizes:
            quantile = self._order_statistics.quantile(probability)
            below, self._in_scratch = np.less_equal(self._draws, quantile, out=self._scratch), None
            self._quantile_sizes[probability] = effective_size(below, self._coupled)
        return self._quantile_sizes[probability]


def marginals(positions: np.ndarray, coupled: bool) -> Iterator[Marginal]:
    """Each parameter in turn. They share their memory, so each is valid until the next is taken."""
    draws, walkers, dim = positions.shape
    space = _Workspace(draws, walkers)
    for parameter in range(dim):
        yield Marginal(positions[:, :, parameter], coupled, space)
