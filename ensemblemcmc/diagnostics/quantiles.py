"""Quantiles by partial sorting."""

import bisect
import math

import numpy as np


class OrderStatistics:
    """Sorts `values` in place, only as far as the questions asked of it require."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        self._settled = [-1, len(values)]  # places that hold their final value

    def pair(self, low: int, high: int) -> tuple[float, float]:
        """The values at two places of the sorted draws."""
        if low + high < len(self._values):  # the inner place first leaves less for the outer
            self._settle(high)
        self._settle(low)
        self._settle(high)
        return float(self._values[low]), float(self._values[high])

    def quantile(self, probability: float) -> float:
        """R's type 7, rounded as in ArviZ: the last bit decides which side tied draws fall on."""
        size = len(self._values)
        if size == 1:
            return float(self._values[0])
        place = size * probability + (1 - probability)
        upper = math.floor(min(max(place, 1), size - 1))
        weight = min(max(place - upper, 0), 1)
        low, high = self.pair(upper - 1, upper)
        return (1 - weight) * low + weight * high

    def _settle(self, place: int) -> None:
        slot = bisect.bisect_left(self._settled, place)
        if (stop := self._settled[slot]) != place:
            start = self._settled[slot - 1] + 1
            self._values[start:stop].partition(place - start)
            self._settled.insert(slot, place)
