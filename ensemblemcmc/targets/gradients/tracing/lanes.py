"""Arithmetic on SIMD vectors of float64, written as LLVM instructions.

The order of every operation is fixed here, so vectorising needs no licence to reassociate.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import get_cython_function_address

from ensemblemcmc.targets.gradients.tracing.rules import COMPARISONS, RULES, Symbol, where

DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTRINSICS = {
    "absolute": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "rint": "rint", "_multiply_add": "fmuladd",
}  # fmt: skip
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which is then in the lowest bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first ends in 21 zero bits


class Lanes(Symbol):
    """A vector of numbers, or of the booleans that a comparison gives."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value, self.width = builder, value, value.type.count

    @classmethod
    def splat(cls, builder: Any, scalar: Any, width: int) -> "Lanes":
        empty = ir.VectorType(scalar.type, width)(ir.Undefined)
        first = builder.insert_element(empty, scalar, INT32(0))
        return cls(builder, builder.shuffle_vector(first, empty, ir.VectorType(INT32, width)(None)))

    @classmethod
    def of(cls, builder: Any, scalars: Sequence[Any]) -> "Lanes":
        vector = ir.VectorType(DOUBLE, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = builder.insert_element(vector, scalar, INT32(lane))
        return cls(builder, vector)

    def full(self, number: float, kind: Any = DOUBLE) -> Any:
        return ir.VectorType(kind, self.width)([kind(number)] * self.width)

    @property
    def real(self) -> Any:
        if self.value.type.element == DOUBLE:
            return self.value
        return self.builder.select(self.value, self.full(1.0), self.full(0.0))

    @property
    def truth(self) -> Any:
        return (
            self.apply("not_equal", self, 0) if self.value.type.element == DOUBLE else self
        ).value

    @property
    def bits(self) -> Any:
        return self.builder.bitcast(self.value, ir.VectorType(INT64, self.width))

    def from_bits(self, bits: Any) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(bits, ir.VectorType(DOUBLE, self.width)))

    def scalars(self) -> list[Any]:
        real = self.real
        return [self.builder.extract_element(real, INT32(lane)) for lane in range(self.width)]

    def total(self) -> Any:
        """The sum of the lanes, by adding halves."""
        vector, width = self.real, self.width
        while width := width // 2:
            masks = (ir.VectorType(INT32, width)([*range(k, k + width)]) for k in (0, width))
            vector = self.builder.fadd(
                *(self.builder.shuffle_vector(vector, vector, m) for m in masks)
            )
        return self.builder.extract_element(vector, INT32(0))

    def apply(self, name: str, *operands: Any) -> "Lanes":
        builder = self.builder
        lanes = [x if type(x) is Lanes else Lanes(builder, self.full(float(x))) for x in operands]
        if name == "where":
            return Lanes(builder, builder.select(lanes[0].truth, lanes[1].real, lanes[2].real))
        if name in ("logical_and", "logical_or"):
            combine = builder.and_ if name == "logical_and" else builder.or_
            return Lanes(builder, combine(lanes[0].truth, lanes[1].truth))
        reals = [x.real for x in lanes]
        if name in _INSTRUCTIONS:
            return Lanes(builder, getattr(builder, _INSTRUCTIONS[name])(*reals))
        if name == "negative":
            return Lanes(builder, builder.fneg(*reals))
        if name in COMPARISONS:
            compare = builder.fcmp_unordered if name == "not_equal" else builder.fcmp_ordered
            return Lanes(builder, compare(COMPARISONS[name], *reals))
        if name in _INTRINSICS:
            return Lanes(
                builder, _call(builder, f"llvm.{_INTRINSICS[name]}.v{self.width}f64", reals)
            )
        if name in ("exp", "log") and self.width > 1:
            return (_exp if name == "exp" else _log)(Lanes(builder, *reals))
        if name == "_log1p_of_fraction":
            return _log1p_of_fraction(lanes[0])
        if callable(function := RULES[name].value or name):
            return function(*lanes)
        each = zip(*(x.scalars() for x in lanes), strict=True)
        return Lanes.of(builder, [_call(builder, function, arguments) for arguments in each])


