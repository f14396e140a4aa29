"""Vector arithmetic that stays right where its intermediate values would overflow."""

from typing import Any

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.update import is_finite


@jitable
def displace(
    out: np.ndarray, origin: np.ndarray, factor: Any, p: np.ndarray, q: np.ndarray
) -> None:
    """out = origin + factor * (p - q)"""
    finite = True
    for i in range(len(out)):
        out[i] = origin[i] + factor * (p[i] - q[i])
        finite &= is_finite(out[i])
    if not finite:
        for i in range(len(out)):
            if not is_finite(out[i]):
                out[i] = 2 * (origin[i] / 2 + factor * (p[i] / 2 - q[i] / 2))


@jitable
def distance(p: np.ndarray, q: np.ndarray) -> Any:
    """The Euclidean norm of p - q, or NaN if that is zero or cannot be represented."""
    largest = total = p.dtype.type(0)
    for i in range(len(p)):
        largest = max(largest, abs(p[i] - q[i]))
    for i in range(len(p)):
        share = (p[i] - q[i]) / largest
        total += share * share
    norm = largest * total**0.5
    return norm if is_finite(norm) else np.nan


@jitable
def dot(a: np.ndarray, b: np.ndarray, length: int) -> Any:
    """The product of the first `length` entries, in four sums that a processor can overlap."""
    s0 = s1 = s2 = s3 = a.dtype.type(0)
    for i in range(length // 4):
        s0 += a[4 * i] * b[4 * i]
        s1 += a[4 * i + 1] * b[4 * i + 1]
        s2 += a[4 * i + 2] * b[4 * i + 2]
        s3 += a[4 * i + 3] * b[4 * i + 3]
    for i in range(length // 4 * 4, length):
        s0 += a[i] * b[i]
    return (s0 + s2) + (s1 + s3)
