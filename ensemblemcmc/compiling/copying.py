"""A callback that copies arrays of any dtype, for loops that know none."""

from collections.abc import Sequence

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import memcpy

_COPY = np.dtype([("source", np.uintp), ("destination", np.uintp), ("bytes", np.intp)], align=True)


class RowWriter:
    """`callback(row)` does `destination[row] = source` for each source and its destination."""

    def __init__(self, sources: Sequence[np.ndarray]) -> None:
        self._sources = sources
        self._copies = np.array([(array.ctypes.data, 0, array.nbytes) for array in sources], _COPY)
        self._destinations = self._copies["destination"]
        self.callback: Callback = bind(_write_row, self._copies)

    def aim(self, destinations: Sequence[np.ndarray | None]) -> None:
        """The caller keeps the arrays alive while rows are written, and rows within range."""
        for source, destination in zip(self._sources, destinations, strict=True):
            if destination is not None and not (
                destination.shape[1:] == source.shape
                and destination.dtype == source.dtype
                and destination.flags.carray
            ):
                raise ValueError(
                    f"rows of {source.dtype}{source.shape} need a contiguous, writable array of "
                    f"that dtype and shape, not {destination.dtype}{destination.shape}"
                )
        self._destinations[:] = [
            0 if array is None else array.ctypes.data for array in destinations
        ]


@jitable
def _write_row(row: int, _: int, copies: np.ndarray) -> int:
    for i in range(len(copies)):
        size, destination = copies[i]["bytes"], copies[i]["destination"]
        if destination:
            memcpy(destination + np.uintp(row * size), copies[i]["source"], size)
    return 0
