"""Sums of lagged products, for only as many lags as an estimator needs."""

from collections.abc import Iterator

import numpy as np

from ensemblemcmc.diagnostics.spectra import Cuts, circular_products

_STAGES = 512, 4096  # the lags of the first attempts; then come all
_SIZE_OVER_LAGS = 8  # longer transforms waste less on overlaps, but leave the processor's cache


def growing_lag_products(draws: np.ndarray, centres: np.ndarray) -> Iterator[np.ndarray]:
    """For each lag, the sum of `x[t] * x[t + lag]` over all t and all series x.

    It yields more and more lags, ending with all. `draws` has a column for each walker. With one
    row of `centres`, a series is a column less its centre; with two, it is either half of a column.
    """
    length = len(draws) // len(centres)
    for lags in _STAGES:
        yield (products := _by_pieces(draws, centres, length, min(lags, length)))
        if len(products) == length:
            return
    parts = zip((draws[:length], draws[-length:]), centres, strict=False)
    columns = (pair for part, middles in parts for pair in zip(part.T, middles, strict=True))
    yield np.asarray(sum(all_lag_products(column - centre) for column, centre in columns))


def all_lag_products(series: np.ndarray) -> np.ndarray:
    size = _power_of_two(2 * len(series) - 1)
    spectrum = np.fft.rfft(series, size)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[: len(series)]


def _by_pieces(draws: np.ndarray, centres: np.ndarray, length: int, lags: int) -> np.ndarray:
    """At least `lags` sums. A long series is cut into pieces, whose overlaps would count twice."""
    if (size := _power_of_two(length + lags)) <= _SIZE_OVER_LAGS * lags:
        products = circular_products(draws, centres, Cuts(0, length, length, 1), size)
        return products[: min(length, size - length)]
    size = _SIZE_OVER_LAGS * lags
    stride = size - 2 * lags
    count = -(-(length - lags) // stride)
    pieces, overlaps = Cuts(0, stride, stride + lags, count), Cuts(stride, stride, lags, count - 1)
    products = circular_products(draws, centres, pieces, size)[:lags]
    return products - circular_products(draws, centres, overlaps, 2 * lags)[:lags]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
