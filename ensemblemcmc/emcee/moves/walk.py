"""The walk move."""

from typing import Any

from ensemblemcmc.checks import whole_number
from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.ensemble.moves import walk
from ensemblemcmc.ensemble.moves.base import KernelMove

__all__ = ["WalkMove"]


class WalkMove(RedBlueMove):
    """A Gaussian step with the covariance of `s` other walkers, by default all of them.

    Goodman and Weare (2010).
    """

    def __init__(self, s: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.s = s

    def _kernel_move(self) -> KernelMove:
        return walk.WalkMove(self.s)

    def _least_companions(self, dim: int) -> int:
        return 2 if self.s is None else whole_number("s", self.s, minimum=2)
