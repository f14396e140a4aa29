"""Whole-array operations as loops. Element-wise ones are fused into the loop that uses them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ensemblemcmc.targets.autocompile import lists, scalars
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    NUMBER,
    ONE,
    ZERO,
    Array,
    Growing,
    Index,
    Items,
    Known,
    Record,
    Scalar,
    Series,
    Unsupported,
    Value,
    constant,
    describe,
    fixed,
    literal,
    stored,
)
from ensemblemcmc.targets.autocompile.writer import Writer, flatten, size

STORAGE = {BOOL: "np.bool_", INT: "np.int64", NUMBER: "np.float64", FLOAT: "np.float64"}
# NumPy at its best, in nanoseconds: a call, then an element in its SIMD loops.
UFUNC_NS, REDUCTION_NS, SIMD_NS, SIMD_LIBRARY_NS, BLAS_NS = 350, 1200, 0.25, 1.5, 0.1
ALLOCATION_NS = 40


def allocate(w: Writer, shape: Index, dtype: int) -> Array:
    w.allocates = True
    w.charge(compiled=ALLOCATION_NS)
    lengths = "".join(f"{n.code}, " for n in shape)
    name = w.let(f"np.empty(({lengths}), {STORAGE[dtype]})", dtype).code
    return stored(name, shape, dtype, editable=True)


def put(w: Writer, place: Scalar, value: Scalar) -> None:
    w.emit(f"{place.code} = {scalars.cast(value, place.dtype)}")


def copy(w: Writer, array: Array, dtype: int | None = None) -> Array:
    result = allocate(w, array.shape, array.dtype if dtype is None else dtype)
    with w.loop(array.shape) as index:
        put(w, result.at(index), array.at(index))
    return result


def settle(w: Writer, value: Value) -> Value:
    """Store an array that is about to be read many times, if that is cheaper."""
    if not (isinstance(value, Array) and value.costly):
        return value
    with w.rehearsal():
        faithful = not w.eager and value.at((Scalar("i", INT),) * len(value.shape)).faithful
    kept = copy(w, value)
    return dataclasses.replace(kept, at=lambda index: kept.at(index)._replace(faithful=faithful))


def derive(w: Writer, shape: Index, at: Callable[[Index], Scalar], now: bool = False) -> Value:
    """A new array with these elements. `now` if computing them can fail, so must not be skipped."""
    if not shape:
        return _held(w, at(()))

    def remembered(index: Index) -> Scalar:
        if (at, index) not in w.elements:
            w.elements[at, index] = at(index)
        return w.elements[at, index]

    with w.rehearsal() as trial:
        dtype = at(tuple(Scalar("i", INT) for _ in shape)).dtype
    costly = any("math." in line and "math.is" not in line for line in flatten(trial.lines))
    array = Array(shape, dtype, remembered, costly=costly)
    return copy(w, array) if now or w.eager else array


def _held(w: Writer, item: Scalar) -> Scalar:
    """An element in a variable, where later edits of its array do not reach it."""
    return w.let(item.code, item.dtype, item.example)._replace(faithful=item.faithful)


def retyped(array: Array, dtype: int) -> Array:
    return dataclasses.replace(array, dtype=dtype, at=lambda i: array.at(i)._replace(dtype=dtype))


def shape_of(value: Value) -> Index:
    return value.shape if isinstance(value, Array) else ()


def same_length(w: Writer, first: Scalar, second: Scalar) -> Scalar:
    if first.code != second.code:
        w.require(f"{first.code} == {second.code}")
    return second if second.constant else first


def broadcast(w: Writer, first: Index, second: Index) -> Index:
    """Only an axis known to have length one is stretched; other mismatches go to Python."""
    first, second = ((ONE,) * (len(b) - len(a)) + a for a, b in ((first, second), (second, first)))
    pairs = zip(first, second, strict=True)
    return tuple(n if m == ONE else m if n == ONE else same_length(w, m, n) for m, n in pairs)


def element(value: Value, index: Index) -> Scalar:
    if isinstance(value, Scalar):
        return value
    pairs = zip(index[len(index) - len(value.shape) :], value.shape, strict=True)
    return value.at(tuple(ZERO if n == ONE else i for i, n in pairs))


def elementwise(w: Writer, operation: Callable[..., Scalar], *operands: Value) -> Value:
    values = [numeric(w, operand) for operand in operands]
    shape = functools.reduce(functools.partial(broadcast, w), map(shape_of, values))
    if not shape:
        w.charge(python=UFUNC_NS / 3)
        return operation(*values)._replace(boxed=False, constant=False)  # NumPy's, not Python's
    values = [v if size(shape_of(v)) == size(shape) else settle(w, v) for v in values]
    with w.rehearsal():
        before = w.compiled_ns
        dtype = operation(*(Scalar("a", v.dtype) if shape_of(v) else v for v in values)).dtype
        is_dear = w.compiled_ns - before >= scalars.LIBRARY_CALL_NS
    w.charge(python=UFUNC_NS + size(shape) * (SIMD_LIBRARY_NS if is_dear else SIMD_NS))
    return derive(
        w, shape, lambda i: operation(*(element(v, i) for v in values)), dtype in (INT, NUMBER)
    )


def numeric(w: Writer, value: Value) -> Value:
    """A scalar or an array, as `np.asarray` would give."""
    match value:
        case Scalar() | Array():
            return value
        case Items(items=(_, *_)):
            return stack(w, [numeric(w, item) for item in value.items])
        case Growing():
            return numeric(w, lists.contents(w, value))
        case Series(once=False, unrolled=False):
            return derive(w, (value.length,), lambda index: value.item(index[0]))
    raise Unsupported(f"{describe(value)} is not a plain float64, int64 or bool value")


def stack(w: Writer, rows: list[Value]) -> Array:
    shape, dtype = shape_of(rows[0]), max(row.dtype for row in rows)
    w.charge(python=UFUNC_NS)
    if not any(map(shape_of, rows)):
        return derive(w, (literal(len(rows)),), lambda i: scalars.pick(w, rows, i[0], dtype))
    result = allocate(w, (literal(len(rows)), *shape), dtype)
    for number, row in enumerate(rows):
        if len(shape_of(row)) != len(shape):
            raise Unsupported("the rows of an array differ in shape")
        for first, second in zip(shape, shape_of(row), strict=True):
            same_length(w, first, second)
        with w.loop(shape) as index:
            put(w, result.at((literal(number), *index)), element(row, index))
    return result


def row(w: Writer, array: Array, position: Scalar) -> Value:
    if len(array.shape) == 1:
        return _held(w, array.at((position,)))._replace(example=None)
    return view(array, array.shape[1:], lambda index: (position, *index))


def view(array: Array, shape: Index, source: Callable[[Index], Index]) -> Array:
    return Array(
        shape, array.dtype, lambda i: array.at(source(i)), "", array.editable, array.costly
    )


def series(w: Writer, value: Value) -> Series:
    """The value as something to loop over."""
    match value:
        case Series():
            return value
        case Array():
            return Series(value.shape[0], functools.partial(row, w, value))
        case Items(items=items):
            return Series(literal(len(items)), lambda i: items[fixed(i)], unrolled=True)
        case Growing():
            value.was_shared = True
            return series(w, lists.contents(w, value))
    raise Unsupported(f"cannot loop over {describe(value)}")


def fold(w: Writer, step: Any, start: Scalar, shape: Index, at: Any) -> Scalar:
    total = w.let(start.code, start.dtype)
    with w.loop(shape) as index:
        put(w, total, step(total, at(index)))
        w.charge(compiled=0.6)
    return total


def reduce(w: Writer, name: str, value: Value, axis: int | None) -> Value:
    """`sum`, `prod`, `any`, `all`, `min` or `max`, of everything or along one axis."""
    array = numeric(w, value)
    shape = shape_of(array)
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise Unsupported(f"axis {axis} is out of range")
    first, last = (0, len(shape)) if axis is None else (axis % len(shape), axis % len(shape) + 1)
    reduced = shape[first:last]
    w.charge(python=REDUCTION_NS + size(shape) * SIMD_NS)
    if name in ("min", "max"):
        for length in reduced:
            w.require(f"{length.code} > 0")

    def result(outer: Index) -> Scalar:
        def at(inner: Index) -> Scalar:
            item = element(array, outer[:first] + inner + outer[first:])
            return Scalar(scalars.cast(item, BOOL), BOOL) if name in ("any", "all") else item

        if name in ("min", "max"):
            step = functools.partial(scalars.extreme, w, "<" if name == "min" else ">")
            return fold(w, step, at((ZERO,) * len(reduced)), reduced, at)
        symbol, start = _FOLDS[name]
        if name in ("sum", "prod"):
            start = Scalar(scalars.cast(start, max(array.dtype, INT)), max(array.dtype, INT))
        return fold(w, functools.partial(scalars.binary, w, symbol), start, reduced, at)

    return derive(w, shape[:first] + shape[last:], result, now=True)


_FOLDS = {
    "sum": ("+", ZERO),
    "prod": ("*", ONE),
    "any": ("|", literal(False)),
    "all": ("&", literal(True)),
}


def matmul(w: Writer, a: Value, b: Value, /) -> Value:
    a, b = (settle(w, numeric(w, value)) for value in (a, b))
    if not {len(shape_of(a)), len(shape_of(b))} <= {1, 2} or FLOAT not in (a.dtype, b.dtype):
        raise Unsupported("matrix products are compiled for float vectors and matrices only")
    inner = (same_length(w, a.shape[-1], b.shape[0]),)
    shape, split = a.shape[:-1] + b.shape[1:], len(a.shape) - 1
    w.charge(python=2 * UFUNC_NS + size(shape + inner) * BLAS_NS)

    def result(index: Index) -> Scalar:
        def term(k: Index) -> Scalar:
            left, right = a.at(index[:split] + k), b.at(k + index[split:])
            return scalars.binary(w, "*", left, right)

        return fold(w, functools.partial(scalars.binary, w, "+"), literal(0.0), inner, term)

    return derive(w, shape, result, now=True)


def _python_integer(value: Value) -> int | None:
    """The value of a constant that is Python's own kind of integer, which never overflows."""
    match value:
        case Scalar(constant=True, boxed=False) | Known() if type(fixed(value)) is int:
            return int(fixed(value))
    return None


