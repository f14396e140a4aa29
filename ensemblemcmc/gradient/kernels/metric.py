"""A user's position-dependent metric, carried into a kernel's coordinates and factorised there."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python, call
from ensemblemcmc.compiling.jit import dispatcher, jitable, jitable_outlined
from ensemblemcmc.gradient.vectors import copy, dot
from ensemblemcmc.gradient.workspace import POSITION, PULL_BACK, Point, Workspace
from ensemblemcmc.targets.numba_functions import builds_of, compile_for

_WRONG_SHAPE = "the metric function must return a matrix of shape (dim, dim)"


class Metric(NamedTuple):
    """The metric is `root` `transpose`, with `root` lower triangular."""

    root: np.ndarray
    transpose: np.ndarray
    gradient: np.ndarray  # scratch
    offset: np.ndarray
    limits: np.ndarray


def new_metric(work: Workspace) -> Metric:
    dim = len(work.noise)
    return Metric._make([*np.zeros((2, dim, dim)), *np.zeros((2, dim)), work.limits])


def metric_callback(function: Callable[..., Any], work: Workspace, metric: Metric) -> Callback:
    """Puts the user's matrix at `work.image` into `metric.root`."""
    if is_jitted(function):
        compile_for(function, work.image.position)
        return bind(_compiled(function, builds_of(function)), work.image.position, metric.root)

    def fill(_: int, __: int) -> int:
        matrix = np.asarray(function(work.image.position.copy()), float)
        if matrix.shape != metric.root.shape:
            raise ValueError(f"{_WRONG_SHAPE}, not {matrix.shape}")
        metric.root[:] = matrix
        return 0

    return bind_python(fill)


@functools.cache
def _compiled(function: Any, builds: tuple[Any, ...]) -> Callable[..., int]:
    def store(position: np.ndarray, out: np.ndarray) -> None:
        matrix = function(position)
        if matrix.shape != out.shape:
            raise ValueError(_WRONG_SHAPE)
        for i in range(len(out)):
            for j in range(len(out)):
                out[i, j] = matrix[i, j]

    counting_references = dispatcher(store, (), _nrt=True)  # to free the returned matrix

    @jitable
    def fill(_: int, __: int, position: np.ndarray, out: np.ndarray) -> int:
        counting_references(position, out)
        return 0

    return fill


@jitable_outlined
def factorise(density: int, fill: int, image: Point, trial: Point, metric: Metric) -> float:
    """Set `metric` at the trial point. Returns log det `root`, which is finite if all is well."""
    root, transpose, dim = metric.root, metric.transpose, len(metric.root)
    call(density, POSITION, 0)
    call(fill, 0, 0)
    # In a free coordinate any finite curvature vanishes towards a bound, and steps grow without
    # end. That of the bounds' log barrier tends to one, which suits the tail there.
    for i in range(dim):
        x = image.position[i]
        below, above = x - metric.limits[0, i], metric.limits[1, i] - x
        root[i, i] += 1 / (below * below) + 1 / (above * above)
    copy(metric.gradient, trial.gradient)
    # Pulling back a gradient gives J^T times it, plus an offset. Twice over, that is J^T G J.
    image.gradient.fill(0.0)
    call(density, PULL_BACK, 0)
    copy(metric.offset, trial.gradient)
    for source, result in (root, transpose), (transpose, root):
        for i in range(dim):
            copy(image.gradient, source[i])
            call(density, PULL_BACK, 0)
            for j in range(dim):
                result[j, i] = trial.gradient[j] - metric.offset[j]
    copy(trial.gradient, metric.gradient)

    log_determinant = 0.0
    for i in range(dim):
        for j in range(i + 1):
            rest = root[i, j] - dot(root[i, :j], root[j, :j])
            transpose[i, j] = 0.0
            root[i, j] = transpose[j, i] = math.sqrt(rest) if i == j else rest / root[j, j]
        log_determinant += math.log(root[i, i])
    return log_determinant


@jitable
def solve(out: np.ndarray, root: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = (vector[i] - dot(root[i, :i], out[:i])) / root[i, i]


@jitable
def solve_transposed(out: np.ndarray, root: np.ndarray, vector: np.ndarray) -> None:
    copy(out, vector)
    for i in range(len(out) - 1, -1, -1):
        out[i] /= root[i, i]
        for j in range(i):
            out[j] -= root[i, j] * out[i]
