"""Forward-mode derivatives in compiled code: numbers that carry their gradient with them.

A jitable function written for floats also takes dual numbers, branches included, and then returns
its exact gradient beside its value. That suits a scalar model of a few parameters. Duals have
arithmetic, comparisons, `abs`, real powers and `math`'s sqrt, exp, log, log1p and atan; `chain`
adds any other function. They exist only inside compiled code, on the CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from ensemblemcmc.compiling.jit import compiled_form

Real: TypeAlias = Any  # a float or a dual number

_PLAIN = types.Float | types.Integer
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)


class DualType(types.Type):
    """A float64 and `width` partial derivatives. A plain number becomes one as a constant."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"dual{width}")

    def unify(self, context: Any, other: Any) -> "DualType | None":
        return self if isinstance(other, _PLAIN) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _PLAIN) else None


@register_model(DualType)
class _DualModel(models.PrimitiveModel):
    def __init__(self, manager: Any, dual_type: DualType) -> None:
        super().__init__(manager, dual_type, _layout(dual_type.width))


def value(number: Real) -> float:
    """The number without its derivatives."""
    return number


def chain(number: Real, result: float, slope: float) -> Real:
    """A function of `number`, given the function's result and slope at `value(number)`."""
    return result


@intrinsic
def variables(_: Any, values: Any) -> Any:
    """A tuple of floats as the independent variables that derivatives are taken by."""
    width = len(values)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        duals = [
            _pack(builder, builder.extract_value(arguments[0], i), _unit_vector(width, i))
            for i in range(width)
        ]
        return context.make_tuple(builder, signature.return_type, duals)

    return types.UniTuple(DualType(width), width)(types.UniTuple(types.float64, width)), emit


