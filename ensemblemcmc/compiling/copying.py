"""A callback that copies arrays of any dtype, for loops that know none."""

from collections.abc import Sequence

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import memcpy

_COPY = np.dtype([("source", np.uintp), ("destination", np.uintp), ("bytes", np.intp)], align=True)


class RowWriter:
    """`callback(row)` does `destination[row] = source` for each pair given to `aim`."""

    def __init__(self, pairs: int) -> None:
        self._copies = np.zeros(pairs, _COPY)
        self.callback: Callback = bind(_write_row, self._copies)

    def aim(self, sources: Sequence[np.ndarray], destinations: Sequence[np.ndarray | None]) -> None:
        """The caller keeps the arrays alive while rows are written, and rows within range."""
        for i, (source, destination) in enumerate(zip(sources, destinations, strict=True)):
            if destination is None:
                self._copies[i] = 0, 0, 0
                continue
            fits = destination.shape[1:] == source.shape and destination.dtype == source.dtype
            if not (fits and destination.flags.carray and source.flags.c_contiguous):
                raise ValueError(
                    f"rows of {source.dtype}{source.shape} need a contiguous, writable array of "
                    f"that dtype and shape, not {destination.dtype}{destination.shape}"
                )
            self._copies[i] = source.ctypes.data, destination.ctypes.data, source.nbytes


@jitable
def _write_row(row: int, _: int, copies: np.ndarray) -> int:
    for i in range(len(copies)):
        size = copies[i]["bytes"]
        memcpy(copies[i]["destination"] + np.uintp(row * size), copies[i]["source"], size)
    return 0
