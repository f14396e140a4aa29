"""Element-wise functions, reductions and curves."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.restated.arranging import ufunc_outer
from ensemblemcmc.targets.restated.primitives import (
    lookup_table,
    require,
    vector,
    windows,
)
from ensemblemcmc.targets.restated.registry import restates


@restates("numpy.clip")
def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = np.copy(a) if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


def clip_method(a: Any, /, min: Any = None, max: Any = None) -> Any:
    return np.clip(a, min, max)


@restates("numpy.sinc")
def sinc(x: Any) -> Any:
    angle = np.pi * np.where(np.asarray(x) == 0, 1e-20, x)
    return np.sin(angle) / angle


@restates("numpy.heaviside")
def heaviside(x: Any, at_zero: Any, /) -> Any:
    x = np.negative(x)  # which refuses booleans, for which NumPy may use half precision
    return np.where(x == 0, at_zero, (1 - np.sign(x * 1.0)) / 2) + 0.0


@restates("numpy.isneginf")
def isneginf(x: Any) -> Any:
    return np.asarray(x) == -np.inf


@restates("numpy.mean")
def mean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    sums = np.sum(np.asarray(a, float), axis, keepdims=keepdims)
    return sums / (np.size(a) / np.size(sums))


@restates("numpy.average")
def average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        require(np.size(a) > 0)
        return np.mean(a)
    total = np.sum(vector(weights))
    require(total != 0 and len(a) == len(weights))
    return np.sum(vector(a) * weights) / total


@restates("numpy.var")
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    sums = np.sum((np.asarray(a) - np.mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    freedom = np.size(a) / np.size(sums) - ddof
    require(freedom > 0)
    return sums / freedom


@restates("numpy.std")
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@restates("numpy.nansum")
def nansum(a: Any, axis: Any = None) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis)


@restates("numpy.nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    require(~np.isinf(np.atleast_1d(np.add(x, 0.0))))
    return +np.where(np.isnan(x), np.full_like(x, nan), x)


@restates("numpy.count_nonzero")
def count_nonzero(a: Any) -> Any:
    return np.sum(np.asarray(a, bool))


@restates("numpy.argmin")
def argmin(a: Any) -> Any:
    return np.nonzero(vector(a) == np.min(a))[0][0]


@restates("numpy.argmax")
def argmax(a: Any) -> Any:
    return np.nonzero(vector(a) == np.max(a))[0][0]


@restates("numpy.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    n, m = len(vector(a)), len(vector(v))
    require(mode in ("full", "same", "valid") and n >= m > 0)
    require(np.isfinite(v))
    full = windows(np.concatenate((np.zeros(m - 1, int), a, np.zeros(m - 1, int))), m)
    rows = (
        full[(m - 1) // 2 :][:n] if mode == "same" else full if mode == "full" else full[m - 1 : n]
    )
    return rows @ vector(v)[::-1]


@restates("numpy.diff")
def diff(a: Any) -> Any:
    return vector(a)[1:] - vector(a)[:-1]


def trapezia(y: Any, x: Any, dx: Any) -> Any:
    return (dx if x is None else np.diff(x)) * (vector(y)[1:] + vector(y)[:-1]) / 2.0


@restates("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    require(x is None or len(x) == len(y))
    return np.sum(trapezia(y, x, dx))


@restates("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, *, initial: Any = None) -> Any:
    require(len(y) > 1 and (x is None or len(x) == len(y)) and (initial is None or initial == 0))
    sums = np.cumsum(trapezia(y, x, dx))
    return sums if initial is None else np.append(0.0, sums)


@restates("numpy.outer")
def outer(a: Any, b: Any) -> Any:
    return ufunc_outer(np.multiply, a, b)


@restates("numpy.inner", "numpy.vdot")
def inner(a: Any, b: Any, /) -> Any:
    return vector(a) @ vector(b)


@restates("numpy.diagonal")
def diagonal(a: Any) -> Any:
    return np.diag(np.asarray(a)[:, :])


@restates("numpy.trace")
def trace(a: Any) -> Any:
    return np.sum(np.diagonal(a))


@restates("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    points = np.asarray(x)
    total = np.zeros_like(points) * np.sum(vector(p)[:0])
    for coefficient in vector(p):
        total = total * points + coefficient
    return total


@restates("numpy.polynomial.polynomial.polyval")
def ascending_polyval(x: Any, c: Any) -> Any:
    require(len(c) > 0)
    return np.polyval(vector(c)[::-1] * 1.0, x)


@restates("numpy.poly1d")
def poly1d(c: Any, /) -> Any:
    return lambda x: np.polyval(c, x)


def interp1d(table: Any, x: Any, /) -> Any:
    require(table._kind == "linear" and len(table.x) == len(table.y))
    require((np.asarray(x) >= table.x[0]) & (np.asarray(x) <= table.x[-1]))
    return np.asarray(np.interp(x, table.x, table.y))


@restates("numpy.interp")
def interp(x: Any, xp: Any, fp: Any) -> Any:
    require(np.diff(xp) > 0)
    require(np.isfinite(vector(xp) + vector(fp)))
    return lookup_table(x, xp, fp)
