"""Functions, results and exceptions as bytes that mean the same in another process."""

import functools
import hashlib
import inspect
import io
import pickle
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType
from typing import Any

import cloudpickle
import numpy as np
from numba.core.dispatcher import Dispatcher

from ensemblemcmc.executors.script import (
    CachedFunction,
    definitions_behind,
    from_script,
    if_unchanged,
    is_in_script,
    is_named_in_script,
    lacks_a_module,
)


@dataclass(frozen=True)
class Parcel:
    """A pickled function. Equal contents have equal keys."""

    key: bytes
    stream: bytes
    buffers: list[bytearray]

    def open(self) -> Any:
        return pickle.loads(self.stream, buffers=[buffer.copy() for buffer in self.buffers])


_in_use = weakref.WeakValueDictionary[bytes, Parcel]()
# For each Numba function that was sent: its builds at that time, and how often they were replaced.
_builds = weakref.WeakKeyDictionary[Any, tuple[set[str], int]]()


def keys_in_use() -> frozenset[bytes]:
    return frozenset(_in_use.copy())


def pack(function: Any, by_name: bool) -> Parcel:
    """`function` as it is now. If an equal parcel is in use, no array is copied or hashed.

    What the user's script defines travels by value, with the globals that it reads. With `by_name`
    the worker looks it up instead, where it can.
    """
    try:
        stream, views = _pickle(_ByName if by_name else _ByValue, function)
    except Exception as error:
        raise TypeError(
            f"the function, its arguments or a global that it reads cannot be sent to the pool's "
            f"workers: {error}. Create that object in an imported module, which each worker loads "
            "for itself, or inside the function. Or use threads"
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
            return _keeping_layout(value)
        if isinstance(value, CachedFunction) and lacks_a_module(value):
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, Dispatcher):
            # A worker that knows the uuid keeps its own build, with the globals frozen into it.
            state = value._reduce_states()
            state["uuid"] += f"-{_recompilations(value)}"
            return _new_dispatcher, (type(value), state)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and not issubclass(value, BaseException):
            return _untracked(reduced)
        return reduced


class _ByName(_ByValue):
    def reducer_override(self, value: Any) -> Any:
        if not is_named_in_script(value):
            return super().reducer_override(value)
        return if_unchanged, (value.__qualname__, definitions_behind(value.__qualname__))


class _Reply(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and is_in_script(value):
            return from_script, (value.__qualname__,)
        if isinstance(value, BaseException) and _has_own_constructor(type(value)):
            # Pickle would call the constructor with `args`, which it may not take.
            return _new_exception, (type(value), value.args), _attributes(value)
        return super().reducer_override(value)


def _keeping_layout(values: np.ndarray) -> tuple[Any, ...]:
    distinct = values[tuple(slice(None if stride else 1) for stride in values.strides)]
    if distinct.shape != values.shape:
        return np.broadcast_to, (distinct, values.shape)
    return _with_gaps, (values.copy("K"), values.strides)


def _with_gaps(values: np.ndarray, strides: tuple[int, ...]) -> np.ndarray:
    """`values` laid out as by `strides`, but with each gap cut down to one item."""
    axes = [axis for axis, length in enumerate(values.shape) if length > 1]
    steps, offset = [0] * values.ndim, 0
    span = original_span = values.itemsize
    for axis in sorted(axes, key=lambda axis: (abs(strides[axis]), -axis)):
        length, stride = values.shape[axis], strides[axis]
        step = span + values.itemsize * (abs(stride) != original_span)
        steps[axis] = step if stride >= 0 else -step
        offset += step * (length - 1) * (stride < 0)
        span, original_span = step * length, abs(stride) * length
    view = np.ndarray(values.shape, values.dtype, np.empty(span, np.uint8), offset, steps)
    view[...] = values
    return view


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _recompilations(dispatcher: Any) -> int:
    builds = {result.fndesc.mangled_name for result in dispatcher.overloads.values()}
    earlier, count = _builds.get(dispatcher, (builds, 0))
    count += not earlier <= builds
    _builds[dispatcher] = builds, count
    return count


def _new_dispatcher(kind: Any, state: dict[str, Any]) -> Any:
    return kind._rebuild(**state)


def _untracked(reduced: Any) -> Any:
    """Give each parcel its own copy of a class that travels by value.

    With cloudpickle's tracking id, opening one parcel rewrites the class under all earlier ones.
    """
    if reduced is NotImplemented or len(reduced) == 2:  # the class travels by name
        return reduced
    new_class, (*definition, _tracking_id, extra), *state = reduced
    return new_class, (*definition, None, extra), *state


def _has_own_constructor(kind: type) -> bool:
    return isinstance(kind.__init__, FunctionType) and not isinstance(  # type: ignore[misc]
        kind.__reduce__, FunctionType
    )


def _attributes(error: BaseException) -> dict[str, Any]:
    """With those kept in slots, such as an `OSError`'s file name."""
    members = inspect.getmembers(type(error), lambda m: isinstance(m, MemberDescriptorType))
    return vars(error) | {
        name: value
        for name, member in members
        if hasattr(error, name)
        # An OSError's empty slots read None, and setting them so would change its message.
        and ((value := getattr(error, name)) is not None or member.__objclass__ is not OSError)
    }


def _new_exception(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    base: Any = kind
    while isinstance(base.__new__, FunctionType):
        base = base.__base__
    error = base.__new__(kind)
    error.args = args
    return error
