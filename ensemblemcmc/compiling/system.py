"""What compiled code needs of the operating system: time, signals and shared memory words."""

import sys
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ensemblemcmc.compiling import interpreter as py
from ensemblemcmc.compiling.jit import compiled_form, jitable, jitable_outlined

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
# Linux's CLOCK_MONOTONIC_COARSE takes a few nanoseconds, so it can be read after every target call.
_CLOCK = 6 if sys.platform == "linux" else time.CLOCK_MONOTONIC
_SIGNAL_INTERVAL_NS = 50_000_000

memcpy = types.ExternalFunction("memcpy", types.uintp(types.uintp, types.uintp, types.intp))
sched_yield = types.ExternalFunction("sched_yield", types.intc())
usleep = types.ExternalFunction("usleep", types.intc(types.uintc))


def _declare(builder: Any, name: str, *argument_types: Any) -> Any:
    function_type = ir.FunctionType(_INT32, argument_types)
    return cgutils.get_or_insert_function(builder.module, function_type, name)


@intrinsic
def now_ns(_: Any) -> Any:
    """A monotonic clock, good to a few milliseconds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        timespec = cgutils.alloca_once(builder, ir.LiteralStructType([_INT64, _INT64]))
        clock_gettime = _declare(builder, "clock_gettime", _INT32, timespec.type)
        builder.call(clock_gettime, [_INT32(_CLOCK), timespec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        return builder.add(builder.mul(seconds, _INT64(10**9)), nanoseconds)

    return types.int64(), emit


@jitable_outlined
def _run_signal_handlers() -> None:
    gil = py.take_gil()
    failed = py.check_signals()
    py.release_gil(gil)
    if failed:
        py.raise_pending()


def new_alarm() -> np.ndarray:
    """The state of `heed_signals`: when it next looks."""
    return np.zeros(1, np.int64)


def heed_signals(alarm: np.ndarray) -> None:
    """Let Ctrl-C and other signals raise here. Uncompiled, the interpreter sees to that."""


@compiled_form(heed_signals)
def _heed_signals(alarm):  # type: ignore[no-untyped-def]
    def implementation(alarm):  # type: ignore[no-untyped-def]
        now = now_ns()
        if now >= alarm[0]:
            alarm[0] = now + _SIGNAL_INTERVAL_NS
            _run_signal_handlers()

    return implementation


def _first_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@intrinsic
def atomic_load(_: Any, word: Any) -> Any:
    """Read a one-element int64 array that other threads write."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _first_word(context, builder, signature, arguments)
        return builder.load_atomic(pointer, "acquire", align=8)

    return types.int64(word), emit


@intrinsic
def atomic_add(_: Any, word: Any, amount: Any) -> Any:
    """Add to a shared word, publishing this thread's earlier writes. Returns the old value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _first_word(context, builder, signature, arguments)
        return builder.atomic_rmw("add", pointer, arguments[1], "seq_cst")

    return types.int64(word, types.int64), emit


@intrinsic
def atomic_replace(_: Any, word: Any, expected: Any, value: Any) -> Any:
    """Set a shared word if it still holds `expected`, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _first_word(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(pointer, *arguments[1:], "seq_cst"), 1)

    return types.boolean(word, types.int64, types.int64), emit


@jitable
def back_off(waits: int) -> None:
    """Wait for another thread: spin at first, since waking a sleeper takes tens of microseconds."""
    if waits > 10_000:
        usleep(100)
    elif waits > 5_000:
        sched_yield()
