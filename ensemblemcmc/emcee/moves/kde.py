"""The kernel density move."""

from typing import Any

import numpy as np

from ensemblemcmc.emcee.hooks import hook
from ensemblemcmc.emcee.moves.adapters import propose_with_kernel
from ensemblemcmc.emcee.moves.red_blue import RedBlueMove
from ensemblemcmc.ensemble.moves import kde
from ensemblemcmc.ensemble.moves.base import KernelMove

__all__ = ["KDEMove"]


class KDEMove(RedBlueMove):
    """An independent draw from a kernel density estimate of the other walkers. It needs many.

    `bw_method` is that of `scipy.stats.gaussian_kde`.
    """

    def __init__(self, bw_method: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bw_method = bw_method

    @hook
    def get_proposal(self, s: np.ndarray, c: list[np.ndarray], random: Any) -> Any:
        if not callable(self.bw_method):
            return super().get_proposal(s, c, random)
        from scipy.stats import gaussian_kde

        bandwidth = gaussian_kde(np.concatenate(c).T, self.bw_method).factor
        return propose_with_kernel(kde.KDEMove(float(bandwidth)), [s, *c], random)

    def _kernel_move(self) -> KernelMove | None:
        if callable(self.bw_method):
            return None
        return kde.KDEMove("scott" if self.bw_method is None else self.bw_method)

    def _least_companions(self, dim: int) -> int:
        return dim + 1
