"""Sums of lagged products, for only as many lags as an estimator needs."""

import math
from collections.abc import Iterator

import numpy as np

from ensemblemcmc.compiling.jit import jit

_FIRST_LAGS = 16
_MOST_DIRECT_LAGS = 192  # beyond this the Fourier transform is quicker
_VALUES_PER_TRANSFORM = 32_768
_UNROLL = 8


def lag_products(rows: np.ndarray, lags: int) -> np.ndarray:
    """The sum of `rows[i, t] * rows[i, t + lag]` over i and t, for each lag below `lags`."""
    return _direct(rows, lags) if lags <= _MOST_DIRECT_LAGS else _by_transform(rows, lags)


def growing_lag_products(rows: np.ndarray) -> Iterator[np.ndarray]:
    """`lag_products` for more and more lags, ending with all of them."""
    length = rows.shape[1]
    lags = _FIRST_LAGS
    while lags < length:
        products = lag_products(rows, lags)
        yield products
        # Aim for where an exponential decay through the last lag has died out.
        remaining = min(max(products[-1] / products[0], 0.05), 0.999) if products[0] else 0.999
        lags = _FIRST_LAGS * math.ceil(lags * 8 / -math.log(remaining) / _FIRST_LAGS)
        if lags > _MOST_DIRECT_LAGS:
            lags = max(lags, length // 8)  # these cost a transform next to nothing
    yield lag_products(rows, length)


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
            a, b, c, d = ahead[0], ahead[1], ahead[2], ahead[3]
            e, f, g, h = ahead[4], ahead[5], ahead[6], ahead[7]
            for lag in range(lags):  # vectorised across lags, so no sum is reordered
                products[lag] += (
                    (a * ahead[lag] + b * ahead[lag + 1])
                    + (c * ahead[lag + 2] + d * ahead[lag + 3])
                ) + (
                    (e * ahead[lag + 4] + f * ahead[lag + 5])
                    + (g * ahead[lag + 6] + h * ahead[lag + 7])
                )
    return products


def _by_transform(rows: np.ndarray, lags: int) -> np.ndarray:
    size = _quick_transform_size(rows.shape[1] + lags)
    block = max(4, _VALUES_PER_TRANSFORM // size)
    power = np.zeros(2 * (size // 2 + 1))
    for start in range(0, len(rows), block):
        parts = np.fft.rfft(rows[start : start + block], size).view(np.float64)
        power += np.einsum("ij,ij->j", parts, parts)
    return np.fft.irfft(power[::2] + power[1::2], size)[:lags]


def _quick_transform_size(least: int) -> int:
    """A size of at least `least` with only small prime factors."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25, 45))
