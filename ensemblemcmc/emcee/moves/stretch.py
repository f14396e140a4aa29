"""The stretch move."""

import functools
from typing import Any

from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.ensemble.moves import stretch
from ensemblemcmc.ensemble.moves.base import KernelMove, require_above

__all__ = ["StretchMove"]


class StretchMove(RedBlueMove):
    """The move of Goodman and Weare (2010), which stretches by a factor from 1/`a` to `a`."""

    def __init__(self, a: float = 2.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.a = a

    def _kernel_move(self) -> KernelMove:
        return _engine_move(float(self.a))

    def _least_companions(self, dim: int) -> int:
        return 1


@functools.lru_cache(maxsize=16)
def _engine_move(a: float) -> KernelMove:
    scale = 1 / a if 0 < a < 1 else a
    require_above("a", scale, 1)
    return stretch.StretchMove(scale)
