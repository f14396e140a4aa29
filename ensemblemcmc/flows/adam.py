"""The Adam optimizer of Kingma and Ba (2015), with a guard against wild gradients."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.flows.lanes import zeros

_MOMENTUM, _MEMORY, _FLOOR = 0.9, 0.99, 1e-8
_LARGEST_SURGE = 3.0  # of a gradient's norm, over the recent ones
_AVERAGED_SHARE, _MOST_AVERAGED_STEPS = 0.1, 100


class Adam:
    """Minimises over `parameters`, a copy of those given.

    `average` follows them over the last tenth of the steps, or the last hundred, which removes
    most of the noise of small batches.

    `shrinkage`, a number or one for each parameter, pulls towards zero. A parameter stays at zero
    unless its mean gradient is more than that share of the gradient's root mean square.
    """

    def __init__(self, parameters: ArrayLike, rate: float = 3e-3, shrinkage: ArrayLike = 0) -> None:
        finite_number("rate", rate, above=0)
        self.rate, self.steps, self._usual_norm = float(rate), 0, math.inf
        self._state = zeros(5, np.size(parameters))
        self.parameters, self.average = self._state[:2]
        self._state[:2] = np.ravel(parameters)
        self._state[-1] = shrinkage
        if not (self._state[-1] >= 0).all():
            raise ValueError(f"shrinkage must not be negative, got {shrinkage!r}")

    def step(self, gradient: np.ndarray, pace: float = 1.0) -> None:
        """Step at `pace` times the rate. A gradient that is not finite is passed over."""
        if gradient.shape != self.parameters.shape:
            raise ValueError(f"the gradient must have shape {self.parameters.shape}")
        norm = math.sqrt(np.einsum("i,i", gradient, gradient))
        if not 0 < norm < math.inf:
            return
        allowed = min(norm, _LARGEST_SURGE * self._usual_norm)
        self._usual_norm = 0.9 * self._usual_norm + 0.1 * allowed if self.steps else norm
        self.steps += 1
        unbias = math.sqrt(1 - _MEMORY**self.steps) / (1 - _MOMENTUM**self.steps)
        window = min(1 + _AVERAGED_SHARE * (self.steps - 1), _MOST_AVERAGED_STEPS)
        _update(self._state, gradient, allowed / norm, self.rate * pace * unbias, 1 / window)


def settling(step: np.ndarray, steps: int) -> np.ndarray:
    """A pace that rises over the first twentieth of a fit and falls over its second half."""
    progress = (step + 0.5) / steps
    return np.minimum(20 * progress, 2 * (1 - progress)).clip(max=1)


@jit
def _update(
    state: np.ndarray, gradient: np.ndarray, damping: float, rate: float, blend: float
) -> None:
    parameters, average, shrinkage = state[0], state[1], state[-1]
    mean, square = state[2], state[3]
    for i in range(len(gradient)):
        slope = damping * gradient[i]
        mean[i] = _MOMENTUM * mean[i] + (1 - _MOMENTUM) * slope
        square[i] = _MEMORY * square[i] + (1 - _MEMORY) * slope * slope
        moved = parameters[i] - rate * mean[i] / (math.sqrt(square[i]) + _FLOOR)
        parameters[i] = math.copysign(max(abs(moved) - rate * shrinkage[i], 0.0), moved)
        average[i] += blend * (parameters[i] - average[i])
