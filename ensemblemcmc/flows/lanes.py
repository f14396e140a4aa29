"""Eight numbers that compiled code treats as one, so that a flow maps eight points at a time.

`Lanes` values take arithmetic, `<`, `abs` and `math.sqrt`, and become the processor's vector
instructions. `Rows` point into an array and index it eight numbers at a time, unchecked. Every lane
is computed alike, so a point's result does not depend on its neighbours.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from ensemblemcmc.compiling.jit import jitable

LANES = 8
Lanes: TypeAlias = Any
Rows: TypeAlias = Any

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR, _WORDS = ir.VectorType(_DOUBLE, LANES), ir.VectorType(ir.IntType(64), LANES)
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023


def zeros(*shape: int) -> np.ndarray:
    """An array that starts on a cache line, as whole-vector loads prefer."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES)
    return spare[-spare.ctypes.data // spare.itemsize % LANES :][:size].reshape(shape)


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


class _Native(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(f"ensemblemcmc.{name}")


_lanes, _mask, _rows = _Native("lanes"), _Native("mask"), _Native("rows")
_LAYOUTS = {
    _lanes: _VECTOR,
    _mask: ir.VectorType(ir.IntType(1), LANES),
    _rows: _VECTOR.as_pointer(),
}
register_model(_Native)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LAYOUTS[kind]))


def _define(function: Any, result: Any, arguments: tuple[Any, ...], emit: Any) -> Any:
    """Compile `function` as `emit(builder, *values)`. A number may stand in for `Lanes`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [_spread(builder, value) if value.type == _DOUBLE else value for value in values]
        value = emit(builder, *values)
        return context.get_dummy_value() if result == types.none else value

    choices = [(kind, types.float64) if kind == _lanes else (kind,) for kind in arguments]
    cases = [result(*case) for case in itertools.product(*choices) if set(case) & set(_LAYOUTS)]
    template = type("Template", (ConcreteTemplate,), {"key": function, "cases": cases})
    infer_global(function, types.Function(template))
    for case in cases:
        lower_builtin(function, *case.args)(lower)
    return function


def _operation(result: Any, *arguments: Any) -> Callable[[Any], Any]:
    """Decorates an emitter, which compiled code then calls without its first argument."""
    return lambda emit: _define(emit, result, arguments, emit)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _builtin(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, values)

    return emit


def _load(builder: Any, rows: Any, row: Any) -> Any:
    return builder.load(builder.gep(rows, [row]), align=8)


def _store(builder: Any, rows: Any, row: Any, value: Any) -> None:
    builder.store(value, builder.gep(rows, [row]), align=8)


for _name, _emit in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _function in getattr(operator, _name), getattr(operator, "i" + _name):
        _define(_function, _lanes, (_lanes, _lanes), getattr(ir.IRBuilder, _emit))
_define(operator.neg, _lanes, (_lanes,), ir.IRBuilder.fneg)
_define(
    operator.lt, _mask, (_lanes, _lanes), lambda builder, *pair: builder.fcmp_ordered("<", *pair)
)
_define(abs, _lanes, (_lanes,), _builtin("fabs"))
_define(math.sqrt, _lanes, (_lanes,), _builtin("sqrt"))
_define(operator.getitem, _lanes, (_rows, types.intp), _load)
_define(operator.setitem, types.none, (_rows, types.intp, _lanes), _store)
_define(operator.add, _rows, (_rows, types.intp), lambda builder, rows, n: builder.gep(rows, [n]))


@intrinsic
def rows_of(_: Any, array: Any) -> Any:
    """The `Rows` of a contiguous float64 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(data, _LAYOUTS[_rows])

    return _rows(array), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return _lanes(types.float64), lambda context, builder, _, values: _spread(builder, *values)


@_operation(_lanes, _mask, _lanes, _lanes)
def where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(mask, chosen, otherwise)


def _add_product(builder: Any, out: Any, matrix: Any, vectors: Any, strides: Any) -> None:
    entries = builder.bitcast(matrix, _DOUBLE.as_pointer())
    sums = [_load(builder, out, _INDEX(i)) for i in range(LANES)]
    for j in range(LANES):
        vector = _load(builder, vectors, _INDEX(j))
        for i in range(LANES):
            entry = builder.load(builder.gep(entries, [_INDEX(i * strides[0] + j * strides[1])]))
            sums[i] = _builtin("fmuladd")(builder, _spread(builder, entry), vector, sums[i])
    for i in range(LANES):
        _store(builder, out, _INDEX(i), sums[i])


@_operation(types.none, _rows, _rows, _rows)
def add_product(builder: Any, out: Any, matrix: Any, vectors: Any) -> None:
    """out += matrix @ vectors, for squares of eight rows."""
    _add_product(builder, out, matrix, vectors, (LANES, 1))


@_operation(types.none, _rows, _rows, _rows)
def add_transposed_product(builder: Any, out: Any, matrix: Any, vectors: Any) -> None:
    """out += matrix.T @ vectors, for squares of eight rows."""
    _add_product(builder, out, matrix, vectors, (1, LANES))


@_operation(types.none, _rows, _rows)
def transpose(builder: Any, out: Any, matrix: Any) -> None:
    """out = matrix.T, for squares of eight rows."""
    square = ir.VectorType(_DOUBLE, LANES**2).as_pointer()
    order = ir.VectorType(_INDEX, LANES**2)([j * LANES + i for i, j in np.ndindex(LANES, LANES)])
    entries = builder.load(builder.bitcast(matrix, square), align=8)
    builder.store(builder.shuffle_vector(entries, entries, order), builder.bitcast(out, square), 8)


@_operation(_lanes, _lanes)
def _power_of_two(builder: Any, exponent: Any) -> Any:
    """For whole exponents. Adding 2**52 leaves a whole number in the lowest bits."""
    biased = builder.fadd(exponent, _VECTOR([2.0**_FRACTION_BITS + _EXPONENT_BIAS] * LANES))
    bits = builder.shl(builder.bitcast(biased, _WORDS), _WORDS([_FRACTION_BITS] * LANES))
    return builder.bitcast(bits, _VECTOR)


@_operation(_lanes, _lanes)
def _exponent(builder: Any, value: Any) -> Any:
    """floor(log2(value)), for positive values."""
    biased = builder.lshr(builder.bitcast(value, _WORDS), _WORDS([_FRACTION_BITS] * LANES))
    return builder.sitofp(builder.sub(biased, _WORDS([_EXPONENT_BIAS] * LANES)), _VECTOR)


_LOG_2, _ROOT_2, _ROUNDER = math.log(2), math.sqrt(2), 1.5 * 2.0**_FRACTION_BITS
_EXP_SERIES = tuple(1 / math.factorial(power) for power in reversed(range(13)))
_ATANH_SERIES = tuple(1 / power for power in range(19, 0, -2))


@jitable
def exp(x: Lanes) -> Lanes:
    """For |x| < 700, to a relative (1 + |x|) * 4e-16."""
    twos = (x * (1 / _LOG_2) + _ROUNDER) - _ROUNDER
    rest, total = x - twos * _LOG_2, spread(0.0)
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * _power_of_two(twos)


@jitable
def log(x: Lanes) -> Lanes:
    """For x from 1e-300 to 1e300."""
    twos = _exponent(x * _ROOT_2)
    rest = x * _power_of_two(-twos)
    ratio, total = (rest - 1.0) / (rest + 1.0), spread(0.0)
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return 2.0 * ratio * total + twos * _LOG_2


@jitable
def clip(x: Lanes, limit: float) -> Lanes:
    return where(x < -limit, -limit, where(limit < x, limit, x))