def _meeting(value: Value, other: Value) -> Value:
    """A huge integer becomes a float where it meets one."""
    integer = _python_integer(value) if isinstance(value, Known) else None
    meets_float = isinstance(other, Scalar | Array) and other.dtype == FLOAT
    return literal(float(integer)) if integer and meets_float else value


def operate(w: Writer, symbol: str, a: Value, b: Value) -> Value:
    """A binary operator."""
    m, n = _python_integer(a), _python_integer(b)
    is_sure = m and n and (symbol != "**" or abs(n) <= 1024)
    if is_sure and symbol in scalars.ARITHMETIC:
        return constant(scalars.ARITHMETIC[symbol](m, n))
    a, b = _meeting(a, b), _meeting(b, a)
    if isinstance(a, Scalar) and isinstance(b, Scalar) and symbol != "@":
        return scalars.python_binary(w, symbol, a, b)
    if not isinstance(a, Array) and not isinstance(b, Array):
        raise Unsupported(f"{symbol} between {describe(a)} and {describe(b)} is not compiled")
    if symbol == "@":
        return matmul(w, a, b)
    a, b = numeric(w, a), numeric(w, b)
    if symbol in ("*", "+") and a.dtype == b.dtype == BOOL:
        symbol = "&" if symbol == "*" else "|"
    if symbol == "**" and isinstance(a, Array) and a.dtype == BOOL:
        raise Unsupported("NumPy computes powers of booleans in a narrow type")
    return elementwise(w, functools.partial(scalars.binary, w, symbol), a, b)


def truth(w: Writer, value: Value) -> Scalar:
    match value := lists.contents(w, value):
        case Scalar(constant=True):
            return literal(bool(value.example))
        case Scalar():
            return Scalar(scalars.cast(value, BOOL), BOOL)
        case Array(shape=(length,)) if length == ONE:
            return truth(w, row(w, value, ZERO))
        case Items():
            return literal(bool(value.items))
        case Record():
            return literal(bool(value.fields))
        case Known(object=None | str()):
            return literal(bool(value.object))
    raise Unsupported(f"the truth of {describe(value)} is not compiled")