def _call(builder: Any, name: str, arguments: Sequence[Any]) -> Any:
    kinds = [argument.type for argument in arguments]
    if not name.startswith("scipy."):
        signature = ir.FunctionType(kinds[0], kinds)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, name), arguments
        )
    address = INT64(_special_address(name.removeprefix("scipy."), len(kinds)))
    pointer = builder.inttoptr(address, ir.FunctionType(DOUBLE, [*kinds, INT32]).as_pointer())
    return builder.call(pointer, [*arguments, INT32(0)])


@functools.cache
def _special_address(name: str, count: int) -> int:
    """The float64 version of a function of `scipy.special`. Cython exports one for each type."""
    from scipy.special import cython_special

    prototype = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    signature_of = prototype(("PyCapsule_GetName", ctypes.pythonapi))
    wanted = f"double ({'double, ' * count}int __pyx_skip_dispatch)".encode()
    for export, capsule in cython_special.__pyx_capi__.items():
        plain = export.removeprefix("__pyx_fuse_").lstrip("0123456789_")
        if plain == name and signature_of(capsule) == wanted:
            return get_cython_function_address(cython_special.__name__, export)
    raise LookupError(f"this version of SciPy exports no compiled {name}")


def _polynomial(x: Lanes, coefficients: Sequence[Any]) -> Lanes:
    """By Estrin's scheme, whose chains of dependent operations are short. The constant is first."""
    while len(coefficients) > 1:
        pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
        odd = coefficients[-1:] if len(coefficients) % 2 else []
        coefficients = [*(x.apply("_multiply_add", x, high, low) for low, high in pairs), *odd]
        x = x * x
    return coefficients[0]


def _exp(x: Lanes) -> Lanes:
    """2^k exp(r) with |r| <= ln(2) / 2, by Taylor's series. Within an ulp."""
    builder = x.builder
    x = where(x > 710, 710, where(x < -746, -746, x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    result = 1 + (r + r * r * _polynomial(r, [1 / math.factorial(n) for n in range(2, 14)]))
    # 2^k is applied in two halves, since alone it may be out of range where the result is not.
    whole = builder.sub(rounded.bits, x.full(_bits(_ROUNDER) - 2 * 1023, INT64))
    half = builder.lshr(whole, x.full(1, INT64))
    for exponent in (half, builder.sub(whole, half)):
        result *= x.from_bits(builder.shl(exponent, x.full(52, INT64)))
    return result


def _log(x: Lanes) -> Lanes:
    """k ln(2) + log(1 + f) with 1 + f near 1, by the series for artanh. Within an ulp or so."""
    builder, subnormal = x.builder, x < 2.0**-1022
    bits = where(subnormal, x * 2.0**54, x).bits
    exponent = builder.ashr(builder.sub(bits, x.full(_bits(0.5**0.5), INT64)), x.full(52, INT64))
    f = x.from_bits(builder.sub(bits, builder.shl(exponent, x.full(52, INT64)))) - 1
    k = x.from_bits(builder.add(exponent, x.full(_bits(_ROUNDER), INT64)))
    k -= where(subnormal, _ROUNDER + 54, _ROUNDER)
    s = f / (2 + f)
    series = s * s * _polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    result = k * _LN2_HIGH + (f - (s * (f - series) - k * _LN2_LOW))
    edge = where(x > 0, np.inf, where(x >= 0, -np.inf, np.nan))
    return where((x > 0) & (x < np.inf), result, edge)


def _log1p_of_fraction(f: Lanes) -> Lanes:
    """From 0 to 1 a longer series needs no reduction of the argument, and no special cases."""
    s = f / (2 + f)
    square = s * s + 1e-30  # whose powers are then never subnormal, which is slow
    return f - s * (f - square * _polynomial(square, [2 / n for n in range(3, 35, 2)]))


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))
