"""The Gaussian replacement move."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves import gaussian_fit
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.moves.gaussian_fit import GaussianFit
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker
from ensemblemcmc.rng.streams import fill_normal


@dataclass(frozen=True)
class GaussianReplacementMove(KernelMove):
    """Replace a walker by an independent draw from a Gaussian fitted to the complement.

    A `shrinkage` s from 0 to 1 blends the sample covariance C with a sphere of the same trace:
    (1 - s) C + s mean(diag(C)) I. "auto" widens C to (1 + dim / m) C for m companions, and falls
    back on s = 0.5 where that is singular. A group whose fit fails stays where it is.

    A case of equation 12 of Goodman and Weare (2010). It suits nearly elliptical targets, and
    alone it can miss heavy tails: mix it with a local move.
    """

    shrinkage: float | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.shrinkage == "auto":
            return
        if not isinstance(self.shrinkage, str):
            finite_number("shrinkage", self.shrinkage)
        if isinstance(self.shrinkage, str) or not 0 <= self.shrinkage <= 1:
            raise ValueError(f'shrinkage must be "auto" or from 0 to 1, got {self.shrinkage!r}')

    def minimum_walkers(self, dim: int) -> int:
        return 2 * (dim + 1) if self.shrinkage == 0 else super().minimum_walkers(dim)

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        rounds_to_zero = self.shrinkage != "auto" and dtype.type(self.shrinkage) == 0
        KernelMove.require_fit(
            GaussianReplacementMove(0) if rounds_to_zero else self, walkers, dim, dtype
        )

    def kernel(self, layout: Layout) -> Kernel:
        shrinkage = None if self.shrinkage == "auto" else layout.dtype.type(self.shrinkage)
        return Kernel(propose, gaussian_fit.allocate(layout, shrinkage), gaussian_fit.PHASES)


@jitable
def propose(fit: GaussianFit, walker: Walker, complement: Complement) -> float:
    if not fit.succeeded[0]:
        return DEGENERATE
    scratch = fit.scratch[walker.row]
    fill_normal(walker.random, 0, scratch)
    gaussian_fit.colour(fit, scratch, walker.candidate)
    # The candidate is whitened afresh, because rounding has moved it.
    there = gaussian_fit.squared_radius(fit, walker.candidate, scratch)
    return (there - gaussian_fit.squared_radius(fit, walker.position, scratch)) / 2
