"""The snooker move."""

from typing import Any

from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.ensemble.moves import snooker
from ensemblemcmc.ensemble.moves.base import KernelMove, require_above

__all__ = ["DESnookerMove"]


class DESnookerMove(RedBlueMove):
    """The move of ter Braak and Vrugt (2008), with steps scaled by `gammas`, on four groups."""

    def __init__(self, gammas: float = 1.7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gammas, self.nsplits = gammas, snooker.DESnookerMove.groups

    def _kernel_move(self) -> KernelMove:
        require_above("gammas", self.gammas, 0)
        return snooker.DESnookerMove(float(self.gammas))

    def _require_companions(self, sizes: list[int], dim: int) -> None:
        if len(sizes) < 3 or 0 in sizes:
            raise ValueError("DESnookerMove needs three other groups of walkers: keep nsplits at 4")
