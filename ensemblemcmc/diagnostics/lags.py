"""Sums of lagged products, for only as many lags as an estimator needs.

For each lag, the sum is that of `rows[i, t] * rows[i, t + lag]` over i and t.
"""

import math
from collections.abc import Iterator

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.diagnostics.sums import inner, sum_of_squares

_PROBED_LAG = 4
_MOST_DIRECT_LAGS = 48  # beyond this the Fourier transform is quicker
_MOST_PAIRS_PER_DRAW = 1.0  # of jumps; beyond this the dense methods are quicker
_VALUES_PER_TRANSFORM = 32_768
_UNROLL = 8


def lag_products(rows: np.ndarray, lags: int) -> np.ndarray:
    """The sums for each lag below `lags`."""
    return _direct(rows, lags) if lags <= _MOST_DIRECT_LAGS else _by_transform(rows, lags)


def growing_lag_products(rows: np.ndarray) -> Iterator[np.ndarray]:
    """The sums for more and more lags, ending with all of them."""
    length = rows.shape[1]
    lags, jump_rate = _survey(rows)
    while True:
        if lags > _MOST_DIRECT_LAGS:
            lags *= 3  # room to spare costs little, and a second attempt as much as the first
        if jump_rate**2 * lags < _MOST_PAIRS_PER_DRAW:
            products = _by_jumps(rows, min(lags, length))
        else:
            products = lag_products(rows, min(lags, length))
        yield products
        if lags >= length:
            return
        lags *= 3


def _survey(rows: np.ndarray) -> tuple[int, float]:
    """Roughly, the lag by which correlation has died out and the share of draws that change."""
    draws = rows.ravel()
    probe = draws[:_VALUES_PER_TRANSFORM]
    correlation = inner(probe[_PROBED_LAG:], probe[:-_PROBED_LAG]) / (sum_of_squares(probe) or 1.0)
    remaining = min(max(correlation, 0.1), 0.999)
    lags = _UNROLL * math.ceil(8 * _PROBED_LAG / -math.log(remaining) / _UNROLL)
    return lags, np.count_nonzero(draws[1:] != draws[:-1]) / len(draws)


@jit
def _direct(rows: np.ndarray, lags: int) -> np.ndarray:
    products = np.zeros(lags)
    length = rows.shape[1]
    padded = np.zeros(length + lags + _UNROLL)
    for row in range(len(rows)):
        for draw in range(length):
            padded[draw] = rows[row, draw]
        for start in range(0, length, _UNROLL):
            ahead = padded[start:]
            for lag in range(lags):  # vectorised across lags, so no sum is reordered
                total = products[lag]
                for offset in range(_UNROLL):
                    total += ahead[offset] * ahead[lag + offset]
                products[lag] = total
    return products


@jit
def _by_jumps(rows: np.ndarray, lags: int) -> np.ndarray:
    """For rows that seldom change, such as the indicator of a tail.

    The lagged products of a row's jumps are minus the second differences of the row's own.
    """
    length = rows.shape[1]
    places, jumps = np.empty(length + 1, dtype=np.int64), np.empty(length + 1)
    curvature, products = np.zeros(lags), np.zeros(lags)
    for row in rows:
        count, previous = 0, 0.0
        for draw in range(length):  # without a branch, which would be unpredictable
            places[count], jumps[count] = draw, row[draw] - previous
            count += row[draw] != previous
            previous = row[draw]
        places[count], jumps[count] = length, -previous
        for run in range(count):
            products[0] += row[places[run]] ** 2 * (places[run + 1] - places[run])
        count += 1
        for first in range(count):
            second = first
            while second < count and places[second] - places[first] < lags:
                curvature[places[second] - places[first]] += jumps[first] * jumps[second]
                second += 1
    slope = curvature[0] / 2
    for lag in range(1, lags):
        slope -= curvature[lag - 1]
        products[lag] = products[lag - 1] + slope
    return products


def _by_transform(rows: np.ndarray, lags: int) -> np.ndarray:
    count, length = rows.shape
    size = _quick_transform_size(length + lags)
    # NumPy transforms several rows at once only if they come padded.
    padded = np.zeros((min(count, 4 * max(1, _VALUES_PER_TRANSFORM // (4 * size))), size))
    spectra = np.empty((len(padded), size // 2 + 1), dtype=np.complex128)
    power = np.zeros(2 * spectra.shape[1])
    for start in range(0, count, len(padded)):
        used = min(len(padded), count - start)
        padded[:used, :length] = rows[start : start + used]
        parts = np.fft.rfft(padded[:used], out=spectra[:used]).view(np.float64)
        power += np.einsum("ij,ij->j", parts, parts)
    return np.fft.irfft(power[::2] + power[1::2], size)[:lags]


def _quick_transform_size(least: int) -> int:
    """A size of at least `least` with only small prime factors."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25, 45))
