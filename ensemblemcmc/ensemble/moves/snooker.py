"""The snooker move."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout, require_above
from ensemblemcmc.ensemble.moves.geometry import distance
from ensemblemcmc.ensemble.update import Complement, Walker, is_finite, member, other_group
from ensemblemcmc.rng.streams import Random, integer_pair


@dataclass(frozen=True)
class DESnookerMove(KernelMove):
    """Step along the line to one companion, by `scale` times the projected gap between two others.

    Ter Braak and Vrugt (2008), "Differential Evolution Markov Chain with snooker updater and fewer
    chains". Projection depends on units, so this move is not affine-equivariant.
    """

    scale: float = 1.7
    groups: ClassVar[int] = 4

    def __post_init__(self) -> None:
        finite_number("scale", self.scale, above=0)

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        require_above("scale", self.scale, 0, dtype)
        super().require_fit(walkers, dim, dtype)

    def kernel(self, layout: Layout) -> Kernel:
        return Kernel(propose, layout.dtype.type(self.scale))


@jitable
def propose(scale: Any, walker: Walker, complement: Complement) -> float:
    """A distance of NaN carries through to the factor, which makes the proposal degenerate."""
    x, y = walker.position, walker.candidate
    reference, p, q = _companions(walker.random, complement)
    radius, projection = distance(x, reference), x.dtype.type(0)
    for i in range(len(x)):
        y[i] = (x[i] - reference[i]) / radius  # the unit direction, for now
        gap = p[i] - q[i]
        projection += y[i] * gap if is_finite(gap) else y[i] * p[i] - y[i] * q[i]
    for i in range(len(x)):
        y[i] = x[i] + scale * (projection * y[i])
    return (len(x) - 1) * (math.log(distance(y, reference)) - math.log(radius))


@jitable
def _companions(random: Random, complement: Complement) -> tuple[Any, Any, Any]:
    """One walker from each of the three other groups, in a uniformly random order."""
    (start_a, size_a), (start_b, size_b) = other_group(complement, 0), other_group(complement, 1)
    start_c, size_c = other_group(complement, 2)
    a, b = integer_pair(random, 0, size_a, size_b)
    c, ordering = integer_pair(random, 1, size_c, 6)
    picks = start_a + a, start_b + b, start_c + c
    first, stride = ordering // 2, 1 + ordering % 2
    return (
        complement.positions[member(complement, picks[first])],
        complement.positions[member(complement, picks[(first + stride) % 3])],
        complement.positions[member(complement, picks[(first + 2 * stride) % 3])],
    )
