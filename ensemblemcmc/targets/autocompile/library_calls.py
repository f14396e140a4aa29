"""The calls of NumPy, SciPy and `math` that write code. `models` builds the rest on these."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ensemblemcmc.targets.autocompile import arrays, indexing, scalars
from ensemblemcmc.targets.autocompile.arrays import elementwise, numeric, shape_of
from ensemblemcmc.targets.autocompile.builtin_calls import (
    LONGEST,
    Rule,
    as_float,
    as_range,
    collect,
    convert,
    logical,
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
    QUIET,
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

LAPACK_NS = 3000


# Element-wise functions


def _ufunc(count: int, operation: Callable[..., Scalar], *settings: Any) -> Rule:
    def rule(w: Writer, *operands: Value) -> Value:
        if len(operands) != count:
            raise Unsupported("this number of arguments is not compiled")
        return elementwise(w, partial(operation, w, *settings), *operands)

    return rule


def _formula(template: str, dtype: int = FLOAT) -> Rule:
    return _ufunc(1 + ("{1}" in template), scalars.formula, template, dtype)


def _math(rule: Rule, w: Writer, *operands: Value) -> Scalar:
    """The `math` module raises where NumPy gives inf or NaN."""
    result = rule(w, *map(single, operands))
    if result.dtype == FLOAT:
        w.require(f"math.isfinite({result.code})")
    return result


def _rounded(w: Writer, name: str, a: Scalar) -> Scalar:
    if a.dtype != FLOAT:
        raise Unsupported("rounding an integer depends on the version of NumPy")
    return w.let(f"np.{name}({a.code})", FLOAT)


def _whole_number(name: str, w: Writer, a: Value, /) -> Scalar:
    """`math.floor`, `math.ceil` or `round`, which give integers."""
    return scalars.truncate(
        w, a if single(a).dtype < NUMBER else w.let(f"np.{name}({a.code})", FLOAT)
    )


def _boxed(value: Value) -> Value:
    return value._replace(boxed=True) if isinstance(value, Scalar) else value


# Making arrays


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


def _axes(w: Writer, value: Value, *allowed: int) -> Array:
    array = numeric(w, value)
    if len(shape_of(array)) not in allowed:
        raise Unsupported(f"this call is not compiled for {len(shape_of(array))}-d input")
    return array


def _transpose(w: Writer, a: Value, /) -> Array:
    a = _axes(w, a, 1, 2, 3)
    return arrays.view(a, a.shape[::-1], lambda index: index[::-1])


def _reshape(w: Writer, a: Value, shape: Value, /) -> Array:
    a, lengths = _axes(w, a, 1, 2, 3), list(_lengths(shape))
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
    a = _axes(w, a, 1, 2, 3)
    if w.eager and not a.name:
        raise Unsupported("whether ravel makes a copy depends on the layout in memory")
    return _reshape(w, a, literal(-1))


def _windows(w: Writer, a: Array, width: Scalar) -> Array:
    count = offset(w, offset(w, a.shape[0], "-", width), "+", ONE)
    return arrays.view(a, (count, width), lambda index: (offset(w, index[0], "+", index[1]),))


def _stack(w: Writer, parts: Value, /) -> Array:
    return arrays.stack(w, [numeric(w, part) for part in collect(tuple, w, parts).items])


def _nonzero(w: Writer, a: Value, /) -> Items:
    return Items((indexing.selected(w, elementwise(w, partial(arrays.truth, w), _axes(w, a, 1))),))


def _where(w: Writer, test: Value, /, *choices: Value) -> Value:
    return _boxed(_ufunc(3, scalars.select)(w, test, *choices)) if choices else _nonzero(w, test)


def _errstate(w: Writer, **modes: Value) -> Value:
    if not {"ignore", "warn"}.issuperset(map(fixed, modes.values())):
        raise Unsupported("np.errstate is compiled only where it ignores errors or warns of them")
    return QUIET


def _diag(w: Writer, v: Value, /) -> Array:
    v = _axes(w, v, 1, 2)
    if len(v.shape) == 2:
        view = arrays.view(v, (scalars.choose(w, "<", *v.shape),), lambda index: index * 2)
        return dataclasses.replace(view, editable=False)

    def at(index: Index) -> Scalar:
        return scalars.select(w, scalars.binary(w, "==", *index), v.at(index[:1]), literal(False))

    return arrays.derive(w, v.shape * 2, at)


def _concatenate(w: Writer, parts: Value, /) -> Array:
    vectors, starts = [_axes(w, part, 1) for part in collect(tuple, w, parts).items], [ZERO]
    for vector in vectors:
        starts.append(offset(w, starts[-1], "+", vector.shape[0]))
    result = arrays.allocate(w, (starts.pop(),), max(vector.dtype for vector in vectors))
    for vector, start in zip(vectors, starts, strict=True):
        with w.loop(vector.shape) as index:
            arrays.put(w, result.at((offset(w, index[0], "+", start),)), vector.at(index))
    return result


def _cumsum(w: Writer, a: Value, /) -> Array:
    a = _axes(w, a, 1)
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


# Calls of kernels, which get copies to work on


def _factorise(w: Writer, kernel: str, matrix: Value, *right: Array) -> tuple[Array, Scalar]:
    factors = arrays.copy(w, _axes(w, matrix, 2), FLOAT)
    for length in (factors.shape[1], *(other.shape[0] for other in right)):
        arrays.same_length(w, factors.shape[0], length)
    sign = w.let(f"{kernel}({', '.join(a.name for a in (factors, *right))})", FLOAT)
    w.require(f"{sign.code} == {sign.code}")
    work = size(factors.shape) * (
        size(factors.shape[:1]) / 3 + sum(size(a.shape[1:]) for a in right)
    )
    w.charge(python=LAPACK_NS + work * arrays.BLAS_NS, compiled=work * 0.6)
    return factors, sign


def _solve(kernel: str, w: Writer, a: Value, b: Value, /) -> Array:
    b = _axes(w, b, 1, 2)
    columns = b if len(b.shape) == 2 else arrays.view(b, (*b.shape, ONE), lambda i: i[:1])
    _factorise(w, kernel, a, result := arrays.copy(w, columns, FLOAT))
    return result if b is columns else arrays.derive(w, b.shape, lambda i: result.at((*i, ZERO)))


def _pivots(w: Writer, a: Value) -> Items:
    nothing = arrays.allocate(w, (_axes(w, a, 2).shape[0], ZERO), FLOAT)
    factors, sign = _factorise(w, "eliminate", a, nothing)
    return Items((sign, _diag(w, factors)))


def _lookup_table(w: Writer, x: Value, xp: Value, fp: Value) -> Value:
    knots, heights = (arrays.copy(w, _axes(w, a, 1), FLOAT) for a in (xp, fp))
    w.require(f"{arrays.same_length(w, knots.shape[0], heights.shape[0]).code} > 1")
    w.charge(compiled=20 * size(shape_of(x := numeric(w, x))), python=3 * size(shape_of(x)))
    return _formula(f"interpolate({{0}}, {knots.name}, {heights.name})")(w, x)


def _require(w: Writer, condition: Value) -> Value:
    before = w.python_ns
    test = arrays.reduce(w, "all", condition, None) if shape_of(condition) else condition
    if test == literal(False):
        raise Unsupported("this call is not compiled for such arguments")
    if test != literal(True):
        w.require(test.code)
    w.python_ns = before
    return NONE


_ANGULAR = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_IN_MATH = {n: n for n in ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", *_ANGULAR)}
_IN_MATH |= {"arc" + name: "a" + name for name in _ANGULAR}
_FORMULAS = {
    **{f"numpy.{name}": f"math.{twin}({{0}})" for name, twin in _IN_MATH.items()},
    "numpy.hypot": "math.hypot({0}, {1})",
    "numpy.cbrt": "np.cbrt({0})",
    "numpy.fabs": "abs({0})",
    "numpy.exp2": "math.pow(2.0, {0})",
    "numpy.logaddexp": "np.logaddexp({0}, {1})",
    **dict.fromkeys(["numpy.radians", "numpy.deg2rad"], "{0} * (np.pi / 180)"),
    **dict.fromkeys(["numpy.degrees", "numpy.rad2deg"], "{0} * (180 / np.pi)"),
    "scipy.special.erf": "math.erf({0})",
    "scipy.special.expit": "1 / (1 + math.exp(-{0}))",
    "scipy.special.logit": "math.log({0} / (1 - {0}))",
    "scipy.special.gammaln": "select({0} == -inf, {0}, math.lgamma({0}))",
    "scipy.special.xlogy": "select(({0} == 0) & ({1} == {1}), 0.0, {0} * math.log({1}))",
    "scipy.special.xlog1py": "select(({0} == 0) & ({1} == {1}), 0.0, {0} * math.log1p({1}))",
}
_MATH = [*_IN_MATH.values(), "erf", "erfc", "lgamma", "gamma", "fabs"]
_REDUCTIONS = ["sum", "prod", "any", "all", "min", "max"]
_TESTS = ["isfinite", "isinf", "isnan"]
_UFUNCS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_UFUNCS |= {"remainder": "%", "floor_divide": "//", "equal": "==", "not_equal": "!="}
_UFUNCS |= {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_MODELS = "ensemblemcmc.targets.autocompile.models."
_SPECIAL = ["gammaln", "xlogy", "xlog1py"]

RULES: dict[str, Rule] = {
    **{path: _formula(template) for path, template in _FORMULAS.items()},
    **{f"math.{n}": partial(_math, _formula(f"math.{n}({{0}})")) for n in _MATH},
    **{f"math.{n}": partial(_math, _formula(f"math.{n}({{0}}, {{1}})")) for n in ("pow", "hypot")},
    "math.atan2": partial(_math, _ufunc(2, scalars.angle)),
    "numpy.arctan2": _ufunc(2, scalars.angle),
    **{f"math.{n}": partial(_math, _formula(f"math.{n}({{0}})", BOOL)) for n in _TESTS},
    **{f"numpy.{n}": _formula(f"math.{n}({{0}})", BOOL) for n in _TESTS},
    **{f"numpy.{n}": _ufunc(2, scalars.binary, symbol) for n, symbol in _UFUNCS.items()},
    **{f"numpy.{n}": _ufunc(1, _rounded, n) for n in ("floor", "ceil", "rint", "sign")},
    **{f"numpy.{n}": partial(_reduction, n) for n in _REDUCTIONS},
    "numpy.amin": partial(_reduction, "min"),
    "numpy.amax": partial(_reduction, "max"),
    "numpy.absolute": _ufunc(1, scalars.signed, "abs({0})"),
    "numpy.negative": _ufunc(1, scalars.signed, "-{0}"),
    "numpy.square": _ufunc(1, lambda w, a: scalars.binary(w, "*", a, a)),
    "numpy.minimum": _ufunc(2, scalars.extreme, "<"),
    "numpy.maximum": _ufunc(2, scalars.extreme, ">"),
    "numpy.logical_and": _ufunc(2, logical, "&"),
    "numpy.logical_or": _ufunc(2, logical, "|"),
    "numpy.logical_not": _ufunc(1, logical, "^", literal(True)),
    "numpy.where": _where,
    "numpy.nonzero": _nonzero,
    "numpy.errstate": _errstate,
    "numpy.float64": as_float,
    "numpy.ravel": _ravel,
    _MODELS + "windows": _windows,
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
    "numpy.diag": _diag,
    "numpy.concatenate": _concatenate,
    "numpy.cumsum": _cumsum,
    "numpy.dot": arrays.matmul,
    "numpy.matmul": arrays.matmul,
    "numpy.linalg.solve": partial(_solve, "eliminate"),
    "numpy.linalg.cholesky": lambda w, a, /: _factorise(w, "cholesky", a)[0],
    **{_MODELS + n: _formula(_FORMULAS["scipy.special." + n]) for n in _SPECIAL},
    _MODELS + "substitute": partial(_solve, "substitute"),
    _MODELS + "plain_erfc": _formula("math.erfc({0})"),
    _MODELS + "plain_gamma": _formula("math.gamma({0})"),
    "math.floor": partial(_whole_number, "floor"),
    "math.ceil": partial(_whole_number, "ceil"),
    "builtins.round": partial(_whole_number, "rint"),
    _MODELS + "require": _require,
    _MODELS + "pivots": _pivots,
    _MODELS + "lookup_table": _lookup_table,
    _MODELS + "vector": lambda w, a: _axes(w, a, 1),
}
ATTRIBUTES = {"T": np.transpose, "shape": np.shape, "size": np.size, "ndim": np.ndim}
