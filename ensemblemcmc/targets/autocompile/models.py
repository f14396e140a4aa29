"""Library functions restated in the NumPy that `calls` allows. They are translated, never run."""

from collections.abc import Callable
from typing import Any

import numpy as np

MODELS: dict[str, Callable[..., Any]] = {}


def models(*paths: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        MODELS.update(dict.fromkeys(paths, function))
        return function

    return register


def require(condition: Any) -> Any:
    """Leave the point to Python unless the condition holds everywhere."""


def pivots(matrix: Any) -> Any:
    """The sign of the row exchanges and the pivots of an LU factorisation."""


def lookup_table(x: Any, xp: Any, fp: Any) -> Any:
    """Linear interpolation in a table that has been checked."""


def vector(a: Any) -> Any:
    """The array itself, or a refusal unless it has one axis."""


def substitute(lower: Any, right: Any) -> Any:
    """The solution of a lower triangular system."""


def windows(a: Any, width: Any) -> Any:
    """Each run of `width` elements of a vector that is at least as long, as a row."""


def plain_erfc(x: Any) -> Any:
    """The C library's function."""


def plain_gamma(x: Any) -> Any:
    """The C library's function."""


def gammaln(x: Any) -> Any:
    """As in `scipy.special`, which is slow to import."""


def xlogy(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""


def xlog1py(x: Any, y: Any) -> Any:
    """As in `scipy.special`."""


# Making and arranging arrays


@models("numpy.zeros", "numpy.empty")
def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


@models("numpy.ones")
def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


@models("numpy.zeros_like", "numpy.empty_like")
def zeros_like(a: Any, /, dtype: Any = None) -> Any:
    return np.full_like(a, 0, dtype)


@models("numpy.ones_like")
def ones_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 1, dtype)


@models("numpy.eye", "numpy.identity")
def eye(n: Any, /) -> Any:
    return np.diag(np.ones(n))


@models("numpy.linspace")
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    require(num > 1)
    steps = np.arange(num)
    first, last = float(start), float(stop)
    if not endpoint:
        return steps * ((last - first) / num) + first
    return np.where(steps == num - 1, last, steps * ((last - first) / (num - 1)) + first)


@models("numpy.logspace")
def logspace(start: Any, stop: Any, num: Any = 50) -> Any:
    return 10.0 ** np.linspace(start, stop, num)


def reshape(a: Any, first: Any, /, *others: Any) -> Any:
    return np.reshape(a, (first, *others) if others else first)


def flatten(a: Any, /) -> Any:
    return np.copy(np.reshape(a, -1))


@models("numpy.vstack")
def vstack(tup: Any) -> Any:
    return np.stack([vector(row) for row in tup])


@models("numpy.column_stack")
def column_stack(tup: Any) -> Any:
    return np.vstack(tup).T


@models("numpy.hstack")
def hstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_1d(part) for part in tup])


@models("numpy.append")
def append(arr: Any, values: Any) -> Any:
    return np.hstack((arr, values))


