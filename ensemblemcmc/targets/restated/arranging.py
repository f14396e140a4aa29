"""Making and arranging arrays."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.restated.primitives import (
    require,
    vector,
)
from ensemblemcmc.targets.restated.registry import restates


@restates("numpy.zeros", "numpy.empty")
def zeros(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 0.0, dtype)


@restates("numpy.ones")
def ones(shape: Any, dtype: Any = None) -> Any:
    return np.full(shape, 1.0, dtype)


@restates("numpy.zeros_like", "numpy.empty_like")
def zeros_like(a: Any, /, dtype: Any = None) -> Any:
    return np.full_like(a, 0, dtype)


@restates("numpy.ones_like")
def ones_like(a: Any, dtype: Any = None) -> Any:
    return np.full_like(a, 1, dtype)


@restates("numpy.eye", "numpy.identity")
def eye(n: Any, /) -> Any:
    return np.diag(np.ones(n))


@restates("numpy.linspace")
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    require(num > 1)
    steps = np.arange(num)
    first, last = float(start), float(stop)
    if not endpoint:
        return steps * ((last - first) / num) + first
    return np.where(steps == num - 1, last, steps * ((last - first) / (num - 1)) + first)


@restates("numpy.logspace")
def logspace(start: Any, stop: Any, num: Any = 50) -> Any:
    return 10.0 ** np.linspace(start, stop, num)


def reshape(a: Any, first: Any, /, *others: Any) -> Any:
    return np.reshape(a, (first, *others) if others else first)


def flatten(a: Any, /) -> Any:
    return np.copy(np.reshape(a, -1))


@restates("numpy.vstack")
def vstack(tup: Any) -> Any:
    return np.stack([vector(row) for row in tup])


@restates("numpy.column_stack")
def column_stack(tup: Any) -> Any:
    return np.vstack(tup).T


@restates("numpy.hstack")
def hstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_1d(part) for part in tup])


@restates("numpy.append")
def append(arr: Any, values: Any) -> Any:
    return np.hstack((arr, values))


@restates("numpy.split")
def split(a: Any, cuts: Any, /) -> Any:
    if np.ndim(cuts):
        ends = [0, *cuts, len(a)]
    else:
        require(cuts > 0 and len(a) % cuts == 0)
        ends = [i * (len(a) // cuts) for i in range(cuts + 1)]
    return [np.asarray(a)[ends[i] : ends[i + 1]] for i in range(len(ends) - 1)]


@restates("numpy.tile")
def tile(a: Any, /, reps: Any) -> Any:
    items = vector(np.atleast_1d(a))
    require(reps >= 0)
    return items[np.arange(len(items) * reps) % len(items)]


@restates("numpy.repeat")
def repeat(a: Any, repeats: Any) -> Any:
    items = vector(np.atleast_1d(a))
    require(repeats >= 0)
    return items[np.arange(len(items) * repeats) // repeats]


@restates("numpy.roll")
def roll(a: Any, shift: Any) -> Any:
    require(np.ndim(shift) == 0)
    return vector(a)[(np.arange(len(a)) - shift) % len(a)]


@restates("numpy.flip")
def flip(m: Any) -> Any:
    return vector(m)[::-1]


@restates("numpy.diag_indices")
def diag_indices(n: Any) -> Any:
    indices = np.arange(n)
    return indices, indices


@restates("numpy.diag_indices_from")
def diag_indices_from(arr: Any) -> Any:
    rows, columns = arr.shape
    require(rows == columns)
    return np.diag_indices(rows)


def ufunc_outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(vector(a)[:, None], vector(b))
