"""The arithmetic that kernels are written in, so that one text serves one chain or many.

Compiled, a vector is a contiguous float64 array of shape (dim,) and a scalar is a number. In plain
Python a vector has shape (chains, dim) and a scalar (chains, 1), in NumPy or CuPy.

Compiled sums run in eight lanes. LLVM may not reorder a floating-point sum itself, and a fixed
order gives the same bits on every processor.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from ensemblemcmc.compiling.jit import compiled_form

_WIDTH = 8
_DOUBLE, _INT32 = ir.DoubleType(), ir.IntType(32)
_LANES = ir.VectorType(_DOUBLE, _WIDTH)
_VECTOR = types.float64[::1]


def elementwise(formula: Callable[..., Any]) -> Callable[..., None]:
    """`function(out, *operands)`, which sets `out` to a formula of sums and products."""

    def function(out: Any, *operands: Any) -> None:
        out[...] = formula(*operands)

    def emit(loop: _Loop) -> Any:
        for kind, indices in loop.parts():
            with indices as (index, _):
                result = formula(*loop.operands(kind, index, first=1))
                loop.builder.store(result.value, loop.address(0, kind, index), align=8)
        return loop.context.get_dummy_value()

    return _compiled_as(function, types.none, emit)


def summed(formula: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*operands)`, which sums a formula over the coordinates. The first is a vector."""

    def function(*operands: Any) -> Any:
        return formula(*operands).sum(axis=-1, keepdims=True)

    def emit(loop: _Loop) -> Any:
        builder, totals = loop.builder, []
        for kind, indices in loop.parts():
            total = cgutils.alloca_once_value(builder, kind(None))
            with indices as (index, _):
                term = formula(*loop.operands(kind, index))
                builder.store(builder.fadd(builder.load(total), term.value), total)
            totals.append(builder.load(total))
        return builder.fadd(_sum_of_lanes(builder, totals[0]), totals[1])

    return _compiled_as(function, types.float64, emit)


class _Term:
    """A value in LLVM, with the operators that formulas use."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: "_Term") -> "_Term":
        return _Term(self.builder, self.builder.fadd(self.value, other.value))

    def __sub__(self, other: "_Term") -> "_Term":
        return _Term(self.builder, self.builder.fsub(self.value, other.value))

    def __mul__(self, other: "_Term") -> "_Term":
        return _Term(self.builder, self.builder.fmul(self.value, other.value))


class _Loop:
    """Emits a pass over the arguments of one call, as long as the first."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self._arguments = [
            context.make_array(kind)(context, builder, argument)
            if isinstance(kind, types.Array)
            else context.cast(builder, argument, kind, types.float64)
            for kind, argument in zip(signature.args, arguments, strict=True)
        ]

    def parts(self) -> list[tuple[Any, Any]]:
        """The whole blocks of lanes and then the remainder, each as a type and a range."""
        length = self._arguments[0].nitems
        integer, span = length.type, functools.partial(cgutils.for_range_slice, self.builder)
        whole = self.builder.and_(length, integer(-_WIDTH))
        return [
            (_LANES, span(integer(0), whole, integer(_WIDTH))),
            (_DOUBLE, span(whole, length, integer(1))),
        ]

    def address(self, argument: int, kind: Any, index: Any) -> Any:
        element = self.builder.gep(self._arguments[argument].data, [index], inbounds=True)
        return self.builder.bitcast(element, kind.as_pointer())

    def operands(self, kind: Any, index: Any, first: int = 0) -> list[_Term]:
        builder, values = self.builder, []
        for number, argument in list(enumerate(self._arguments))[first:]:
            if not isinstance(argument, ir.Value):
                values.append(builder.load(self.address(number, kind, index), align=8, typ=kind))
            elif kind is _LANES:
                lanes = builder.insert_element(_LANES(None), argument, _INT32(0))
                values.append(_shuffled(builder, lanes, [0] * _WIDTH))
            else:
                values.append(argument)
        return [_Term(builder, value) for value in values]


def _shuffled(builder: Any, lanes: Any, order: Any) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(_INT32, len(order))(list(order)))


def _sum_of_lanes(builder: Any, lanes: Any) -> Any:
    while half := lanes.type.count // 2:
        low, high = range(half), range(half, 2 * half)
        lanes = builder.fadd(_shuffled(builder, lanes, low), _shuffled(builder, lanes, high))
    return builder.extract_element(lanes, _INT32(0))


def _compiled_as(function: Any, result: Any, emit: Callable[[_Loop], Any]) -> Any:
    """Emitting the loops in place takes a fraction of the time that compiling Python would."""

    def is_vector(kind: Any) -> bool:
        return isinstance(kind, types.Array) and kind.copy(readonly=False) == _VECTOR

    def typer(a: Any, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
        others = [kind for kind in (b, c, d, e) if kind is not None]
        fits = all(is_vector(kind) or isinstance(kind, types.Float) for kind in others)
        return result if is_vector(a) and fits else None

    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(lambda *call: emit(_Loop(*call)))
    return function


copy = elementwise(lambda x: x)
multiply = elementwise(lambda x, y: x * y)
add_scaled = elementwise(lambda x, factor, y: x + factor * y)
blend = elementwise(lambda a, x, b, y: a * x + b * y)
dot = summed(lambda x, y: x * y)
#: Zero if every coordinate is finite, and NaN otherwise.
taint = summed(lambda x: x - x)


def matvec(out: Any, matrix: Any, vector: Any) -> None:
    """`out` must be another array than `vector`."""
    out[...] = vector @ matrix.T


@compiled_form(matvec)
def _matvec(out, matrix, vector):  # type: ignore[no-untyped-def]
    def implementation(out, matrix, vector):  # type: ignore[no-untyped-def]
        for i in range(len(out)):
            out[i] = dot(matrix[i], vector)

    return implementation


def where(condition: Any, yes: Any, no: Any) -> Any:
    """One of two real scalars."""
    return np.where(condition, yes, no)


type_callable(where)(lambda _: lambda condition, yes, no: types.float64)
lower_builtin(where, types.boolean, types.float64, types.float64)(
    lambda context, builder, signature, arguments: builder.select(*arguments)
)
