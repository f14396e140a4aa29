"""Linear algebra and interpolation, by `kernels` that get copies to work on."""

from functools import partial

from ensemblemcmc.targets.autocompile import arrays
from ensemblemcmc.targets.autocompile.array_calls import diag, with_axes
from ensemblemcmc.targets.autocompile.arrays import numeric, shape_of
from ensemblemcmc.targets.autocompile.builtin_calls import (
    PRIMITIVE,
    Rule,
)
from ensemblemcmc.targets.autocompile.elementwise_calls import formula
from ensemblemcmc.targets.autocompile.values import (
    FLOAT,
    ONE,
    ZERO,
    Array,
    Items,
    Scalar,
    Value,
)
from ensemblemcmc.targets.autocompile.writer import Writer, size

LAPACK_NS = 3000


def _factorise(w: Writer, kernel: str, matrix: Value, *right: Array) -> tuple[Array, Scalar]:
    factors = arrays.copy(w, with_axes(w, matrix, 2), FLOAT)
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
    b = with_axes(w, b, 1, 2)
    columns = b if len(b.shape) == 2 else arrays.view(b, (*b.shape, ONE), lambda i: i[:1])
    _factorise(w, kernel, a, result := arrays.copy(w, columns, FLOAT))
    return result if b is columns else arrays.derive(w, b.shape, lambda i: result.at((*i, ZERO)))


def _pivots(w: Writer, a: Value) -> Items:
    nothing = arrays.allocate(w, (with_axes(w, a, 2).shape[0], ZERO), FLOAT)
    factors, sign = _factorise(w, "eliminate", a, nothing)
    return Items((sign, diag(w, factors)))


def _lookup_table(w: Writer, x: Value, xp: Value, fp: Value) -> Value:
    knots, heights = (arrays.copy(w, with_axes(w, a, 1), FLOAT) for a in (xp, fp))
    w.require(f"{arrays.same_length(w, knots.shape[0], heights.shape[0]).code} > 1")
    w.charge(compiled=20 * size(shape_of(x := numeric(w, x))), python=3 * size(shape_of(x)))
    return formula(f"interpolate({{0}}, {knots.name}, {heights.name})")(w, x)


RULES: dict[str, Rule] = {
    "numpy.linalg.solve": partial(_solve, "eliminate"),
    "numpy.linalg.cholesky": lambda w, a, /: _factorise(w, "cholesky", a)[0],
    PRIMITIVE + "substitute": partial(_solve, "substitute"),
    PRIMITIVE + "pivots": _pivots,
    PRIMITIVE + "lookup_table": _lookup_table,
}
