"""The Gaussian random walk."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.emcee.hooks import hook
from ensemblemcmc.emcee.moves.adapters import propose_with_kernel
from ensemblemcmc.emcee.moves.mh import MHMove
from ensemblemcmc.ensemble.moves.base import KernelMove
from ensemblemcmc.ensemble.moves.random_walk import RandomWalkMove

__all__ = ["GaussianMove"]


class GaussianMove(MHMove):
    """A Gaussian step for each walker. `cov` is a number, a diagonal or a matrix.

    `mode` "vector" changes all coordinates, "random" one at random, and "sequential" one in turn.
    With a `factor`, each step is scaled by a log-uniform draw from 1/factor to factor.
    """

    def __init__(self, cov: ArrayLike, mode: str = "vector", factor: float | None = None) -> None:
        self._walk, self._proposals = RandomWalkMove(cov, mode, factor), 0
        super().__init__(self._step, self._walk.dim)

    @hook
    def _step(self, coords: np.ndarray, random: Any) -> tuple[np.ndarray, np.ndarray]:
        self._require_fit(*coords.shape)
        self._proposals += 1
        return propose_with_kernel(self._walk, [coords], random, step=self._proposals - 1)

    def _is_built_in(self) -> bool:
        return super()._is_built_in() and self.get_proposal == self._step

    def _kernel_move(self) -> KernelMove:
        return self._walk
