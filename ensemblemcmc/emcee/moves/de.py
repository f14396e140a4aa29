"""The differential-evolution move."""

import math
from typing import Any

import numpy as np

from ensemblemcmc.emcee.hooks import hook
from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.ensemble.moves import de
from ensemblemcmc.ensemble.moves.base import KernelMove

__all__ = ["DEMove"]


class DEMove(RedBlueMove):
    """Step by `gamma0 * (1 + sigma * normal)` times the difference of two other walkers.

    `gamma0` defaults to 2.38 / sqrt(2 ndim). Ter Braak (2006); Nelson, Ford and Payne (2014).
    """

    def __init__(self, sigma: float = 1e-5, gamma0: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sigma, self.gamma0 = sigma, gamma0

    @hook
    def setup(self, coords: np.ndarray) -> None:
        """Set `g0`, the mean step in force, which a subclass may read or replace."""
        self.g0 = 2.38 / math.sqrt(2 * coords.shape[1]) if self.gamma0 is None else self.gamma0

    def _kernel_move(self) -> KernelMove:
        gamma0 = self.gamma0 if self._is_built_in() else getattr(self, "g0", self.gamma0)
        return de.DEMove(gamma0, self.sigma)

    def _least_companions(self, dim: int) -> int:
        return 2
