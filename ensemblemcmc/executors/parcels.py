"""Functions, results and exceptions as bytes that mean the same in another process."""

import hashlib
import io
import pickle
import sys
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


def pack(function: Any, by_name: bool, previous: Parcel | None = None) -> Parcel:
    """`function` as it is now. If that is `previous`, no array is copied or hashed.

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
    if previous and previous.stream == stream and previous.buffers == views:
        return previous
    digest = hashlib.sha256(stream)
    for view in views:
        digest.update(len(view).to_bytes(8))
        digest.update(view)
    return Parcel(digest.digest(), stream, [bytearray(view) for view in views])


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
            # BLAS sums a strided vector in another order, and so rounds differently.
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
    """`values` with the directions of `strides`, and a gap between items if they had one."""
    steps = [-1 if stride < 0 else 1 for stride in strides]
    axes = [axis for axis in range(values.ndim) if values.shape[axis] > 1]
    innermost = min(axes, key=lambda axis: abs(strides[axis]))
    if abs(strides[innermost]) != values.itemsize:
        steps[innermost] *= 2
    shape = [length * abs(step) for length, step in zip(values.shape, steps, strict=True)]
    view = np.empty_like(values, shape=shape)[tuple(slice(None, None, step) for step in steps)]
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
