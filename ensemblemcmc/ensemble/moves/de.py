"""The differential-evolution move."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout, require_above
from ensemblemcmc.ensemble.moves.geometry import displace
from ensemblemcmc.ensemble.update import Complement, Walker, member
from ensemblemcmc.rng.streams import integer_pair, normal


@dataclass(frozen=True)
class DEMove(KernelMove):
    """Step by `gamma0 * (1 + sigma * normal)` times the difference of two companions.

    `gamma0` defaults to 2.38 / sqrt(2 dim). Ter Braak (2006), "A Markov chain Monte Carlo version
    of the genetic algorithm Differential Evolution", with the jitter of Nelson, Ford and Payne
    (2014).
    """

    gamma0: float | None = None
    sigma: float = 1e-5

    def __post_init__(self) -> None:
        if self.gamma0 is not None:
            finite_number("gamma0", self.gamma0, above=0)
        finite_number("sigma", self.sigma, at_least=0)

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        if self.gamma0 is not None:
            require_above("gamma0", self.gamma0, 0, dtype)
        require_above("sigma", self.sigma, -math.inf, dtype)
        super().require_fit(walkers, dim, dtype)

    def kernel(self, layout: Layout) -> Kernel:
        real = layout.dtype.type
        gamma0 = self.gamma0 or 2.38 / math.sqrt(2 * layout.dim)
        return Kernel(propose, (real(gamma0), real(self.sigma)))


@jitable
def propose(parameters: tuple[Any, Any], walker: Walker, complement: Complement) -> float:
    gamma0, sigma = parameters
    real = walker.position.dtype.type
    first, second = integer_pair(walker.random, 0, complement.size, complement.size - 1)
    p = complement.positions[member(complement, first)]
    q = complement.positions[member(complement, second + (second >= first))]
    gamma = gamma0 * (real(1) + sigma * real(normal(walker.random, 1)))
    displace(walker.candidate, walker.position, gamma, p, q)
    return 0.0
