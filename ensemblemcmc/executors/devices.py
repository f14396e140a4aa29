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
#: A kernel's argument whose content is `box[0]`.
Box: TypeAlias = Any

_WARP, _LARGEST_BLOCK = 32, 128
# The least is about one block for each multiprocessor. Numba warns of fewer.
_LEAST_BLOCKS, _MOST_BLOCKS = 128, 4096
_MOST_ARRAYS_BY_VALUE = 2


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
        """Compile for these boxes and numbers. Launches must pass the same types, unchecked."""

    @abstractmethod
    def box(self, value: Any, writable: bool = True) -> Box:
        """Lend `value`, made of numbers, device arrays and tuples, to kernels."""

    def _checked(self, part: Any) -> Any:
        if isinstance(part, bool | np.bool_):
            return bool(part)
        if isinstance(part, int | float | complex | np.number | self.xp.ndarray):
            return part
        raise TypeError(
            f"a GPU takes numbers, arrays of numbers and tuples of them, not {part!r:.80}"
        )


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
        # Each launch iterates over these, and an OrderedDict would hash all their types to do so.
        specialized.overloads = dict(specialized.overloads)

        def launch(items: int, *arguments: Any) -> None:
            # Small blocks spread a small group over all the multiprocessors.
            threads = _LARGEST_BLOCK if items >= _LEAST_BLOCKS * _LARGEST_BLOCK else _WARP
            blocks = min(max(math.ceil(items / threads), _LEAST_BLOCKS), _MOST_BLOCKS)
            plain = [value.address if type(value) is _Pointer else value for value in arguments]
            specialized[blocks, threads, self._stream](*plain)

        return launch

    def box(self, value: Any, writable: bool = True) -> Box:
        """Numba unpacks each array anew at every launch, which takes longer than most kernels.

        So a value of several arrays is written to the device once, and kernels get its address.
        """
        parts = []

        def lend(part: Any) -> Any:
            parts.append(part := self._checked(part))
            if not isinstance(part, self.xp.ndarray):
                return part
            # Kernels are queued on CuPy's stream, so there is nothing to wait for.
            array = cuda.as_cuda_array(part, sync=False)
            array._numba_type_ = array._numba_type_.copy(readonly=not writable)
            return array

        content = map_tuples(lend, value)
        axes = [part.ndim for part in parts if isinstance(part, self.xp.ndarray)]
        # Numba cannot store a bool through a pointer.
        if len(axes) <= _MOST_ARRAYS_BY_VALUE or bool in map(type, parts):
            return (content,)
        # An array's record has five words, and two for each axis. A number has two at most.
        pointer = _Pointer(self.xp.empty(6 * len(parts) + 2 * sum(axes), np.int64), content)
        self.compile(_write, pointer, content)(1, pointer, content)
        return pointer


class _Pointer:
    """Device memory that Numba types as a pointer to `content`, whose arrays it keeps alive."""

    def __init__(self, memory: Any, content: Any) -> None:
        from numba.cuda.typing.typeof import typeof

        self.address: int = memory.data.ptr
        self._numba_type_ = cuda.types.CPointer(typeof(content))
        self._owned = memory, content


@cuda.jit
def _write(pointer: Any, content: Any) -> None:
    if cuda.grid(1) == 0:
        pointer[0] = content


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

    def box(self, value: Any, writable: bool = True) -> Box:
        def lend(part: Any) -> Any:
            if isinstance(part, np.ndarray) and not writable:
                part = part.view()
                part.flags.writeable = False
            return self._checked(part)

        return (map_tuples(lend, value),)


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