@models("numpy.split")
def split(a: Any, cuts: Any, /) -> Any:
    if np.ndim(cuts):
        ends = [0, *cuts, len(a)]
    else:
        require(cuts > 0 and len(a) % cuts == 0)
        ends = [i * (len(a) // cuts) for i in range(cuts + 1)]
    return [np.asarray(a)[ends[i] : ends[i + 1]] for i in range(len(ends) - 1)]


@models("numpy.tile")
def tile(a: Any, /, reps: Any) -> Any:
    items = vector(np.atleast_1d(a))
    require(reps >= 0)
    return items[np.arange(len(items) * reps) % len(items)]


@models("numpy.repeat")
def repeat(a: Any, repeats: Any) -> Any:
    items = vector(np.atleast_1d(a))
    require(repeats >= 0)
    return items[np.arange(len(items) * repeats) // repeats]


@models("numpy.roll")
def roll(a: Any, shift: Any) -> Any:
    require(np.ndim(shift) == 0)
    return vector(a)[(np.arange(len(a)) - shift) % len(a)]


@models("numpy.flip")
def flip(m: Any) -> Any:
    return vector(m)[::-1]


@models("numpy.diag_indices")
def diag_indices(n: Any) -> Any:
    indices = np.arange(n)
    return indices, indices


@models("numpy.diag_indices_from")
def diag_indices_from(arr: Any) -> Any:
    rows, columns = arr.shape
    require(rows == columns)
    return np.diag_indices(rows)


def ufunc_outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(vector(a)[:, None], vector(b))


# Arithmetic


@models("numpy.clip")
def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = np.copy(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def clip_method(a: Any, /, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


@models("numpy.sinc")
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(np.asarray(x) == 0, 1e-20, x)
    return np.sin(angle) / angle


@models("numpy.heaviside")
def heaviside(x: Any, at_zero: Any, /) -> Any:
    x = np.negative(x)  # which refuses booleans, for which NumPy may use half precision
    return np.where(x == 0, at_zero, (1 - np.sign(x * 1.0)) / 2) + 0.0


@models("numpy.isneginf")
def isneginf(x: Any) -> Any:
    return np.asarray(x) == -np.inf


def count_along(a: Any, axis: Any) -> Any:
    return np.size(a) if axis is None else np.shape(a)[axis]


@models("numpy.mean")
def mean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.asarray(a, float), axis, keepdims=keepdims) / count_along(a, axis)


@models("numpy.average")
def average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        require(np.size(a) > 0)
        return np.mean(a)
    total = np.sum(vector(weights))
    require(total != 0 and len(a) == len(weights))
    return np.sum(vector(a) * weights) / total


@models("numpy.var")
def var(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    freedom = count_along(a, axis) - ddof
    require(freedom > 0)
    return np.sum((np.asarray(a) - np.mean(a, axis, keepdims=True)) ** 2, axis) / freedom


@models("numpy.std")
def std(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof))


@models("numpy.nansum")
def nansum(a: Any, axis: Any = None) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis)


@models("numpy.nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    require(~np.isinf(np.atleast_1d(np.add(x, 0.0))))
    return +np.where(np.isnan(x), np.full_like(x, nan), x)


@models("numpy.count_nonzero")
def count_nonzero(a: Any) -> Any:
    return np.sum(np.asarray(a, bool))


@models("numpy.argmin")
def argmin(a: Any) -> Any:
    return np.nonzero(vector(a) == np.min(a))[0][0]


@models("numpy.argmax")
def argmax(a: Any) -> Any:
    return np.nonzero(vector(a) == np.max(a))[0][0]


@models("numpy.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    n, m = len(vector(a)), len(vector(v))
    require(mode in ("full", "same", "valid") and n >= m > 0)
    require(np.isfinite(v))
    full = windows(np.concatenate((np.zeros(m - 1, int), a, np.zeros(m - 1, int))), m)
    rows = (
        full[(m - 1) // 2 :][:n] if mode == "same" else full if mode == "full" else full[m - 1 : n]
    )
    return rows @ vector(v)[::-1]


@models("numpy.diff")
def diff(a: Any) -> Any:
    return vector(a)[1:] - vector(a)[:-1]


def trapezia(y: Any, x: Any, dx: Any) -> Any:
    return (dx if x is None else np.diff(x)) * (vector(y)[1:] + vector(y)[:-1]) / 2.0


@models("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    require(x is None or len(x) == len(y))
    return np.sum(trapezia(y, x, dx))


@models("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, *, initial: Any = None) -> Any:
    require(len(y) > 1 and (x is None or len(x) == len(y)) and (initial is None or initial == 0))
    sums = np.cumsum(trapezia(y, x, dx))
    return sums if initial is None else np.append(0.0, sums)


@models("numpy.outer")
def outer(a: Any, b: Any) -> Any:
    return ufunc_outer(np.multiply, a, b)


@models("numpy.inner", "numpy.vdot")
def inner(a: Any, b: Any, /) -> Any:
    return vector(a) @ vector(b)


@models("numpy.diagonal")
def diagonal(a: Any) -> Any:
    return np.diag(np.asarray(a)[:, :])


@models("numpy.trace")
def trace(a: Any) -> Any:
    return np.sum(np.diagonal(a))


@models("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    points = np.asarray(x)
    total = np.zeros_like(points) * np.sum(vector(p)[:0])
    for coefficient in vector(p):
        total = total * points + coefficient
    return total


@models("numpy.polynomial.polynomial.polyval")
def ascending_polyval(x: Any, c: Any) -> Any:
    require(len(c) > 0)
    return np.polyval(vector(c)[::-1] * 1.0, x)


@models("numpy.poly1d")
def poly1d(c: Any, /) -> Any:
    return lambda x: np.polyval(c, x)


def interp1d(table: Any, x: Any, /) -> Any:
    require(table._kind == "linear" and len(table.x) == len(table.y))
    require((np.asarray(x) >= table.x[0]) & (np.asarray(x) <= table.x[-1]))
    return np.asarray(np.interp(x, table.x, table.y))


@models("numpy.interp")
def interp(x: Any, xp: Any, fp: Any) -> Any:
    require(np.diff(xp) > 0)
    require(np.isfinite(vector(xp) + vector(fp)))
    return lookup_table(x, xp, fp)


# Linear algebra. SciPy's functions refuse input that is not finite.


@models("numpy.linalg.norm")
def norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sqrt(np.sum(np.asarray(x, float) ** 2, axis, keepdims=keepdims))


@models("numpy.linalg.inv")
def inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a)))


@models("numpy.linalg.slogdet")
def slogdet(a: Any) -> Any:
    sign, factors = pivots(a)
    return sign * np.prod(np.sign(factors)), np.sum(np.log(np.abs(factors)))


@models("numpy.linalg.det")
def det(a: Any) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    return sign * np.exp(logarithm)


def finite(a: Any) -> Any:
    require(np.isfinite(a))
    return +np.asarray(a)  # which refuses booleans, for which SciPy may use single precision


@models("scipy.linalg.solve")
def checked_solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(finite(a), finite(b))


@models("scipy.linalg.inv")
def checked_inv(a: Any) -> Any:
    return np.linalg.inv(finite(a))


@models("scipy.linalg.det")
def checked_det(a: Any) -> Any:
    return np.linalg.det(finite(a))


@models("scipy.linalg.cholesky")
def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    require(np.isfinite(a))
    return np.linalg.cholesky(a) if lower else np.linalg.cholesky(np.transpose(a)).T


@models("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    """SciPy leaves the other triangle unspecified."""
    return cholesky(a, lower), lower


@models("scipy.linalg.solve_triangular")
def solve_triangular(a: Any, b: Any, *, lower: Any = False, check_finite: Any = True) -> Any:
    require(np.isfinite(a))
    require(np.isfinite(b))
    return substitute(a, b) if lower else substitute(a[::-1, ::-1], b[::-1])[::-1]


@models("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, /, *, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    factor = factor if lower else factor.T
    return solve_triangular(factor.T, solve_triangular(factor, b, lower=True))


# Special functions


@models("scipy.special.erfc")
def erfc(x: Any, /) -> Any:
    require((np.asarray(x) < 26) | (np.asarray(x) > 28))  # libraries differ on where it underflows
    return plain_erfc(x)


@models("scipy.special.ndtr")
def ndtr(x: Any, /) -> Any:
    return 0.5 * erfc(np.multiply(x, -(0.5**0.5)))


@models("scipy.special.log_ndtr")
def log_ndtr(x: Any, /) -> Any:
    x = np.asarray(x, float)
    require(x > -1e150)
    tail, low = 0.5 * plain_erfc(np.abs(x) * 0.5**0.5), np.minimum(x, -30.0)
    r = np.divide(1, low * low)
    series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))
    far = -low * low / 2 + np.log(np.divide(series, -low * np.sqrt(2 * np.pi)))
    return np.where(x > 0, np.log1p(-tail), np.where(x > -30, np.log(tail), far)) + 0.0


@models("scipy.special.gamma")
def gamma(x: Any, /) -> Any:
    require((np.asarray(x) > 1e-300) & (np.asarray(x) < 171))
    return plain_gamma(x)


@models("scipy.special.factorial")
def factorial(n: Any, /) -> Any:
    require(np.asarray(n) >= 0)
    return gamma(np.add(n, 1.0))


@models("scipy.special.betaln")
def betaln(a: Any, b: Any, /) -> Any:
    require((np.minimum(a, b) > 0) & (np.maximum(a, b) < 1e6))
    return gammaln(a) + gammaln(b) - gammaln(np.add(a, b))


@models("scipy.special.log_expit")
def log_expit(x: Any, /) -> Any:
    return -np.logaddexp(0.0, np.negative(x))


@models("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = x - np.max(x, axis, keepdims=True)
    require(shifted <= 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@models("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(x - np.max(x, axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@models("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    terms = np.asarray(a, float) if b is None else np.asarray(a, float) + np.log(b)
    require(terms < np.inf)
    largest = np.max(terms, axis, keepdims=True)
    shift = np.where(largest > -np.inf, largest, 0.0)
    total = np.sum(np.exp(terms - shift), axis, keepdims=keepdims)
    return np.log(total) + np.sum(shift, axis, keepdims=keepdims)


OBJECTS = {"scipy.interpolate.interp1d": interp1d}  # calls of their instances
_METHODS: list[Any] = [np.all, np.any, np.copy, np.cumsum, np.dot, np.max, np.mean, np.min]
_METHODS += [np.prod, np.ravel, np.std, np.sum, np.trace, np.transpose, np.var, flatten, reshape]
_METHODS += [np.argmax, np.argmin, np.repeat]
METHODS = {method.__name__: method for method in _METHODS} | {"astype": np.array}
METHODS |= {"clip": clip_method, "diagonal": np.diagonal}
