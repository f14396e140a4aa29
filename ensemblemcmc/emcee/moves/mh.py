"""Metropolis-Hastings moves, which treat the walkers as separate chains."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.emcee.moves.metropolis import MetropolisMove

__all__ = ["MHMove"]


class MHMove(MetropolisMove):
    """A move from `proposal_function(coords, random)`, valid in `ndim` dimensions if given.

    That returns a candidate for each walker, and log q(x | candidate) - log q(candidate | x).
    """

    def __init__(self, proposal_function: Callable[..., Any], ndim: int | None = None) -> None:
        self.get_proposal = proposal_function
        self.ndim = ndim

    def _draw(self, coords: np.ndarray, groups: list[np.ndarray], index: int, random: Any) -> Any:
        return self.get_proposal(coords.copy(), random)

    def _require_fit(self, walkers: int, dim: int) -> None:
        if self.ndim not in (None, dim):
            raise ValueError(f"{type(self).__name__} is for {self.ndim} dimensions, not {dim}")
