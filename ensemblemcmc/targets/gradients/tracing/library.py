"""Library functions, restated for tracers. `targets.restated` has more, which serve here too.

Each is called with at least one tracer, and with lists that hold tracers turned into tracers.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ensemblemcmc.targets.gradients.tracing import routines, tables
from ensemblemcmc.targets.gradients.tracing.graph import places
from ensemblemcmc.targets.gradients.tracing.tracer import Recorder, Tracer, tracers_in
from ensemblemcmc.targets.restated import linalg, primitives, special

LEAST_BLAS_SIDE = 16  # products of matrices with no shorter side go to BLAS
RESTATED: dict[str, Callable[..., Any]] = {}


def restates(module: str, names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RESTATED.update({f"{module}.{name}": function for name in names.split()})
        return function

    return register


def _recorder(*things: Any) -> Recorder:
    return tracers_in(things)[0].recorder


def _lifted(*things: Any) -> list[Tracer]:
    return list(map(_recorder(things).lift, things))


def _apply(name: str, *operands: Any) -> Any:
    return _recorder(operands).apply(name, *operands)


# Making and rearranging arrays. These must also be used on tracers that are constant so far.


def _rearrange(function: Any, a: Tracer, *args: Any, **kwargs: Any) -> Any:
    cells = function(a.cells, *args, **kwargs)
    return list(map(a.rearranged, cells)) if type(cells) is list else a.rearranged(cells)


def _measure(function: Any, a: Tracer, *axis: int) -> Any:
    return function(a.cells, *axis)


def _join(function: Any, arrays: Any, axis: Any = ...) -> Tracer:
    parts = _lifted(*arrays)
    cells = function([part.cells for part in parts], *([] if axis is ... else [axis]))
    return Tracer(parts[0].recorder, cells, all(part.boolean for part in parts))


JOINING = "concatenate stack hstack vstack column_stack"
# The cell 0 is the number 0, which is what diag, tril and triu fill with.
REARRANGING = (
    "reshape ravel transpose squeeze expand_dims swapaxes moveaxis broadcast_to flip roll tile "
    "repeat take take_along_axis delete split array_split atleast_1d atleast_2d diag diagonal "
    "tril triu copy"
)
for _names, _method in ((REARRANGING, _rearrange), (JOINING, _join), ("shape ndim size", _measure)):
    for _name in _names.split():
        restates("numpy", _name)(functools.partial(_method, getattr(np, _name)))


@restates("numpy", "asarray asanyarray ascontiguousarray")
def asarray(a: Tracer, dtype: Any = None) -> Any:
    return a if dtype is None else a.astype(dtype, copy=False)


@restates("numpy", "array")
def array(a: Tracer, dtype: Any = None) -> Any:
    return a.copy() if dtype is None else a.astype(dtype)


@restates("numpy", "full")
def full(shape: Any, fill_value: Tracer, dtype: Any = None) -> Any:
    return array(fill_value.rearranged(np.full(shape, fill_value.cells)), dtype)


@restates("numpy", "full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    filled = full(np.shape(a), _lifted(a, fill_value)[1])
    return _recorder(a, fill_value).lift(filled).astype(dtype or a.dtype)


restates("numpy", "zeros_like empty_like")(lambda a, dtype=None: full_like(a, 0.0, dtype))
restates("numpy", "ones_like")(lambda a, dtype=None: full_like(a, 1.0, dtype))


@restates("numpy", "fill_diagonal")
def fill_diagonal(a: Tracer, val: Any) -> None:
    np.fill_diagonal(a.cells, a.recorder.lift(val).cells)


ALIASING = frozenset(RESTATED.values())


# Reductions


@restates("numpy", "sum")
@restates("numpy.ma", "sum")
@restates("math", "fsum")
def total(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if type(a) is not Tracer:
        return np.sum(a, axis, keepdims=keepdims)
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    kept = tuple(1 if i in axes else length for i, length in enumerate(a.shape))
    shape = kept if keepdims else tuple(n for i, n in enumerate(a.shape) if i not in axes)
    return a.recorder.result(a.recorder.graph.scatter(shape, [(a.node, places(kept, a.shape))]))


def fold(ufunc: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Reduce by combining halves, which needs only element-wise operations."""
    axes = tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)
    rest = tuple(n for i, n in enumerate(a.shape) if i not in axes)
    rows = np.reshape(np.moveaxis(a, axes, range(len(axes))), (-1, *rest))
    while (half := len(rows) // 2) > 1:
        pairs = ufunc(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    result = functools.reduce(ufunc, rows)
    return np.expand_dims(result, axes) if keepdims else result


def accumulate(ufunc: Any, a: Any, axis: int | None = None) -> Any:
    """Running results in log2(n) element-wise steps (Hillis and Steele, 1986)."""
    rows, reach = (np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)) * 1.0, 1
    while reach < len(rows):
        rows = np.concatenate([rows[:reach], ufunc(rows[:-reach], rows[reach:])])
        reach *= 2
    return np.moveaxis(rows, 0, axis or 0)


restates("numpy", "max amax")(functools.partial(fold, np.maximum))
restates("numpy", "min amin")(functools.partial(fold, np.minimum))
restates("numpy", "prod")(functools.partial(fold, np.multiply))
restates("numpy", "cumsum")(functools.partial(accumulate, np.add))
restates("numpy", "cumprod")(functools.partial(accumulate, np.multiply))
restates("numpy", "any")(lambda a, *axis, **options: total(a != 0, *axis, **options) > 0)
restates("numpy", "all")(lambda a, *axis, **options: total(a == 0, *axis, **options) == 0)


@restates("numpy", "bincount")
def bincount(x: Any, /, weights: Tracer, minlength: int = 0) -> Any:
    shape, recorder = np.bincount(x, minlength=minlength).shape, weights.recorder
    return recorder.result(recorder.graph.scatter(shape, [(weights.node, np.array(x, np.intp))]))


@restates("numpy", "diff")
def diff(a: Tracer, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        a = np.delete(a, 0, axis) - np.delete(a, -1, axis)
    return a


@restates("scipy.special", "logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if b is not None:
        a = np.where(np.equal(b, 0), -np.inf, _lifted(a, b)[0])
    largest = np.max(a, axis, keepdims=True)
    shift = _apply("_detach", np.where(np.isfinite(largest), largest, 0.0))
    terms = np.exp(a - shift) if b is None else b * np.exp(a - shift)
    sums = total(terms, axis, keepdims=keepdims)
    return np.log(sums) + np.reshape(shift, sums.shape)


@restates("scipy.special", "log_softmax")
def log_softmax(x: Tracer, axis: Any = None) -> Any:
    return x - logsumexp(x, axis, keepdims=True)


# Products and linear algebra


def matmul(a: Any, b: Any) -> Any:
    a, b = _lifted(a, b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"arrays of shapes {a.shape} and {b.shape} have no matrix product")
    if a.ndim == b.ndim == 2 and min(*a.shape, *b.shape) >= LEAST_BLAS_SIDE:
        return _routine(routines.product, (len(a), b.shape[1]), a, b)
    if b.ndim == 1:
        return total(a * b, -1)
    return total(a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), -2)


@restates("numpy", "dot")
def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.multiply(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else _recorder(a, b).refuse("use @ for this product")


@restates("numpy", "einsum")
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    letters = sorted(set(given) - {","})
    kept = kept if arrow else "".join(letter for letter in letters if given.count(letter) == 1)
    order, factors = [*kept, *(letter for letter in letters if letter not in kept)], []
    if "." in given:
        _recorder(operands).refuse("np.einsum is traced without ellipses only")
    for labels, operand in zip(given.split(","), _lifted(*operands), strict=True):
        cells = np.einsum(f"{labels}->{''.join(x for x in order if x in labels)}", operand.cells)
        absent = [axis for axis, letter in enumerate(order) if letter not in labels]
        factors.append(operand.rearranged(np.expand_dims(cells, absent)))
    return total(functools.reduce(np.multiply, factors), tuple(range(len(kept), len(order))))


def _routine(routine: Any, shape: tuple[int, ...], *matrices: Tracer) -> Any:
    recorder = matrices[0].recorder
    if any(matrix.ndim != 2 for matrix in matrices):
        recorder.refuse("linear algebra is traced for one matrix at a time")
    return recorder.result(recorder.graph.routine(routine, tuple(m.node for m in matrices), shape))


def _solve(routine: Any, a: Any, b: Any) -> Any:
    if not tracers_in((a, b)):
        return routine(a, b)
    a, b = _lifted(a, b)
    if a.node.is_constant:
        return matmul(routine(a.node.detail, np.eye(len(a))), b)
    columns = b.reshape(len(b), -1) if b.ndim == 1 else b
    return _routine(routine, columns.shape, a, columns).reshape(b.shape)


@restates("numpy.linalg", "solve")
@restates("scipy.linalg", "solve")
def solve(a: Any, b: Any) -> Any:
    return _solve(routines.solve, a, b)


restates("numpy.linalg", "cholesky")(lambda a: _routine(routines.cholesky, a.shape, a))
restates("numpy.linalg", "slogdet")(lambda a: tuple(_routine(routines.slogdet, (2,), a)))
#: Functions whose first argument is a sequence of arrays, and not itself an array.
SEQUENCES = frozenset([linalg.cho_solve, *(RESTATED[f"numpy.{name}"] for name in JOINING.split())])


# Element-wise functions

restates("numpy", "where")(functools.partial(_apply, "where"))
restates("numpy", "sort")(tables.sort)
restates("numpy", "isscalar")(lambda x: not x.shape)


def _math(name: str, *operands: Any) -> Any:
    """`math` raises where NumPy gives NaN or inf. If that might be caught, Python must decide."""
    result = _apply(name, *operands)
    if result.recorder.catches:
        _require(np.isfinite(result))
    return result


@restates("math", "log")
def log(x: Any, base: Any = None) -> Any:
    return _math("log", x) if base is None else np.log(x) / np.log(base)


_MATH = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc gamma fabs "
    "floor ceil trunc fmod hypot isnan isinf isfinite asin=arcsin acos=arccos atan=arctan "
    "atan2=arctan2 asinh=arcsinh acosh=arccosh atanh=arctanh pow=power lgamma=gammaln "
    "radians=deg2rad degrees=rad2deg"
)
for _name in _MATH.split():  # as named in `math`, and then in `rules` if that differs
    restates("math", _name.split("=")[0])(functools.partial(_math, _name.split("=")[-1]))


def _choose(beats: Any, *items: Any) -> Any:
    """Python's `max` or `min`, which would otherwise branch."""
    return functools.reduce(
        lambda best, item: np.where(beats(item, best), item, best),
        items[0] if len(items) == 1 else items,
    )


restates("builtins", "max")(functools.partial(_choose, np.greater))
restates("builtins", "min")(functools.partial(_choose, np.less))


def ufunc_method(ufunc: Any, method: str, operands: Any, options: dict[str, Any]) -> Any:
    """Every use of a ufunc but a plain call of one in the table of rules."""
    if all(tracer.node.is_constant for tracer in tracers_in(operands)) and method != "at":
        return getattr(ufunc, method)(*map(np.asarray, operands), **options)
    if ufunc is np.matmul and not options:
        return matmul(*operands)
    if method == "outer" and not options:
        a, b = _lifted(*operands)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)
    if ufunc in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp):
        options = {"axis": 0, **options}
        if method == "reduce" and options.keys() <= {"axis", "keepdims"}:
            return (total if ufunc is np.add else functools.partial(fold, ufunc))(
                *operands, **options
            )
        if method == "accumulate" and len(options) == 1:
            return accumulate(ufunc, *operands, **options)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _recorder(operands).refuse(f"this call of {name} is not traced")


# What the shared restatements leave to whoever runs them


def _require(condition: Any) -> None:
    if type(condition) is Tracer:
        condition.recorder.requirements.append(condition.recorder.node(np.all(condition)))
    elif not np.all(condition):
        raise ValueError("an argument is outside the range that the formula covers")


def _vector(a: Any) -> Any:
    if np.ndim(a) != 1:
        raise ValueError("only one axis is supported")
    return a


def _special(name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*operands)

    return function


_SPECIAL: list[Any] = [primitives.gammaln, primitives.xlogy, primitives.xlog1py]
_SPECIAL += [special.betaln, special.ndtr, special.log_ndtr, special.gamma]
PLACEHOLDERS: dict[Any, Callable[..., Any]] = {
    primitives.require: _require,
    primitives.vector: _vector,
    primitives.lookup_table: tables.interpolate,
    primitives.substitute: functools.partial(_solve, routines.solve_lower),
    primitives.windows: lambda a, width: a[
        np.arange(len(a) - width + 1)[:, None] + np.arange(width)
    ],
    **{function: _special(function.__name__) for function in _SPECIAL},
}
