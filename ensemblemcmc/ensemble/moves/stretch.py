"""The stretch move."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout, require_above
from ensemblemcmc.ensemble.moves.geometry import displace
from ensemblemcmc.ensemble.update import Complement, Walker, member
from ensemblemcmc.rng.streams import integer, uniform


@dataclass(frozen=True)
class StretchMove(KernelMove):
    """Stretch a walker's distance from a companion by a factor between 1/`scale` and `scale`.

    Goodman and Weare (2010), "Ensemble samplers with affine invariance".
    """

    scale: float = 2.0

    def __post_init__(self) -> None:
        finite_number("scale", self.scale, above=1)

    def minimum_walkers(self, dim: int) -> int:
        return 2 * dim

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        require_above("scale", self.scale, 1, dtype)
        super().require_fit(walkers, dim, dtype)

    def kernel(self, layout: Layout) -> Kernel:
        return Kernel(propose, layout.dtype.type(self.scale))


@jitable
def propose(scale: Any, walker: Walker, complement: Complement) -> float:
    real = walker.position.dtype.type
    pick = integer(walker.random, 0, complement.size)
    companion = complement.positions[member(complement, pick)]
    # The stretch has density 1/sqrt(z). Dividing before squaring avoids overflow.
    root = (scale - real(1)) * real(uniform(walker.random, 1)) + real(1)
    stretch = root * (root / scale)
    displace(walker.candidate, companion, stretch, walker.position, companion)
    return (len(companion) - 1) * math.log(stretch)
