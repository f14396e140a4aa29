"""Arithmetic on 64-bit words, with the same results compiled and in plain Python."""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ensemblemcmc.compiling.jit import compiled_form, jitable

Word: TypeAlias = Any  # np.uint64, whose operators the stubs widen
Block: TypeAlias = tuple[Word, Word, Word, Word]


def add(a: Word, b: Word) -> Word:
    """The sum modulo 2**64."""
    return np.uint64((int(a) + int(b)) % 2**64)


def multiply(a: Word, b: Word) -> tuple[Word, Word]:
    """The high and the low word of the product."""
    high, low = divmod(int(a) * int(b), 2**64)
    return np.uint64(high), np.uint64(low)


@jitable
def rotate_left(word: Word, bits: int) -> Word:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@intrinsic
def _multiply_high(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


compiled_form(add)(lambda a, b: lambda a, b: a + b)
compiled_form(multiply)(lambda a, b: lambda a, b: (_multiply_high(a, b), a * b))
