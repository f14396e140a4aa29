"""Operations on single numbers, with a check wherever Python, NumPy and Numba could differ."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    LARGEST_INT,
    NUMBER,
    ONE,
    ZERO,
    Scalar,
    Unsupported,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer

ARITHMETIC = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow,
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
LOGIC = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = ARITHMETIC | COMPARISONS | LOGIC
LIBRARY_CALL_NS = 5.0


def cast(a: Scalar, dtype: int) -> str:
    """Code for `a` stored as `dtype`, which is no narrower unless it is BOOL."""
    if a.dtype == dtype or min(a.dtype, dtype) >= NUMBER:
        return a.code
    return f"({a.code} {'!= 0' if dtype == BOOL else '* 1' if dtype == INT else '* 1.0'})"


def either(first: int, second: int) -> int:
    """The type of a value that is one of two, unconverted."""
    if first != second and BOOL in (first, second):
        raise Unsupported("a value here is sometimes a boolean and sometimes a number")
    return first if first == second else NUMBER


def is_faithful(a: Scalar) -> bool:
    """Whether a zero here is sure to have the sign that it has in Python.

    That holds for inputs, and for float arithmetic and C's functions of them. It fails for an
    integer that is held as a float, and libraries differ on it. A quotient, a negative power or an
    angle would make a large difference of it, so Python takes those of any other zero.
    """
    return a.faithful or a.constant or a.dtype <= INT


def _computed(w: Writer, code: str, *operands: Scalar) -> Scalar:
    return w.let(code, FLOAT)._replace(faithful=all(map(is_faithful, operands)))


def select(w: Writer, test: Scalar, a: Scalar, b: Scalar, dtype: int | None = None) -> Scalar:
    dtype = max(a.dtype, b.dtype) if dtype is None else dtype
    example = None if test.example is None else (a if test.example else b).example
    if test.constant and a.dtype == b.dtype:
        return a if test.example else b
    return w.let(f"select({cast(test, BOOL)}, {cast(a, dtype)}, {cast(b, dtype)})", dtype, example)


def pick(w: Writer, options: Sequence[Scalar], index: Scalar, dtype: int) -> Scalar:
    """One of several numbers, by an index that is in range."""
    if index.constant:
        return w.let(cast(options[index.example], dtype), dtype)
    return w.let(f"({''.join(f'{cast(a, dtype)}, ' for a in options)})[{index.code}]", dtype)


def choose(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """Python's `min` (<) or `max` (>): the first value stays unless the second beats it."""
    return select(w, binary(w, symbol, b, a), b, a, either(a.dtype, b.dtype))


