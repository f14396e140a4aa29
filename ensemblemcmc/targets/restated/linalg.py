"""Linear algebra. SciPy's functions refuse input that is not finite."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.restated.primitives import (
    pivots,
    require,
    substitute,
)
from ensemblemcmc.targets.restated.registry import restates


@restates("numpy.linalg.norm")
def norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sqrt(np.sum(np.asarray(x, float) ** 2, axis, keepdims=keepdims))


@restates("numpy.linalg.inv")
def inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a)))


@restates("numpy.linalg.slogdet")
def slogdet(a: Any) -> Any:
    sign, factors = pivots(a)
    return sign * np.prod(np.sign(factors)), np.sum(np.log(np.abs(factors)))


@restates("numpy.linalg.det")
def det(a: Any) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    return sign * np.exp(logarithm)


def finite(a: Any) -> Any:
    require(np.isfinite(a))
    return +np.asarray(a)  # which refuses booleans, for which SciPy may use single precision


@restates("scipy.linalg.solve")
def checked_solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(finite(a), finite(b))


@restates("scipy.linalg.inv")
def checked_inv(a: Any) -> Any:
    return np.linalg.inv(finite(a))


@restates("scipy.linalg.det")
def checked_det(a: Any) -> Any:
    return np.linalg.det(finite(a))


@restates("scipy.linalg.cholesky")
def cholesky(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    require(np.isfinite(a))
    return np.linalg.cholesky(a) if lower else np.linalg.cholesky(np.transpose(a)).T


@restates("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: Any = False, *, check_finite: Any = True) -> Any:
    """SciPy leaves the other triangle unspecified."""
    return cholesky(a, lower), lower


@restates("scipy.linalg.solve_triangular")
def solve_triangular(a: Any, b: Any, *, lower: Any = False, check_finite: Any = True) -> Any:
    require(np.isfinite(a))
    require(np.isfinite(b))
    return substitute(a, b) if lower else substitute(a[::-1, ::-1], b[::-1])[::-1]


@restates("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, /, *, check_finite: Any = True) -> Any:
    factor, lower = c_and_lower
    factor = factor if lower else factor.T
    return solve_triangular(factor.T, solve_triangular(factor, b, lower=True))
