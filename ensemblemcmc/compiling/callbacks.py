"""Functions bound to their data, which compiled code calls through one integer.

A loop that calls handles does not depend on what is behind them. It is compiled once, stays in the
disk cache, and serves a Numba function, a Python function and any dtype alike. Every callback
takes two integers and returns one. An exception passes through the loop as itself.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ensemblemcmc.compiling.jit import closure_dispatcher, dispatcher, jit
from ensemblemcmc.compiling.native import Packer, kind_of, packer, unpack

_INT64 = ir.IntType(64)
_bindings: dict[object, tuple[int, Packer]] = {}


class Callback:
    """Keeps a function and its data alive for as long as `handle` may be called."""

    def __init__(self, code: int, data: int, owner: object) -> None:
        self._owned = [owner]
        self._addresses = np.array([code, data], np.intp)
        self.handle: int = self._addresses.ctypes.data

    def keep_alive(self, *objects: object) -> None:
        """For objects that the function knows only by address."""
        self._owned += objects

    def __call__(self, first: int = 0, second: int = 0) -> int:
        return _call_from_python(self.handle, first, second)

    def __reduce__(self) -> Any:
        raise TypeError("a callback holds addresses in this process and cannot be copied")


def bind(function: Callable[..., int], *data: Any) -> Callback:
    """Compile the jitable `function(first, second, *data)`, which may not allocate."""
    key = function, kind_of(data)
    if key not in _bindings:
        data_type = numba.typeof(data)
        code = _entry_address(_entry(function), types.CPointer(data_type))
        _bindings[key] = code, packer(data_type)
    code, pack = _bindings[key]
    address, owner = pack(data)
    return Callback(code, address, (owner, data))


def bind_python(function: Callable[[int, int], int]) -> Callback:
    """Let compiled code call `function(first, second)`, holding the GIL only meanwhile."""
    return Callback(_entry_address(_python_entry, types.intp), id(function), function)


@intrinsic
def call(_: Any, handle: Any, first: Any, second: Any) -> Any:
    """Call the callback behind `handle` from compiled code."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, argument_types = context.call_conv, signature.args
        addresses = builder.inttoptr(arguments[0], _INT64.as_pointer())
        code, data = (builder.load(cgutils.gep(builder, addresses, word)) for word in range(2))
        function_type = convention.get_function_type(types.int64, argument_types)
        function = builder.inttoptr(code, function_type.as_pointer())
        status, result = convention.call_function(
            builder, function, types.int64, argument_types, (data, *arguments[1:])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.intp, types.int64, types.int64), emit


@jit
def _call_from_python(handle: int, first: int, second: int) -> int:
    return call(handle, first, second)


@intrinsic
def _call_object(_: Any, address: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        integers = [python.long_from_longlong(argument) for argument in arguments[1:]]
        function = builder.inttoptr(arguments[0], python.pyobj)
        result = python.call_function_objargs(function, integers)
        for integer in integers:
            python.decref(integer)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        value = python.long_as_longlong(result)
        python.decref(result)
        python.gil_release(gil)
        return value

    return types.int64(types.intp, types.int64, types.int64), emit


def _call_python(address: int, first: int, second: int) -> int:
    return _call_object(address, first, second)


# Entries are called by address alone. Without reference counts, an array view costs nothing.
_ENTRY_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_python_entry = dispatcher(_call_python, [__name__], **_ENTRY_OPTIONS)


@functools.cache
def _entry(function: Callable[..., int]) -> Any:
    def entry(data: Any, first: int, second: int) -> int:
        return function(first, second, *unpack(data))

    return closure_dispatcher(entry, **_ENTRY_OPTIONS)


@functools.cache
def _entry_address(entry: Any, data_type: Any) -> int:
    arguments = data_type, types.int64, types.int64
    entry.compile(types.int64(*arguments))
    compiled = entry.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
