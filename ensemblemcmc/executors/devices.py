"""A CUDA device, and Numba's simulator of one. CuPy owns the memory and numba-cuda the kernels."""

import contextlib
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import cuda

#: `launch(items, *arguments)` queues a kernel whose threads stride over that many items.
Launch: TypeAlias = Callable[..., None]

_WARP, _LARGEST_BLOCK = 32, 128
# The least is about one block for each multiprocessor. Numba warns of fewer.
_LEAST_BLOCKS, _MOST_BLOCKS = 128, 4096


class Device(ABC):
    """All but `to_host` must be called within `active()`."""

    xp: Any

    @abstractmethod
    def active(self) -> contextlib.AbstractContextManager[None]:
        """Make this device current, and on leaving wait for the work queued meanwhile."""

    @abstractmethod
    def memory(self) -> int:
        """The bytes installed."""

    @abstractmethod
    def to_host(self, values: Any) -> Any:
        """A device array as a NumPy array, after the work queued so far. Others pass through."""

    @abstractmethod
    def compile(self, kernel: Any, *arguments: Any) -> Launch:
        """Compile for these lent arguments. Launches must pass the same types: none is checked."""

    @abstractmethod
    def _lend_array(self, array: Any) -> Any: ...

    def lend(self, value: Any) -> Any:
        """`value` as a kernel's argument, sharing its arrays' memory."""

        def lend_one(part: Any) -> Any:
            if isinstance(part, bool | np.bool_):
                return bool(part)
            if isinstance(part, int | float | complex | np.number):
                return part
            if isinstance(part, self.xp.ndarray):
                return self._lend_array(part)
            raise TypeError(
                f"a GPU takes numbers, arrays of numbers and tuples of them, not {part!r:.80}"
            )

        return map_tuples(lend_one, value)


class GPU(Device):
    def __init__(self, cupy: Any) -> None:
        self.xp = cupy
        try:
            self._number = cupy.cuda.runtime.getDevice()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"CUDAExecutor found no usable GPU ({error}). Install an NVIDIA driver that "
                "supports CuPy's CUDA version, and check nvidia-smi and CUDA_VISIBLE_DEVICES"
            ) from error
        self._stream: Any = 0

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        # numba-cuda adopts the context that CuPy has made current.
        with self.xp.cuda.Device(self._number):
            stream = self.xp.cuda.get_current_stream()
            self._stream = _numba_stream(stream.ptr)
            try:
                yield
            finally:
                stream.synchronize()

    def memory(self) -> int:
        _, total = self.xp.cuda.runtime.memGetInfo()
        return total

    def to_host(self, values: Any) -> Any:
        return self.xp.asnumpy(values) if hasattr(values, "__cuda_array_interface__") else values

    def compile(self, kernel: Any, *arguments: Any) -> Launch:
        specialized = kernel.specialize(*arguments)  # which spares each launch the typing

        def launch(items: int, *arguments: Any) -> None:
            # Small blocks spread a small group over all the multiprocessors.
            threads = _LARGEST_BLOCK if items >= _LEAST_BLOCKS * _LARGEST_BLOCK else _WARP
            blocks = min(max(math.ceil(items / threads), _LEAST_BLOCKS), _MOST_BLOCKS)
            specialized[blocks, threads, self._stream](*arguments)

        return launch

    def _lend_array(self, array: Any) -> Any:
        # Kernels are queued on CuPy's stream, so there is nothing to wait for.
        return cuda.as_cuda_array(array, sync=False)


class Simulator(Device):
    """Runs each CUDA thread as a Python thread, on NumPy arrays."""

    xp = np

    def active(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def memory(self) -> int:
        return 2**33

    def to_host(self, values: Any) -> Any:
        return values.copy() if isinstance(values, np.ndarray) else values

    def compile(self, kernel: Any, *arguments: Any) -> Launch:
        return lambda items, *arguments: kernel[3, 1](*arguments)

    def _lend_array(self, array: Any) -> Any:
        return array


def current_device() -> Device:
    if getattr(cuda, "implementation", None) != "NVIDIA":
        raise ImportError("numba-cuda is not installed")
    if numba.config.ENABLE_CUDASIM:
        return Simulator()
    import cupy

    return GPU(cupy)


@functools.lru_cache(maxsize=16)
def _numba_stream(pointer: int) -> Any:
    """Numba remembers launch configurations by the identity of the stream."""
    return cuda.external_stream(pointer) if pointer else 0


class Mirror:
    """`value` with its NumPy arrays, bare or in tuples, replaced by copies on a device."""

    def __init__(self, device: Device, value: Any) -> None:
        self._xp = device.xp
        self._pairs: list[tuple[np.ndarray, Any]] = []
        self._uploaded: list[bytes] = []
        self.value = map_tuples(self._upload, value)

    def refresh(self) -> None:
        """Copy again the arrays that were edited on the host."""
        for index, (original, copy) in enumerate(self._pairs):
            if (content := original.tobytes()) != self._uploaded[index]:
                copy[...] = self._xp.asarray(original)
                self._uploaded[index] = content

    def _upload(self, part: Any) -> Any:
        is_plain = isinstance(part, np.ndarray) and not np.ma.isMaskedArray(part)
        if not (is_plain and part.dtype.kind in "biufc"):
            return part
        copy = self._xp.array(part, order="C")
        self._pairs.append((part, copy))
        self._uploaded.append(part.tobytes())
        return copy


def map_tuples(function: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples, named or not, with `function` applied to all else in them."""
    if not isinstance(value, tuple):
        return function(value)
    parts = [map_tuples(function, part) for part in value]
    return value._make(parts) if hasattr(value, "_make") else tuple(parts)
