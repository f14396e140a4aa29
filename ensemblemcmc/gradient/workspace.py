"""What a kernel works on, and how it asks for densities and random numbers.

A transition is `function(density, random, work, *settings)`. It moves `work.current`, and treats
its first two arguments as opaque: compiled they are handles, and for many chains at once they are
Python functions. A scalar is read and written as `array[0]`. See `vectors` for the shapes.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from ensemblemcmc.compiling.callbacks import call
from ensemblemcmc.compiling.jit import compiled_form, jitable
from ensemblemcmc.gradient.vectors import copy, taint

#: What `density` can be asked for. Compiled, it also fills just `image.position` (`POSITION`), or
#: turns any `image.gradient` into `trial.gradient` (`PULL_BACK`). Neither calls the target.
VALUE, POSITION, PULL_BACK = range(3)
#: The purposes of a chain's random streams.
NORMALS, UNIFORMS, PYTHON = range(3)
UNIFORMS_PER_BLOCK = 4
#: The entries of a report. Kernels write the first four, and the driver the rest.
REPORT_LENGTH = 7
ACCEPTANCE, DIVERGING, ENERGY, TREE_DEPTH, EVALUATIONS, LOGDENSITY, STEP_SIZE = range(REPORT_LENGTH)
# A point this far below the chain's log density still holds posterior mass.
_PLAUSIBLE_DROP = 10.0


class Point(NamedTuple):
    """In the coordinates that kernels see. The value includes every Jacobian."""

    position: Any
    gradient: Any
    value: Any


class Workspace(NamedTuple):
    current: Point
    trial: Point  # where `evaluate` works
    image: Point  # the trial point as the target sees it, which the target may spoil
    momentum: Any  # kept from step to step, for kernels that refresh it only in part
    noise: Any
    uniforms: Any
    step_size: Any
    report: Any
    limits: Any  # the lower and upper bounds on the image's position, as two rows


def new_workspace(dim: int, chains: int | None = None, xp: ModuleType = np) -> Workspace:
    """For one compiled chain, or for `chains` at once."""
    vector, scalar = ((dim,), ()) if chains is None else ((chains, dim), (chains, 1))

    def point() -> Point:
        return Point(xp.zeros(vector), xp.zeros(vector), xp.zeros((1, *scalar)))

    scalars = (xp.zeros((count, *scalar)) for count in (UNIFORMS_PER_BLOCK, 1, REPORT_LENGTH))
    vectors, limits = (xp.zeros(vector), xp.zeros(vector)), np.outer([-np.inf, np.inf], [1] * dim)
    return Workspace._make([point(), point(), point(), *vectors, *scalars, limits])


def invoke(callback: Any, first: int, second: int) -> int:
    return callback(first, second)


overload(invoke, inline="always")(
    lambda callback, first, second: lambda callback, first, second: call(callback, first, second)
)


@jitable
def evaluate(density: Any) -> None:
    """Fill the value and gradient of `work.trial`. Unless the value is finite, reject the point."""
    invoke(density, VALUE, 0)


@jitable
def draw_normals(random: Any, block: int) -> None:
    """Fill `work.noise`. Within a transition, each block number gives independent numbers."""
    invoke(random, NORMALS, block)


@jitable
def draw_uniforms(random: Any, block: int) -> None:
    """Fill `work.uniforms`, with blocks as for `draw_normals`."""
    invoke(random, UNIFORMS, block)


@jitable
def copy_point(out: Point, point: Point) -> None:
    copy(out.position, point.position)
    copy(out.gradient, point.gradient)
    out.value[0] = point.value[0]


def copy_point_where(condition: Any, out: Point, point: Point) -> None:
    for destination, source in zip(out, point, strict=True):
        np.copyto(destination, source, where=condition)


@compiled_form(copy_point_where)
def _copy_point_where(condition, out, point):  # type: ignore[no-untyped-def]
    def implementation(condition, out, point):  # type: ignore[no-untyped-def]
        if condition:
            copy_point(out, point)

    return implementation


@jitable
def has_broken_gradient(trial: Point, current_value: Any) -> Any:
    """Whether the trial point matters to the posterior, yet cannot be moved to or through."""
    rise = trial.value[0] - current_value
    return (rise > -_PLAUSIBLE_DROP) & (rise < np.inf) & (taint(trial.gradient) != 0)
