"""What the written code can call. Numba's own versions compile slowly, and raise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ensemblemcmc.compiling.jit import jit, jit_allocating

SMALLEST_PIVOT = 1e-7  # relative; below it the order of operations decides too many digits


@intrinsic
def select(context: Any, test: Any, a: Any, b: Any) -> Any:
    """`a if test else b` without a branch, which also compiles faster."""
    kind = context.unify_types(types.unliteral(a), types.unliteral(b))
    return kind(types.boolean, kind, kind), lambda _, builder, __, args: builder.select(*args)


@jit_allocating
def eliminate(matrix: np.ndarray, right: np.ndarray) -> float:
    """Solve in place into `right`, leaving the pivots on the diagonal of `matrix`.

    Returns the sign of the permutation, or NaN if the matrix is close to singular.
    """
    n, sign = len(matrix), 1.0
    scales = np.zeros(n)
    for i in range(n):
        for k in range(n):
            scales[k] += abs(matrix[i, k])
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            if abs(matrix[i, k]) > abs(matrix[best, k]):
                best = i
        if not abs(matrix[best, k]) > SMALLEST_PIVOT * scales[k]:
            return math.nan
        sign = sign if best == k else -sign
        for rows in (matrix, right):
            for j in range(rows.shape[1]):
                rows[k, j], rows[best, j] = rows[best, j], rows[k, j]
        for i in range(k + 1, n):
            factor = matrix[i, k] / matrix[k, k]
            for j in range(k + 1, n):
                matrix[i, j] -= factor * matrix[k, j]
            for j in range(right.shape[1]):
                right[i, j] -= factor * right[k, j]
    for k in range(n - 1, -1, -1):
        for j in range(right.shape[1]):
            for i in range(k + 1, n):
                right[k, j] -= matrix[k, i] * right[i, j]
            right[k, j] /= matrix[k, k]
    return sign


@jit
def cholesky(matrix: np.ndarray) -> float:
    """Factorise in place. Returns 1, or NaN unless the matrix is clearly positive definite."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j], matrix[j, i] = rest / matrix[j, j], 0.0
            elif rest > SMALLEST_PIVOT * abs(matrix[i, i]):
                matrix[i, i] = math.sqrt(rest)
            else:
                return math.nan
    return 1.0


@jit
def substitute(lower: np.ndarray, right: np.ndarray) -> float:
    """Solve a lower triangular system in place. Returns 1, or NaN if it is close to singular."""
    for i in range(len(lower)):
        scale = 0.0
        for k in range(i):
            scale += abs(lower[i, k])
            for j in range(right.shape[1]):
                right[i, j] -= lower[i, k] * right[k, j]
        if not abs(lower[i, i]) > SMALLEST_PIVOT * scale:
            return math.nan
        for j in range(right.shape[1]):
            right[i, j] /= lower[i, i]
    return 1.0


@jit_allocating
def doubled(buffer: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(buffer))
    for i in range(len(buffer)):
        larger[i] = buffer[i]
    return larger


@jit
def interpolate(x: float, knots: np.ndarray, heights: np.ndarray) -> float:
    """`np.interp` at one point, for finite heights at increasing knots."""
    low, high = 0, len(knots) - 1
    if x <= knots[low] or x >= knots[high]:
        return heights[low if x <= knots[low] else high]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle] <= x else (low, middle)
    slope = (heights[high] - heights[low]) / (knots[high] - knots[low])
    return slope * (x - knots[low]) + heights[low]


_KERNELS: list[Any] = [select, eliminate, cholesky, substitute, doubled, interpolate]
NAMESPACE: dict[str, Any] = {"np": np, "math": math, "inf": math.inf, "nan": math.nan}
NAMESPACE |= {kernel.__name__: kernel for kernel in _KERNELS}
