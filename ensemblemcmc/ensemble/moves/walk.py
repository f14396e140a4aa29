"""The walk move."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves import gaussian_fit
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.moves.gaussian_fit import GaussianFit
from ensemblemcmc.ensemble.moves.geometry import dot
from ensemblemcmc.ensemble.update import Complement, Walker, member
from ensemblemcmc.rng.streams import Random, fill_normal, integer, normal


@dataclass(frozen=True)
class WalkMove(KernelMove):
    """Take a Gaussian step with the covariance of `companions` random others, by default all.

    Goodman and Weare (2010), "Ensemble samplers with affine invariance".
    """

    companions: int | None = None

    def __post_init__(self) -> None:
        if self.companions is not None:
            whole_number("companions", self.companions, minimum=2)

    def minimum_walkers(self, dim: int) -> int:
        return max(super().minimum_walkers(dim), 2 * (self.companions or 0))

    def kernel(self, layout: Layout) -> Kernel:
        walkers, dim, dtype, xp = layout
        if self.companions is None and walkers > 2 * (dim + 1):
            fit = gaussian_fit.allocate(layout, shrinkage=0)
            return Kernel(propose_from_fit, fit, gaussian_fit.PHASES)
        picks = xp.zeros((walkers, int(self.companions or 0)), np.int64)
        return Kernel(propose, Scratch(picks, xp.zeros((walkers, dim), dtype)))


class Scratch(NamedTuple):
    picks: np.ndarray  # (walkers, companions), with no columns if all take part
    sums: np.ndarray  # (walkers, dim)


@jitable
def propose(scratch: Scratch, walker: Walker, complement: Complement) -> float:
    _choose(walker.random, complement.size, scratch.picks[walker.row])
    _step_by_sum(scratch.picks[walker.row], scratch.sums[walker.row], walker, complement)
    return 0.0


@jitable
def propose_from_fit(fit: GaussianFit, walker: Walker, complement: Complement) -> float:
    """The same step from one covariance for the whole group, at a cost that no walker adds to."""
    scratch = fit.scratch[walker.row]
    if not fit.succeeded[0]:  # the companions are flat in some direction
        _step_by_sum(complement.order[:0], scratch, walker, complement)
        return 0.0
    fill_normal(walker.random, 0, scratch)
    for i in range(len(scratch)):
        half_step = fit.half_unit[i] * dot(fit.cholesky[i], scratch, i + 1)
        walker.candidate[i] = walker.position[i] + 2 * half_step
    return 0.0


@jitable
def _step_by_sum(
    picks: np.ndarray, offsets: np.ndarray, walker: Walker, complement: Complement
) -> None:
    """The step is the sum of z (c - mean c) / sqrt(count - 1), with a normal z for each c."""
    x, step = walker.position, walker.candidate
    count, total = len(picks) if len(picks) else complement.size, 0.0
    for i in range(len(x)):
        step[i] = offsets[i] = 0
    for k in range(count):
        companion = complement.positions[member(complement, picks[k] if len(picks) else k)]
        weight = normal(walker.random, len(picks) + k)
        total += weight
        for i in range(len(x)):
            step[i] += weight * (companion[i] - x[i])
            offsets[i] += companion[i] - x[i]
    for i in range(len(x)):
        step[i] = x[i] + (step[i] - offsets[i] * (total / count)) / math.sqrt(count - 1)


@jitable
def _choose(random: Random, size: int, picks: np.ndarray) -> None:
    """Fill `picks` with a uniform subset of range(size), by Floyd's algorithm."""
    for k in range(len(picks)):
        last = size - len(picks) + k
        picks[k] = integer(random, k, last + 1)
        for earlier in range(k):
            if picks[earlier] == picks[k]:
                picks[k] = last
