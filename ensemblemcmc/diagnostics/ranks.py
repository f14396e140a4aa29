"""Rank normalisation: each draw becomes the normal quantile of its rank among all draws."""

import math

import numpy as np

from ensemblemcmc.compiling.jit import jit

_EXACT_SCORES = 8192
_SCORES_PER_ANCHOR = 32
_NEIGHBOURS = np.arange(-3, 5)


class Ranker:
    """Ranks one set of `size` draws after another, in the same memory.

    One sort ranks both the draws and their distances from the median. A rejected proposal repeats
    a draw, so only the first of each run of equal draws is sorted.
    """

    def __init__(self, size: int) -> None:
        self._table, self._memory = _blom_scores(size), np.empty((5, size))

    def load(self, draws: np.ndarray) -> None:
        """`draws` has a column for each walker."""
        self._runs = self._memory[0].view(np.int64).reshape(draws.shape)
        repeats, weights = self._memory[1].view(np.int32).reshape(2, -1)
        count = _find_runs(draws, self._runs, self._memory[2], repeats)
        values, keys, self._ascending = self._memory[2:, :count]
        self._order = _sort(values, keys, self._ascending)
        self._weights, self._spare = _take(repeats, self._order, weights[:count]), values

    def write_scores(self, out: np.ndarray, folded: bool) -> None:
        """The normal score of each draw or, if `folded`, of its distance from the median."""
        median, scores = self._median() if folded else 0.0, self._spare
        _score_runs(
            self._ascending, self._order, self._weights, folded, median, self._table, scores
        )
        _take(scores, self._runs, out)

    def _median(self) -> float:
        size, spare = self._runs.size, self._spare.view(np.int64)
        spare[:] = self._weights
        middle = spare.cumsum(out=spare).searchsorted([(size - 1) // 2, size // 2], side="right")
        return float(self._ascending[middle].sum()) / 2


def _blom_scores(size: int) -> np.ndarray:
    """Draws that tie from sorted place i to place j score `table[i + j]`.

    Only the lower half is kept; the upper half is its mirror image. Away from the tail, a Taylor
    series about every 32nd entry is good to 1e-10.
    """
    from scipy.special import ndtri

    step = 0.5 / (size + 1 / 4)
    first = 1.25 * step
    tail = ndtri(first + step * np.arange(min(size, _EXACT_SCORES)))
    z = ndtri(first + step * np.arange(len(tail), size, _SCORES_PER_ANCHOR))
    slope = step * math.sqrt(2 * math.pi) * np.exp(z * z / 2)
    taylor = np.column_stack([z, slope, z * slope**2 / 2, (1 + 2 * z * z) * slope**3 / 6])
    powers = np.arange(float(_SCORES_PER_ANCHOR)) ** np.arange(4)[:, None]
    table = np.empty(len(tail) + len(z) * _SCORES_PER_ANCHOR)
    table[: len(tail)], rest = tail, table[len(tail) :].reshape(-1, _SCORES_PER_ANCHOR)
    np.einsum("ij,jk->ik", taylor, powers, out=rest)
    return table[:size]


def _take(values: np.ndarray, indices: np.ndarray, out: np.ndarray) -> np.ndarray:
    return values.take(indices, out=out, mode="clip")  # any other mode makes a copy


def _sort(values: np.ndarray, keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Fill `ascending`, and return the order in the memory of `keys`. `argsort` is much slower.

    Each value carries its index through a plain sort in its lowest bits. What the loss of those
    bits misplaced is then mended: nearly always, it lies next to its place.
    """
    np.subtract(values, values[0], out=keys)
    order, index_bits = keys.view(np.int64), (1 << len(values).bit_length()) - 1
    order &= ~index_bits
    order |= np.arange(len(values), dtype=np.min_scalar_type(-len(values)))
    order.sort()  # as integers, which a processor set to flush subnormals leaves intact
    negative = order[: order.searchsorted(0)]
    negative[:] = negative[::-1]
    order &= index_bits
    _take(values, order, ascending)
    for is_last in False, True:
        if not len(falls := np.flatnonzero(ascending[1:] < ascending[:-1])):
            break
        places: np.ndarray | slice = slice(None)
        if not is_last and len(falls) * len(_NEIGHBOURS) < len(values):
            places = np.unique((falls[:, None] + _NEIGHBOURS).clip(0, len(values) - 1))
        mended = np.argsort(ascending[places], kind="stable")
        order[places], ascending[places] = order[places][mended], ascending[places][mended]
    return order


@jit
def _find_runs(draws: np.ndarray, runs: np.ndarray, values: np.ndarray, repeats: np.ndarray) -> int:
    """Number the runs of equal draws, and count them.

    `runs` gets the number for each draw, and `values` and `repeats` an entry for each run.
    """
    count = 0
    for row in range(len(draws)):
        earlier = row - (row > 0)
        for walker in range(draws.shape[1]):  # without a branch, which would be unpredictable
            is_new = (draws[row, walker] != draws[earlier, walker]) | (row == 0)
            run = count + (1 - is_new) * (runs[earlier, walker] - count)
            runs[row, walker], values[count], repeats[count] = run, draws[row, walker], 0
            repeats[run] += 1
            count += is_new
    return count


@jit
def _score_runs(
    ascending: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    folded: bool,
    median: float,
    table: np.ndarray,
    scores: np.ndarray,
) -> None:
    """From the largest down. Distances from the median come in order by merging from both ends.

    A run is scored as if no later one tied with it. If one does, the whole tie is scored again.
    """
    size, low, high = len(table), 0, len(order) - 1
    beyond, tied, tie_low, tie_high, previous, score = 0, 0, low, high, np.nan, 0.0
    while True:
        key, place, is_low = np.nan, high, False
        if low <= high:
            key = ascending[high] - median
            if folded:
                is_low = median - ascending[low] > key
                key, place = (
                    median - ascending[low] if is_low else key,
                    high - is_low * (high - low),
                )
        if key != previous:
            if low - tie_low + tie_high - high > 1:
                for member in range(tie_low, low):
                    scores[order[member]] = score
                for member in range(high + 1, tie_high + 1):
                    scores[order[member]] = score
            beyond, tied, tie_low, tie_high, previous = beyond + tied, 0, low, high, key
        if low > high:
            return
        tied += weights[place]
        entry = 2 * beyond + tied - 1
        score = -table[entry] if entry < size else table[2 * (size - 1) - entry]
        scores[order[place]], low, high = score, low + is_low, high - 1 + is_low