@intrinsic
def derivative(_: Any, number: Any, index: Any) -> Any:
    """The partial derivative by variable `index`, which is not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(builder.extract_value(arguments[0], 1), arguments[1])

    return types.float64(number, types.intp), emit


# In the code generators below, a number is a pair (value, tangent), and None is a zero tangent.
_Pair: TypeAlias = tuple[Any, Any]


def _layout(width: int) -> Any:
    return ir.LiteralStructType([_DOUBLE, ir.VectorType(_DOUBLE, width)])


def _unit_vector(width: int, index: int | None) -> Any:
    return ir.Constant(ir.VectorType(_DOUBLE, width), [_DOUBLE(i == index) for i in range(width)])


def _pack(builder: Any, number: Any, tangent: Any) -> Any:
    empty = ir.Constant(_layout(tangent.type.count), ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, number, 0), tangent, 1)


def _unpack(context: Any, builder: Any, numba_type: Any, number: Any) -> _Pair:
    if isinstance(numba_type, DualType):
        return builder.extract_value(number, 0), builder.extract_value(number, 1)
    return context.cast(builder, number, numba_type, types.float64), None


def _scaled(builder: Any, tangent: Any, factor: Any) -> Any:
    if tangent is None:
        return None
    first = builder.insert_element(ir.Constant(tangent.type, ir.Undefined), factor, _INDEX(0))
    zeros = ir.Constant(ir.VectorType(_INDEX, tangent.type.count), None)
    return builder.fmul(tangent, builder.shuffle_vector(first, first, zeros))


def _summed(builder: Any, first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return builder.fadd(first, second)


def _add(builder: Any, a: _Pair, b: _Pair) -> _Pair:
    return builder.fadd(a[0], b[0]), _summed(builder, a[1], b[1])


def _subtract(builder: Any, a: _Pair, b: _Pair) -> _Pair:
    return builder.fsub(a[0], b[0]), _summed(builder, a[1], _scaled(builder, b[1], _DOUBLE(-1)))


def _multiply(builder: Any, a: _Pair, b: _Pair) -> _Pair:
    tangent = _summed(builder, _scaled(builder, a[1], b[0]), _scaled(builder, b[1], a[0]))
    return builder.fmul(a[0], b[0]), tangent


def _divide(builder: Any, a: _Pair, b: _Pair) -> _Pair:
    quotient = builder.fdiv(a[0], b[0])
    tangent = _summed(builder, a[1], _scaled(builder, b[1], builder.fneg(quotient)))
    return quotient, _scaled(builder, tangent, builder.fdiv(_DOUBLE(1), b[0]))


def _define(function: Any, emit: Callable[[Any, _Pair, _Pair], Any], result: Any = None) -> None:
    """Define a binary operator wherever an operand is dual. By default its result is dual too."""

    def infer(a: Any, b: Any) -> Any:
        others = {each for each in (a, b) if not isinstance(each, _PLAIN)}
        if len(others) == 1 and isinstance(dual_type := others.pop(), DualType):
            return result or dual_type
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(signature.args, arguments, strict=True)
        outcome = emit(builder, *(_unpack(context, builder, *operand) for operand in operands))
        return outcome if result else _pack(builder, *outcome)

    type_callable(function)(lambda context: infer)
    for kinds in (DualType, DualType), (DualType, types.Number), (types.Number, DualType):
        lower_builtin(function, *kinds)(lower)


def _comparison(symbol: str) -> Callable[[Any, _Pair, _Pair], Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a[0], b[0])


for _name, _rule in ("add", _add), ("sub", _subtract), ("mul", _multiply), ("truediv", _divide):
    _define(getattr(operator, _name), _rule)
    _define(getattr(operator, "i" + _name), _rule)
for _name, _symbol in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="):
    _define(getattr(operator, _name), _comparison(_symbol), types.boolean)


@lower_cast(types.Number, DualType)
def _constant(context: Any, builder: Any, plain_type: Any, dual_type: Any, number: Any) -> Any:
    plain, _ = _unpack(context, builder, plain_type, number)
    return _pack(builder, plain, _unit_vector(dual_type.width, None))


@intrinsic
def _value(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], 0)

    return types.float64(number), emit


@intrinsic
def _chain(_: Any, number: Any, result: Any, slope: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tangent = builder.extract_value(arguments[0], 1)
        return _pack(builder, arguments[1], _scaled(builder, tangent, arguments[2]))

    return number(number, types.float64, types.float64), emit


@compiled_form(value)
def _value_for(number):  # type: ignore[no-untyped-def]
    if isinstance(number, DualType):
        return lambda number: _value(number)
    return lambda number: number


@compiled_form(chain)
def _chain_for(number, result, slope):  # type: ignore[no-untyped-def]
    if isinstance(number, DualType):
        return lambda number, result, slope: _chain(number, result, slope)
    return lambda number, result, slope: result


_ELEMENTARY: dict[Callable[..., Any], Callable[[Real], Real]] = {
    operator.neg: lambda x: -1.0 * x,
    abs: lambda x: _chain(x, abs(_value(x)), math.copysign(1.0, _value(x))),
    math.sqrt: lambda x: _chain(x, math.sqrt(_value(x)), 0.5 / math.sqrt(_value(x))),
    math.exp: lambda x: _chain(x, math.exp(_value(x)), math.exp(_value(x))),
    math.log: lambda x: _chain(x, math.log(_value(x)), 1 / _value(x)),
    math.log1p: lambda x: _chain(x, math.log1p(_value(x)), 1 / (1 + _value(x))),
    math.atan: lambda x: _chain(x, math.atan(_value(x)), 1 / (1 + _value(x) * _value(x))),
}


def _for_duals(rule: Callable[[Real], Real]) -> Callable[[Any], Any]:
    return lambda x: rule if isinstance(x, DualType) else None


for _function, _elementary in _ELEMENTARY.items():
    compiled_form(_function)(_for_duals(_elementary))


@compiled_form(operator.pow)
def _power_for(x, power):  # type: ignore[no-untyped-def]
    if isinstance(x, DualType) and isinstance(power, _PLAIN):
        return lambda x, power: _chain(x, _value(x) ** power, power * _value(x) ** (power - 1))
    return None
