"""The interface of a change of coordinates."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind_python
from ensemblemcmc.executors.base import Executor

FORWARD, BACKWARD = range(2)


class Link(NamedTuple):
    """The buffers on the two sides of a transformation: contiguous float64, of shape (dim,)."""

    latent: np.ndarray
    latent_gradient: np.ndarray
    position: np.ndarray
    position_gradient: np.ndarray
    log_jacobian: np.ndarray  # shape (1,): a running total over all transformations


class Transformation(ABC):
    """An invertible, smooth map from latent coordinates, where a kernel moves, to positions.

    It never changes: make a new one instead. The three array methods take rows of points, of shape
    (k, dim), and are all that a subclass needs. `callback` makes it fast.
    """

    dim: int

    @abstractmethod
    def forward(self, latent: Any) -> tuple[Any, Any]:
        """Positions, and log |d position / d latent| for each."""

    @abstractmethod
    def inverse(self, positions: Any) -> Any:
        """The latent points of positions."""

    @abstractmethod
    def pull_back(self, latent: Any, gradients: Any) -> Any:
        """From gradients of log p by position, those of log p + log Jacobian by `latent`."""

    def callback(self, link: Link) -> Callback:
        """A new callback, for one thread at a time, whose first integer is a direction.

        `FORWARD` fills `position` and adds to `log_jacobian[0]`. `BACKWARD` fills
        `latent_gradient`; it follows a `FORWARD` at the same point, whose results it may reuse.
        """
        latent, gradient = link.latent[None], link.position_gradient[None]

        def apply(direction: int, _: int) -> int:
            with np.errstate(all="ignore"):  # diverging trajectories overflow
                if direction == FORWARD:
                    link.position[None], log_jacobian = self.forward(latent)
                    link.log_jacobian[:] += log_jacobian
                else:
                    link.latent_gradient[None] = self.pull_back(latent, gradient)
            return 0

        return bind_python(apply)

    def on(self, executor: Executor) -> "Transformation":
        """The same map for arrays of the executor's module. By default they visit the host."""
        return self if executor.array_module is np else _ThroughHost(self, executor)


class _ThroughHost(Transformation):
    def __init__(self, host: Transformation, executor: Executor) -> None:
        self.dim, self._host = host.dim, host
        self._fetch, self._send = executor.to_host, executor.array_module.asarray

    def forward(self, latent: Any) -> tuple[Any, Any]:
        positions, log_jacobians = self._host.forward(self._fetch(latent))
        return self._send(positions), self._send(log_jacobians)

    def inverse(self, positions: Any) -> Any:
        return self._send(self._host.inverse(self._fetch(positions)))

    def pull_back(self, latent: Any, gradients: Any) -> Any:
        return self._send(self._host.pull_back(self._fetch(latent), self._fetch(gradients)))


def require_transformation(name: str, transformation: object, dim: int) -> None:
    if not isinstance(transformation, Transformation):
        raise TypeError(
            f"{name} must be a Transformation, such as gradient.Dense.from_covariance(matrix), "
            f"not {type(transformation).__name__}"
        )
    if transformation.dim != dim:
        raise ValueError(f"{name} has {transformation.dim} parameters, but the chains have {dim}")
