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
def linspace(start: Any, stop: Any, num: Any = 50) -> Any:
    require(num > 1)
    steps = np.arange(num)
    first, last = float(start), float(stop)
    return np.where(steps == num - 1, last, steps * ((last - first) / (num - 1)) + first)


@models("numpy.clip")
def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = np.copy(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@models("numpy.mean")
def mean(a: Any, axis: Any = None) -> Any:
    return np.sum(np.asarray(a, float), axis) / (np.size(a) if axis is None else np.shape(a)[axis])


@models("numpy.var")
def var(a: Any, /) -> Any:
    return np.mean((np.asarray(a) - np.mean(a)) ** 2)


@models("numpy.std")
def std(a: Any, /) -> Any:
    return np.sqrt(np.var(a))


@models("numpy.nansum")
def nansum(a: Any, axis: Any = None) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis)


@models("numpy.diff")
def diff(a: Any) -> Any:
    return vector(a)[1:] - vector(a)[:-1]


@models("numpy.trapezoid")
def trapezoid(y: Any, x: Any) -> Any:
    return np.sum(np.diff(x) * (vector(y)[1:] + vector(y)[:-1]) / 2.0)


@models("numpy.outer")
def outer(a: Any, b: Any) -> Any:
    return vector(a)[:, None] * vector(b)


@models("numpy.trace")
def trace(a: Any) -> Any:
    return np.sum(np.diag(np.asarray(a)[:, :]))


@models("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    points = np.asarray(x)
    total = np.zeros_like(points) * np.sum(vector(p)[:0])
    for coefficient in vector(p):
        total = total * points + coefficient
    return total


@models("numpy.interp")
def interp(x: Any, xp: Any, fp: Any) -> Any:
    require(np.diff(xp) > 0)
    require(np.isfinite(vector(xp) + vector(fp)))
    return lookup_table(x, xp, fp)


@models("numpy.linalg.norm")
def norm(x: Any) -> Any:
    return np.sqrt(np.sum(np.asarray(x, float) ** 2))


@models("numpy.linalg.inv")
def inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a)))


@models("numpy.linalg.slogdet")
def slogdet(a: Any) -> Any:
    sign, diagonal = pivots(a)
    return sign * np.prod(np.sign(diagonal)), np.sum(np.log(np.abs(diagonal)))


@models("numpy.linalg.det")
def det(a: Any) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    return sign * np.exp(logarithm)


@models("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None) -> Any:
    terms = np.asarray(a, float)
    require(terms < np.inf)
    largest = np.max(terms, axis)
    shift = np.where(largest > -np.inf, largest, 0.0)
    if axis is None or axis == 0:
        return np.log(np.sum(np.exp(terms - shift), axis)) + shift
    require(axis == -1 or axis == terms.ndim - 1)
    return np.log(np.sum(np.exp(terms - shift[..., None]), axis)) + shift
