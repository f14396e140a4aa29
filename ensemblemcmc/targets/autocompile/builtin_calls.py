"""The allowed calls of Python's builtins."""

import dataclasses
import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from ensemblemcmc.targets.autocompile import arrays, indexing, lists, scalars
from ensemblemcmc.targets.autocompile.arrays import elementwise
from ensemblemcmc.targets.autocompile.scalars import offset
from ensemblemcmc.targets.autocompile.values import (
    FLOAT,
    INT,
    NONE,
    ONE,
    ZERO,
    Array,
    Items,
    Known,
    Scalar,
    Series,
    Unsupported,
    Value,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer, size

Rule = Callable[..., Value]
PRIMITIVE = "ensemblemcmc.targets.restated.primitives."
LONGEST = 2**28  # a longer array or range is left to Python, which may run out of memory


def single(value: Value) -> Scalar:
    if not isinstance(value, Scalar):
        raise Unsupported("this call is compiled for single numbers only")
    return value


def logical(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    return scalars.binary(w, symbol, arrays.truth(w, a), arrays.truth(w, b))


def convert(w: Writer, dtype: int, a: Scalar) -> Scalar:
    if dtype == INT:
        return scalars.truncate(w, a)
    return w.let(scalars.cast(a, dtype), dtype)


def iterator(w: Writer, iterable: Value, /) -> Series:
    return dataclasses.replace(arrays.series(w, iterable), once=True)


def as_range(w: Writer, first: Value, second: Value = NONE, step: Value = ONE, /) -> Series:
    start, stop = map(indexing.integer, (ZERO, first) if second == NONE else (first, second))
    if not fixed(indexing.integer(step)):
        raise Unsupported("the step of a range is zero")
    length = indexing.count(w, start, stop, fixed(step))
    if not length.constant or length.example >= LONGEST:
        w.require(f"{length.code} < {LONGEST}")
    return Series(length, lambda i: offset(w, offset(w, i, "*", step), "+", start))


def _zip(w: Writer, first: Value, /, *others: Value, strict: Value = ZERO) -> Series:
    sources = [arrays.series(w, value) for value in (first, *others)]
    lengths = [source.length for source in sources]
    meet = partial(arrays.same_length, w) if fixed(strict) else partial(scalars.choose, w, "<")
    length = functools.reduce(meet, lengths)
    if unrolled := any(source.unrolled for source in sources):
        shortest = literal(min(n.example for n in lengths if n.constant))
        length = arrays.same_length(w, length, shortest)
    early = any(source.early for source in sources)
    return Series(length, lambda i: Items(tuple(s.item(i) for s in sources)), unrolled, True, early)


def _enumerate(w: Writer, iterable: Value, start: Value = ZERO) -> Series:
    source, first = iterator(w, iterable), indexing.integer(start)
    return dataclasses.replace(
        source, item=lambda i: Items((offset(w, i, "+", first), source.item(i)))
    )


def _len(w: Writer, value: Value, /) -> Scalar:
    if (source := arrays.series(w, lists.contents(w, value))).once:
        raise Unsupported("an iterator has no length")
    return source.length


def collect(kind: type, w: Writer, value: Value, /) -> Items:
    source = arrays.series(w, lists.contents(w, value))
    return Items(tuple(source.item(literal(i)) for i in range(fixed(source.length))), kind)


def _fold(w: Writer, step: Any, start: Value, source: Series) -> Value:
    """A builtin that combines items from left to right."""
    if w.unrolls(source):
        return functools.reduce(step, collect(tuple, w, source).items, start)
    with w.rehearsal():
        dtype = single(step(single(start), source.item(Scalar("i", INT)))).dtype
    if dtype != start.dtype:  # without items, Python would return the integer `start` itself
        w.require(f"{source.length.code} > 0")
    w.charge(python=40 * size((source.length,)))
    first = Scalar(scalars.cast(start, dtype), dtype)
    return arrays.fold(w, step, first, (source.length,), lambda index: source.item(index[0]))


def _sum(w: Writer, iterable: Value, /, start: Value = ZERO) -> Value:
    return _fold(w, partial(arrays.operate, w, "+"), start, arrays.series(w, iterable))


def _all_or_any(symbol: str, w: Writer, iterable: Value, /) -> Scalar:
    return _fold(w, partial(logical, w, symbol), literal(symbol == "&"), arrays.series(w, iterable))


def _min_or_max(symbol: str, w: Writer, first: Value, /, *others: Value) -> Scalar:
    source = arrays.series(w, Items((first, *others)) if others else first)
    w.require(f"{source.length.code} > 0")
    start = single(source.item(ZERO))
    return _fold(w, lambda a, b: scalars.choose(w, symbol, a, single(b)), start, source)


def as_float(w: Writer, a: Value, /) -> Scalar:
    if isinstance(a, Known) and type(a.object) in (str, int):
        return literal(float(a.object))
    return convert(w, FLOAT, single(a))


def _abs(w: Writer, value: Value, /) -> Value:
    return elementwise(
        w,
        partial(scalars.signed, w, "abs({0})"),
        value if isinstance(value, Array) else single(value),
    )


RULES: dict[str, Rule] = {
    "builtins.abs": _abs,
    "builtins.all": partial(_all_or_any, "&"),
    "builtins.any": partial(_all_or_any, "|"),
    "builtins.bool": lambda w, a, /: arrays.truth(w, a),
    "builtins.enumerate": _enumerate,
    "builtins.float": as_float,
    "builtins.int": lambda w, a, /: convert(w, INT, single(a)),
    "builtins.iter": iterator,
    "builtins.len": _len,
    "builtins.list": partial(collect, list),
    "builtins.max": partial(_min_or_max, ">"),
    "builtins.min": partial(_min_or_max, "<"),
    "builtins.pow": lambda w, a, b, /: arrays.operate(w, "**", a, b),
    "builtins.range": as_range,
    "builtins.slice": lambda w, start, stop, step=NONE, /: Items((start, stop, step), slice),
    "builtins.sum": _sum,
    "builtins.tuple": partial(collect, tuple),
    "builtins.zip": _zip,
}
