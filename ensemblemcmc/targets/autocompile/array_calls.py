"""The calls of NumPy that make, arrange and reduce arrays."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from ensemblemcmc.targets.autocompile import arrays, indexing, scalars
from ensemblemcmc.targets.autocompile.arrays import elementwise, numeric, shape_of
from ensemblemcmc.targets.autocompile.builtin_calls import (
    LONGEST,
    PRIMITIVE,
    Rule,
    as_range,
    collect,
    convert,
    single,
)
from ensemblemcmc.targets.autocompile.scalars import offset
from ensemblemcmc.targets.autocompile.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    NUMBER,
    ONE,
    ZERO,
    Array,
    Index,
    Items,
    Known,
    Scalar,
    Unsupported,
    Value,
    fixed,
    literal,
)
from ensemblemcmc.targets.autocompile.writer import Writer, size


def _boxed(value: Value) -> Value:
    return value._replace(boxed=True) if isinstance(value, Scalar) else value


def _dtype(given: Value, default: int) -> int:
    options = {"float64": FLOAT, "int64": INT, "bool": BOOL}
    if given == NONE:
        return default
    if str(np.dtype(fixed(given))) not in options:
        raise Unsupported("only float64, int64 and bool arrays are compiled")
    return options[str(np.dtype(fixed(given)))]


def _array(w: Writer, a: Value, /, dtype: Value = NONE) -> Value:
    a = numeric(w, a)
    kind = _dtype(dtype, a.dtype)
    return _boxed(elementwise(w, partial(convert, w, kind), a))


def _asarray(w: Writer, a: Value, /, dtype: Value = NONE) -> Value:
    a = numeric(w, a)
    if a.dtype == NUMBER and dtype != NONE and shape_of(a):
        raise Unsupported("whether this makes a copy depends on the values")
    return _boxed(a) if _dtype(dtype, a.dtype) == a.dtype else _array(w, a, dtype)


def _atleast_1d(w: Writer, a: Value, /) -> Array:
    if isinstance(a, Scalar) and a.boxed:
        raise Unsupported("a view of a 0-d array is not compiled")
    return numeric(w, Items((a,)) if isinstance(a, Scalar) else a)


def _lengths(shape: Value) -> Index:
    return tuple(map(indexing.integer, shape.items if isinstance(shape, Items) else [shape]))


def _full(w: Writer, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    lengths = _lengths(shape)
    for length in lengths:
        w.require(f"{length.code} >= 0")
    w.require(f"{' * '.join(['1.0', *(length.code for length in lengths)])} < {LONGEST}")
    fill = convert(w, _dtype(dtype, single(fill_value).dtype), fill_value)
    w.charge(python=arrays.UFUNC_NS / 2)
    return _boxed(arrays.derive(w, lengths, lambda _: fill))


def _full_like(w: Writer, a: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    a = numeric(w, a)
    if a.dtype == NUMBER:
        raise Unsupported("the type of this array depends on the values")
    kind = {FLOAT: float, INT: int, BOOL: bool}[_dtype(dtype, a.dtype)]
    return _full(w, Items(shape_of(a)), fill_value, Known(kind))


def _arange(w: Writer, first: Value, second: Value = NONE, step: Value = ONE, /) -> Array:
    bounds = (ZERO, first, step) if second == NONE else (first, second, step)
    if FLOAT not in [single(bound).dtype for bound in bounds]:
        return numeric(w, as_range(w, first, second, step))
    start, stop, stride = (scalars.cast(bound, FLOAT) for bound in bounds)
    count = w.let(f"np.ceil(({stop} - {start}) / {stride})", FLOAT).code
    w.require(f"({count} > 0) & ({count} < {LONGEST}) & math.isfinite({start} + {stride})")
    low, high, width = (bound.example for bound in bounds)
    typical = None if None in (low, high, width) else math.ceil((high - low) / width)
    spacing = w.let(f"({start} + {stride}) - {start}", FLOAT).code  # rounded as NumPy rounds it
    w.charge(python=arrays.UFUNC_NS)
    shape = (w.let(f"int({count})", INT, typical),)
    return arrays.derive(w, shape, lambda i: w.let(f"{start} + {i[0].code} * {spacing}", FLOAT))


def with_axes(w: Writer, value: Value, *allowed: int) -> Array:
    array = numeric(w, value)
    if len(shape_of(array)) not in allowed:
        raise Unsupported(f"this call is not compiled for {len(shape_of(array))}-d input")
    return array


def _transpose(w: Writer, a: Value, /) -> Array:
    a = with_axes(w, a, 1, 2, 3)
    return arrays.view(a, a.shape[::-1], lambda index: index[::-1])


def _reshape(w: Writer, a: Value, shape: Value, /) -> Array:
    a, lengths = with_axes(w, a, 1, 2, 3), list(_lengths(shape))
    if w.eager and len(a.shape) > 1:
        raise Unsupported("whether this reshaping makes a copy depends on the layout in memory")
    total, free = _size(w, a), literal(-1)
    known = [length for length in lengths if length != free]
    for length in known:
        w.require(f"{length.code} > 0")
    if len(known) < len(lengths):
        lengths[lengths.index(free)] = offset(w, total, "//", _product(w, known))
    arrays.same_length(w, total, _product(w, lengths))

    def source(index: Index) -> Index:
        flat = index[0]
        for i, length in zip(index[1:], lengths[1:], strict=True):
            flat = offset(w, offset(w, flat, "*", length), "+", i)
        inner: Index = ()
        for length in a.shape[:0:-1]:
            flat, inner = offset(w, flat, "//", length), (offset(w, flat, "%", length), *inner)
        return flat, *inner

    return arrays.view(a, tuple(lengths), source)


def _ravel(w: Writer, a: Value, /) -> Array:
    a = with_axes(w, a, 1, 2, 3)
    if w.eager and not a.name:
        raise Unsupported("whether ravel makes a copy depends on the layout in memory")
    return _reshape(w, a, literal(-1))


def _windows(w: Writer, a: Array, width: Scalar) -> Array:
    count = offset(w, offset(w, a.shape[0], "-", width), "+", ONE)
    return arrays.view(a, (count, width), lambda index: (offset(w, index[0], "+", index[1]),))


def _stack(w: Writer, parts: Value, /) -> Array:
    return arrays.stack(w, [numeric(w, part) for part in collect(tuple, w, parts).items])


def _nonzero(w: Writer, a: Value, /) -> Items:
    return Items(
        (indexing.selected(w, elementwise(w, partial(arrays.truth, w), with_axes(w, a, 1))),)
    )


def _where(w: Writer, test: Value, /, *choices: Value) -> Value:
    if not choices:
        return _nonzero(w, test)
    if len(choices) != 2:
        raise Unsupported("np.where takes one argument or three")
    return _boxed(elementwise(w, partial(scalars.select, w), test, *choices))


def diag(w: Writer, v: Value, /) -> Array:
    v = with_axes(w, v, 1, 2)
    if len(v.shape) == 2:
        view = arrays.view(v, (scalars.choose(w, "<", *v.shape),), lambda index: index * 2)
        return dataclasses.replace(view, editable=False)

    def at(index: Index) -> Scalar:
        return scalars.select(w, scalars.binary(w, "==", *index), v.at(index[:1]), literal(False))

    return arrays.derive(w, v.shape * 2, at)


def _concatenate(w: Writer, parts: Value, /) -> Array:
    vectors, starts = [with_axes(w, part, 1) for part in collect(tuple, w, parts).items], [ZERO]
    for vector in vectors:
        starts.append(offset(w, starts[-1], "+", vector.shape[0]))
    result = arrays.allocate(w, (starts.pop(),), max(vector.dtype for vector in vectors))
    for vector, start in zip(vectors, starts, strict=True):
        with w.loop(vector.shape) as index:
            arrays.put(w, result.at((offset(w, index[0], "+", start),)), vector.at(index))
    return result


def _cumsum(w: Writer, a: Value, /) -> Array:
    a = with_axes(w, a, 1)
    result = arrays.allocate(w, a.shape, max(a.dtype, INT))
    total = w.let(scalars.cast(ZERO, result.dtype), result.dtype)
    w.charge(python=arrays.REDUCTION_NS + size(a.shape))
    with w.loop(a.shape) as index:
        arrays.put(w, total, scalars.binary(w, "+", total, a.at(index)))
        arrays.put(w, result.at(index), total)
    return result


def _reduction(
    name: str, w: Writer, a: Value, axis: Value = NONE, *, keepdims: Value = ZERO
) -> Value:
    a, along = numeric(w, a), None if axis == NONE else fixed(indexing.integer(axis))
    result = arrays.reduce(w, name, a, along)
    if not fixed(keepdims):
        return result
    if along is None or isinstance(result, Scalar):
        return arrays.derive(w, (ONE,) * len(shape_of(a)), lambda _: result)
    kept = along % len(a.shape)
    shape = (*a.shape[:kept], ONE, *a.shape[kept + 1 :])
    return arrays.view(result, shape, lambda index: index[:kept] + index[kept + 1 :])


def _product(w: Writer, lengths: Iterable[Scalar]) -> Scalar:
    return functools.reduce(lambda m, n: offset(w, n, "*", m), lengths, ONE)


def _size(w: Writer, a: Value, /) -> Scalar:
    return _product(w, shape_of(numeric(w, a)))


def _require(w: Writer, condition: Value) -> Value:
    before = w.python_ns
    test = arrays.reduce(w, "all", condition, None) if shape_of(condition) else condition
    if test == literal(False):
        raise Unsupported("this call is not compiled for such arguments")
    if test != literal(True):
        w.require(test.code)
    w.python_ns = before
    return NONE


_REDUCTIONS = ["sum", "prod", "any", "all", "min", "max"]
RULES: dict[str, Rule] = {
    **{f"numpy.{n}": partial(_reduction, n) for n in _REDUCTIONS},
    "numpy.amin": partial(_reduction, "min"),
    "numpy.amax": partial(_reduction, "max"),
    "numpy.where": _where,
    "numpy.nonzero": _nonzero,
    "numpy.ravel": _ravel,
    PRIMITIVE + "windows": _windows,
    "numpy.reshape": _reshape,
    "numpy.stack": _stack,
    "numpy.array": _array,
    "numpy.asarray": _asarray,
    "numpy.atleast_1d": _atleast_1d,
    "numpy.copy": lambda w, a, /: _array(w, a),
    "numpy.full": _full,
    "numpy.full_like": _full_like,
    "numpy.arange": _arange,
    "numpy.shape": lambda w, a, /: Items(shape_of(numeric(w, a))),
    "numpy.ndim": lambda w, a, /: literal(len(shape_of(numeric(w, a)))),
    "numpy.size": _size,
    "numpy.transpose": _transpose,
    "numpy.diag": diag,
    "numpy.concatenate": _concatenate,
    "numpy.cumsum": _cumsum,
    "numpy.dot": arrays.matmul,
    "numpy.matmul": arrays.matmul,
    PRIMITIVE + "require": _require,
    PRIMITIVE + "vector": lambda w, a: with_axes(w, a, 1),
}