def extreme(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """NumPy's `minimum` (<) or `maximum` (>), which pass NaN on."""
    return select(w, Scalar(f"({a.code} {symbol} {b.code}) | ({a.code} != {a.code})", BOOL), a, b)


def offset(w: Writer, a: Scalar, symbol: str, b: Scalar) -> Scalar:
    """Arithmetic on lengths and positions, which cannot overflow."""
    if symbol != "%" and b == (ZERO if symbol in "+-" else ONE):
        return a
    example = _example(symbol, a, b)
    if a.constant and b.constant:
        return literal(example)
    return w.let(f"{a.code} {symbol} {b.code}", INT, example)


def binary(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """An operator as NumPy applies it to elements."""
    dtype = max(a.dtype, b.dtype)
    if symbol not in OPERATORS:
        raise Unsupported(f"{symbol} is not compiled for numbers")
    if symbol in LOGIC and dtype != BOOL:
        raise Unsupported(f"{symbol} is compiled for booleans only")
    if symbol not in ARITHMETIC:
        example = _example(symbol, a, b)
        if a.constant and b.constant:
            return literal(example)
        return w.let(f"{cast(a, dtype)} {symbol} {cast(b, dtype)}", BOOL, example)
    if dtype == BOOL:
        raise Unsupported("Python and NumPy differ on arithmetic between booleans")
    if symbol in ("//", "%") and not (b.constant and b.example):
        w.require(f"{b.code} != 0")
    elif symbol == "/" and not is_faithful(b):
        w.require(f"({b.code} != 0) | ({cast(a, FLOAT)} == 0)")
    if dtype == FLOAT or symbol == "/":
        return _real(w, symbol, a, b)
    return _whole(w, symbol, a, b, dtype)


def python_binary(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    """An operator on two scalars. Python's floats raise or turn complex where NumPy's do not."""
    if symbol == "/" and not (b.constant and b.example):
        w.require(f"{b.code} != 0")
        b = b._replace(faithful=True)
    result = binary(w, symbol, a, b)
    if symbol == "**" and not result.constant:
        w.require(f"math.isfinite({result.code})")
    return result


def _example(symbol: str, a: Scalar, b: Scalar) -> Any:
    if a.example is None or b.example is None or (symbol in ("//", "%") and not b.example):
        return None
    return OPERATORS[symbol](a.example, b.example)


def _real(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    left, right = cast(a, FLOAT), cast(b, FLOAT)
    if symbol != "**":
        return _computed(w, f"{left} {symbol} {right}", a, b)
    if b.constant and b.example in (2, 3, 4):
        return _computed(w, " * ".join([left] * int(b.example)), a)
    w.require(f"{left} != -inf")  # NumPy may take a square root, which differs from pow there
    if not (is_faithful(a) or (b.constant and b.example >= 0)):
        w.require(f"({left} != 0) | ({right} >= 0) | ({right} != np.floor({right}))")
    w.charge(compiled=3 * LIBRARY_CALL_NS)
    return w.let(f"math.pow({left}, {right})", FLOAT)


def _whole(w: Writer, symbol: str, a: Scalar, b: Scalar, dtype: int) -> Scalar:
    """Arithmetic that is, or may be, on integers: exact, or left to Python."""
    if symbol == "**":
        if b.example is not None and not 0 <= b.example <= 1024:
            raise Unsupported("an integer to a negative or huge power; make the base a float")
        if not b.constant:
            w.require(f"{b.code} >= 0")
    example = _example(symbol, a, b) if dtype == INT else None
    if example is not None and abs(example) >= LARGEST_INT:
        raise Unsupported("integer arithmetic could overflow; make one operand a float")
    if a.constant and b.constant and example is not None:
        return literal(example)
    rough = _real(w, symbol, a, b)
    if dtype == NUMBER:
        infinite = "" if symbol == "**" else f" | math.isinf({rough.code})"
        w.require(f"(abs({rough.code}) < {LARGEST_INT}){infinite}")
        return Scalar(rough.code, NUMBER)
    require_exact(w, rough)
    return w.let(f"{cast(a, INT)} {symbol} {cast(b, INT)}", INT, example)


def signed(w: Writer, template: str, a: Scalar) -> Scalar:
    """An operation such as negation, which keeps its operand's type."""
    if a.dtype == BOOL:
        raise Unsupported("Python and NumPy differ on the sign of a boolean")
    if template == "-{0}" and a.constant:
        return literal(-a.example)
    if a.dtype == INT:
        w.require(f"{a.code} > -{LARGEST_INT}")
    example = -a.example if template == "-{0}" and a.example is not None else None
    return w.let(template.format(a.code), a.dtype, example)


def formula(w: Writer, template: str, dtype: int, *operands: Scalar) -> Scalar:
    """A function of floats."""
    if dtype != BOOL and all(a.dtype == BOOL for a in operands):
        raise Unsupported("NumPy computes functions of booleans in half precision")
    if dtype == FLOAT and "sqrt" not in template:
        w.charge(compiled=LIBRARY_CALL_NS * template.count("math."))
    code = template.format(*(cast(a, FLOAT) for a in operands))
    is_standard = dtype == FLOAT and template.startswith("math.")
    return _computed(w, code, *operands) if is_standard else w.let(code, dtype)


def angle(w: Writer, y: Scalar, x: Scalar) -> Scalar:
    for side in y, x:
        if not is_faithful(side):
            w.require(f"({cast(y, FLOAT)} != 0) | ({side.code} != 0) | ({cast(x, FLOAT)} > 0)")
    return formula(w, "math.atan2({0}, {1})", FLOAT, y, x)


def require_exact(w: Writer, a: Scalar) -> None:
    """Leave the point to Python unless an integer of this size is exact as a float."""
    w.require(f"abs({cast(a, FLOAT)}) < {LARGEST_INT}")


def truncate(w: Writer, a: Scalar) -> Scalar:
    if a.dtype == INT:
        return a._replace(boxed=False)
    require_exact(w, a)
    return w.let(f"int({cast(a, FLOAT)})", INT)
