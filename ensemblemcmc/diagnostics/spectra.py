"""Power spectra of many real series, summed: a Fourier transform with a series in each vector lane.

NumPy's takes several times as long. Here two real series make one complex one, and are never
separated, because the real part of its autocorrelation is the sum of theirs.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ensemblemcmc.compiling.jit import jit, jitable

_LANES = 8
_SERIES = 2 * _LANES  # in a row of the work array: the real parts, then the imaginary parts
_CACHED_ROWS = 256
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)
_INT32 = ir.IntType(32)


class Cuts(NamedTuple):
    """Pieces of each series, evenly spaced. The last may end early, with the series."""

    first: int
    stride: int
    width: int
    pieces: int


def circular_products(draws: np.ndarray, centres: np.ndarray, cuts: Cuts, size: int) -> np.ndarray:
    """The lagged products, summed over all pieces, each padded with zeros to `size`.

    `draws` and `centres` are as for `lags.growing_lag_products`. `size` is a power of two.
    """
    power, memory = np.zeros(size), np.empty((size + 1) * _SERIES)
    skipped = -memory.ctypes.data // memory.itemsize % _LANES  # aligned vectors are twice as quick
    work = memory[skipped : skipped + size * _SERIES].reshape(size, _SERIES)
    _add_power(draws, centres, cuts, *_tables(size), work, power)
    return np.fft.rfft(power).real / size


@functools.cache
def _tables(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The frequency that ends up in each row, and the root of unity for each block of rows."""
    frequencies = np.zeros(1, np.int64)
    while len(frequencies) < size:
        frequencies = np.concatenate([2 * frequencies, 2 * frequencies + 1])
    return frequencies, np.exp(2j * np.pi / size * frequencies[::2]).view(np.float64)


@jit
def _add_power(
    draws: np.ndarray,
    centres: np.ndarray,
    cuts: Cuts,
    frequencies: np.ndarray,
    roots: np.ndarray,
    work: np.ndarray,
    power: np.ndarray,
) -> None:
    for first in range(0, cuts.pieces * centres.size, _SERIES):
        _fill(work, draws, centres, cuts, first)
        _transform(work, roots)
        for row in range(len(work)):
            power[frequencies[row]] += _sum_of_squares(work, row)


@jitable
def _fill(work: np.ndarray, draws: np.ndarray, centres: np.ndarray, cuts: Cuts, first: int) -> None:
    """Load the pieces from number `first` on. Those of neighbouring walkers go together."""
    for row in range(len(work)):
        for lane in range(_SERIES):
            work[row, lane] = 0
    parts, walkers = centres.shape
    length, lane = len(draws) // parts, 0
    while lane < _SERIES and first + lane < cuts.pieces * centres.size:
        piece = first + lane
        cut, part, walker = piece // centres.size, piece // walkers % parts, piece % walkers
        start, count = cuts.first + cut * cuts.stride, min(_SERIES - lane, walkers - walker)
        top = part * (len(draws) - length) + start
        for row in range(min(cuts.width, length - start)):
            for offset in range(count):  # unsigned, or the test for negative indices bars vectors
                into, column = np.uint64(lane + offset), np.uint64(walker + offset)
                work[row, into] = draws[top + row, column] - centres[part, column]
        lane += count


@jitable
def _transform(work: np.ndarray, roots: np.ndarray) -> None:
    """Cooley and Tukey's, depth first, so that a block is finished while it is in the cache."""
    size = len(work)
    for corner in range(0, size, _CACHED_ROWS):
        span = corner & -corner if corner else size
        while span > 1:
            block, half = corner // span, span // 2
            for start in range(corner, min(corner + _CACHED_ROWS, size), span):
                cosine, sine = roots[2 * block], roots[2 * block + 1]
                for row in range(start, start + half):
                    _butterfly(work, row, row + half, cosine, sine)
                block += 1
            span = half


def _row(context: Any, builder: Any, kind: Any, work: Any, row: Any) -> list[Any]:
    """Pointers to a row's real parts and to its imaginary parts."""
    data = context.make_array(kind)(context, builder, work).data
    start = builder.gep(data, [builder.mul(row, row.type(_SERIES))])
    reals = builder.bitcast(start, _VECTOR.as_pointer())
    return [reals, builder.gep(reals, [_INT32(1)])]


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, _LANES)(lanes))


@intrinsic
def _butterfly(_: Any, work: Any, first: Any, second: Any, cosine: Any, sine: Any) -> Any:
    """Two rows a and b become a + w b and a - w b, where w = cosine + i sine."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        firsts, seconds = (_row(context, builder, work, arguments[0], n) for n in arguments[1:3])
        singles = (builder.insert_element(_VECTOR(None), x, _INT32(0)) for x in arguments[3:])
        c, s = (_shuffled(builder, single, [0] * _LANES) for single in singles)
        (x, y), times = map(builder.load, seconds), builder.fmul
        turned = builder.fsub(times(x, c), times(y, s)), builder.fadd(times(x, s), times(y, c))
        for to_sum, to_difference, b in zip(firsts, seconds, turned, strict=True):
            a = builder.load(to_sum)
            builder.store(builder.fadd(a, b), to_sum)
            builder.store(builder.fsub(a, b), to_difference)
        return context.get_dummy_value()

    return types.none(work, first, second, cosine, sine), emit


@intrinsic
def _sum_of_squares(_: Any, work: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, y = map(builder.load, _row(context, builder, work, *arguments))
        total = builder.fadd(builder.fmul(x, x), builder.fmul(y, y))
        for distance in 4, 2, 1:
            partners = _shuffled(builder, total, [lane ^ distance for lane in range(_LANES)])
            total = builder.fadd(total, partners)
        return builder.extract_element(total, _INT32(0))

    return types.float64(work, row), emit
