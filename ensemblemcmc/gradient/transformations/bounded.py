"""Bounds as a transformation from free coordinates."""

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.compiling.jit import jit, jitable
from ensemblemcmc.gradient.transformations.base import FORWARD, Link, Transformation
from ensemblemcmc.gradient.vectors import copy
from ensemblemcmc.targets.bounds import Bounds, constrain, contains, from_free, pull_back, to_free


class Bounded(Transformation):
    """Maps onto the open box. A point that rounds onto a bound gets a log Jacobian of -inf."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self.dim = bounds, len(bounds.lower)

    def forward(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions, log_jacobians = from_free(self.bounds, latent)
        inside = (self.bounds.lower < positions) & (positions < self.bounds.upper)
        return positions, np.where(inside.all(axis=-1), log_jacobians, -np.inf)

    def inverse(self, positions: np.ndarray) -> np.ndarray:
        return to_free(self.bounds, positions)[0]

    def pull_back(self, latent: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        result = np.array(gradients, float, order="C")
        _pull_back_rows(self.bounds, np.ascontiguousarray(latent, float), result)
        return result

    def callback(self, link: Link) -> Callback:
        return bind(_apply, link, self.bounds)


@jitable
def _apply(direction: int, _: int, link: Link, bounds: Bounds) -> int:
    if direction == FORWARD:
        log_jacobian = constrain(bounds, link.latent, link.position)
        link.log_jacobian[0] += log_jacobian if contains(bounds, link.position) else -np.inf
    else:
        copy(link.latent_gradient, link.position_gradient)
        pull_back(bounds, link.latent, link.latent_gradient)
    return 0


@jit
def _pull_back_rows(bounds: Bounds, free: np.ndarray, gradients: np.ndarray) -> None:
    for row in range(len(free)):
        pull_back(bounds, free[row], gradients[row])
