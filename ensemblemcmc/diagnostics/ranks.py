"""Rank normalisation: each draw becomes the normal quantile of its rank among all draws."""

import functools

import numpy as np

from ensemblemcmc.compiling.jit import jit


class NormalScores:
    """Blom's scores for `size` draws, computed on first use and shared between parameters."""

    def __init__(self, size: int) -> None:
        self._size = size

    @functools.cached_property
    def table(self) -> np.ndarray:
        """Draws that tie from sorted place i to place j score `table[i + j]`.

        Only the lower half is kept; the upper half is its mirror image.
        """
        from scipy.special import ndtri

        ranks = np.arange(2, self._size + 2) / 2
        return ndtri((ranks - 3 / 8) / (self._size + 1 / 4), out=ranks)


class Ranking:
    """One sort of some traces, which ranks both the draws and their distances from the median."""

    def __init__(self, traces: np.ndarray, scores: NormalScores) -> None:
        self._shape = traces.shape
        self._table = scores.table
        self._order = np.argsort(traces, axis=None)
        self._ascending = traces.take(self._order)

    def scores(self) -> np.ndarray:
        return _scatter_scores(self._ascending, self._order, self._table).reshape(self._shape)

    def folded_scores(self) -> np.ndarray:
        return _scatter_scores(*_fold(self._ascending, self._order), self._table).reshape(
            self._shape
        )


@jit
def _scatter_scores(ascending: np.ndarray, order: np.ndarray, table: np.ndarray) -> np.ndarray:
    size = len(order)
    scores = np.empty(size)
    first = 0
    for last in range(size):
        if last == size - 1 or ascending[last + 1] != ascending[last]:
            place = first + last
            score = table[place] if place < size else -table[2 * (size - 1) - place]
            for tied in range(first, last + 1):
                scores[order[tied]] = score
            first = last + 1
    return scores


@jit
def _fold(ascending: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distances from the median and their order, by merging inwards from both ends."""
    size = len(order)
    median = (ascending[(size - 1) // 2] + ascending[size // 2]) / 2
    distances, folded_order = np.empty(size), np.empty(size, dtype=np.intp)
    low, high = 0, size - 1
    for place in range(size - 1, -1, -1):
        below, above = median - ascending[low], ascending[high] - median
        take_low = below > above
        distances[place] = below if take_low else above
        folded_order[place] = order[low if take_low else high]
        low += take_low
        high -= not take_low
    return distances, folded_order
