"""Rank normalisation: each draw becomes the normal quantile of its rank among all draws."""

import functools
import math

import numpy as np

from ensemblemcmc.compiling.jit import jit

_EXACT_SCORES = 8192
_SCORES_PER_ANCHOR = 32


class NormalScores:
    """Blom's scores for `size` draws, computed on first use and shared between parameters."""

    def __init__(self, size: int) -> None:
        self._size = size

    @functools.cached_property
    def table(self) -> np.ndarray:
        """Draws that tie from sorted place i to place j score `table[i + j]`.

        Only the lower half is kept; the upper half is its mirror image. Away from the tail, a
        Taylor series about every 32nd entry is good to 1e-10.
        """
        from scipy.special import ndtri

        step = 0.5 / (self._size + 1 / 4)
        first = 1.25 * step
        tail = ndtri(first + step * np.arange(min(self._size, _EXACT_SCORES)))
        z = ndtri(first + step * np.arange(len(tail), self._size, _SCORES_PER_ANCHOR))
        slope = step * math.sqrt(2 * math.pi) * np.exp(z * z / 2)
        taylor = np.column_stack([z, slope, z * slope**2 / 2, (1 + 2 * z * z) * slope**3 / 6])
        powers = np.arange(float(_SCORES_PER_ANCHOR)) ** np.arange(4)[:, None]
        return np.concatenate([tail, np.einsum("ij,jk->ik", taylor, powers).ravel()])[: self._size]


class Ranking:
    """One sort of some traces, which ranks both the draws and their distances from the median.

    A rejected proposal repeats a draw, so only the first of each run of equal draws is sorted.
    """

    def __init__(self, traces: np.ndarray, scores: NormalScores) -> None:
        self._traces, self._table = traces, scores.table
        values, self._repeats = _runs(traces.ravel())
        self._ascending, self._order = _sort(values)

    @functools.cached_property
    def scores(self) -> np.ndarray:
        return self._scores_of(self._ascending, self._order)

    @functools.cached_property
    def folded_scores(self) -> np.ndarray:
        return self._scores_of(*_fold(self._ascending, self._order, self._median()))

    def _median(self) -> float:
        size = self._traces.size
        at_or_below = np.cumsum(self._repeats.take(self._order))
        middle = at_or_below.searchsorted([(size - 1) // 2, size // 2], side="right")
        return self._ascending[middle].sum() / 2

    def _scores_of(self, ascending: np.ndarray, order: np.ndarray) -> np.ndarray:
        run_scores = _score_runs(ascending, order, self._repeats, self._table)
        return _repeat_along(self._traces.ravel(), run_scores).reshape(self._traces.shape)


def _sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values and their order, three times as fast as `argsort` gives them.

    Each value carries its index through a plain sort in its lowest bits. A merge sort, which is
    quick on nearly sorted input, then mends what the loss of those bits misplaced.
    """
    keys = values / 2
    keys -= keys[0]
    order = keys.view(np.int64)
    index_bits = (1 << len(values).bit_length()) - 1
    order &= ~index_bits
    order |= np.arange(len(values))
    order.sort()  # as integers, which a processor set to flush subnormals leaves intact
    negative = order[: order.searchsorted(0)]
    negative[:] = negative[::-1]
    order &= index_bits
    ascending = values.take(order)
    if (ascending[1:] < ascending[:-1]).any():
        order = order.take(np.argsort(ascending, kind="stable"))
        ascending = values.take(order)
    return ascending, order


@jit
def _runs(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each run of equal draws."""
    values, repeats = np.empty(len(draws)), np.empty(len(draws), dtype=np.int32)
    run, length, previous = 0, 0, draws[0]
    for value in draws:  # without a branch, which rejections would make unpredictable
        run += value != previous
        length = length * (value == previous) + 1
        values[run], repeats[run], previous = value, length, value
    return values[: run + 1], repeats[: run + 1]


@jit
def _repeat_along(draws: np.ndarray, run_scores: np.ndarray) -> np.ndarray:
    scores = np.empty(len(draws))
    run, previous = 0, draws[0]
    for index in range(len(draws)):
        run += draws[index] != previous
        scores[index], previous = run_scores[run], draws[index]
    return scores


@jit
def _score_runs(
    ascending: np.ndarray, order: np.ndarray, repeats: np.ndarray, table: np.ndarray
) -> np.ndarray:
    scores = np.empty(len(order))
    size, first, below, tied = len(table), 0, 0, 0
    for last in range(len(order)):
        tied += repeats[order[last]]
        if last == len(order) - 1 or ascending[last + 1] != ascending[last]:
            place = 2 * below + tied - 1
            score = table[place] if place < size else -table[2 * (size - 1) - place]
            while first <= last:
                scores[order[first]] = score
                first += 1
            below, tied = below + tied, 0
    return scores


@jit
def _fold(ascending: np.ndarray, order: np.ndarray, median: float) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distances from the median and their order, by merging inwards from both ends."""
    distances, folded_order = np.empty(len(order)), np.empty(len(order), dtype=np.int64)
    low, high = 0, len(order) - 1
    for place in range(len(order) - 1, -1, -1):
        below, above = median - ascending[low], ascending[high] - median
        take_low = below > above
        distances[place] = max(below, above)
        folded_order[place] = order[high - take_low * (high - low)]
        low += take_low
        high -= 1 - take_low
    return distances, folded_order
