"""Functions, results and exceptions as bytes that mean the same in another process."""

import hashlib
import io
import pickle
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

# Spawned workers import the user's script under the other names.
_SCRIPT_MODULES = "__main__", "__mp_main__", "__worker__"


@dataclass(frozen=True)
class Parcel:
    """A pickled function. Equal contents have equal keys."""

    key: bytes
    stream: bytes
    buffers: list[bytearray]

    def open(self) -> Any:
        return pickle.loads(self.stream, buffers=[buffer.copy() for buffer in self.buffers])


_in_use = weakref.WeakValueDictionary[bytes, Parcel]()


def keys_in_use() -> frozenset[bytes]:
    return frozenset(_in_use.copy())


def pack(function: Any, by_name: bool) -> Parcel:
    """`function` as it is now. If an equal parcel is in use, no array is copied or hashed.

    What the user's script defines travels by value, with the globals that it reads. With `by_name`
    the worker looks it up instead. Either way stands in for the other where that cannot pickle.
    """
    first, second = (_ByName, _ByValue) if by_name else (_ByValue, _ByName)
    try:
        stream, views = _pickle(first, function)
    except Exception as error:
        try:
            stream, views = _pickle(second, function)
        except Exception:
            raise TypeError(
                f"the function and its arguments cannot be sent to the pool's workers: {error}. "
                "Create such objects inside the function, or use threads"
            ) from error
    for parcel in _in_use.copy().values():
        if parcel.stream == stream and parcel.buffers == views:
            return parcel
    digest = hashlib.sha256(stream)
    for view in views:
        digest.update(len(view).to_bytes(8))
        digest.update(view)
    parcel = Parcel(digest.digest(), stream, [bytearray(view) for view in views])
    _in_use[parcel.key] = parcel
    return parcel


def dump_reply(reply: Any) -> bytes:
    """Pickle what a worker returns, so that its classes are the caller's own."""
    file = io.BytesIO()
    _Reply(file).dump(reply)
    return file.getvalue()


def _pickle(pickler: Callable[..., Any], value: Any) -> tuple[bytes, list[memoryview]]:
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler(file, protocol=5, buffer_callback=buffers.append).dump(value)
    return file.getvalue(), [buffer.raw() for buffer in buffers]


class _ByValue(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not (value.flags.forc or value.dtype.hasobject):
            # NumPy and BLAS sum strided data in another order, and so round differently.
            return _with_gaps, (value.copy("K"), value.strides)
        return super().reducer_override(value)


class _ByName(_ByValue):
    def reducer_override(self, value: Any) -> Any:
        if not _is_named_in_script(value):
            return super().reducer_override(value)
        return _from_script, (value.__qualname__, _bytecode(value))


class _Reply(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and _is_in_script(value):
            return _from_script, (value.__qualname__, None)
        if isinstance(value, BaseException) and _has_own_constructor(type(value)):
            # Pickle would call the constructor with `args`, which it may not take.
            return _new_exception, (type(value), value.args), vars(value)
        return super().reducer_override(value)


def _with_gaps(values: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    """`values` laid out as by `strides`, but with each gap cut down to one item."""
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    steps, offset = [0] * values.ndim, 0
    span = original_span = values.itemsize
    for axis in sorted(axes, key=lambda axis: abs(strides[axis])):
        length, stride = values.shape[axis], strides[axis]
        step = span + values.itemsize * (abs(stride) != original_span)
        steps[axis] = step if stride >= 0 else -step
        offset += step * (length - 1) * (stride < 0)
        span, original_span = step * length, abs(stride) * length
    view = np.ndarray(values.shape, values.dtype, np.empty(span, np.uint8), offset, steps)
    view[...] = values
    return view


def _is_in_script(value: Any) -> bool:
    return value.__module__ in _SCRIPT_MODULES and "<" not in value.__qualname__


def _is_named_in_script(value: Any) -> bool:
    if not (isinstance(value, type | FunctionType) and _is_in_script(value)):
        return False
    try:
        return _from_script(value.__qualname__, None) is value
    except AttributeError:
        return False


def _from_script(name: str, bytecode: Any) -> Any:
    value = reduce(getattr, name.split("."), sys.modules["__main__"])
    if bytecode is not None and bytecode != _bytecode(value):
        raise AttributeError(f"{name} was defined again after this worker started")
    return value


def _bytecode(value: Any) -> Any:
    """What tells one definition of a function from another."""
    if not isinstance(value, FunctionType):
        return None
    code = value.__code__
    constants = [repr(c) for c in code.co_consts if isinstance(c, int | float | str | tuple)]
    return code.co_code, code.co_names, constants


def _has_own_constructor(kind: type) -> bool:
    return isinstance(kind.__init__, FunctionType) and not isinstance(  # type: ignore[misc]
        kind.__reduce__, FunctionType
    )


def _new_exception(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error
