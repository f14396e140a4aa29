"""The interface of a way to learn a preconditioner."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ensemblemcmc.gradient.transformations.linear import Linear


class Window(NamedTuple):
    """A stretch of the warm-up in which only the step size changes."""

    steps: int
    learns: bool  # whether a new preconditioner is estimated from it
    explores: bool = False  # whether the coordinates may still be far off


class Adaptation:
    """Divides the warm-up into windows, and estimates a preconditioner from each.

    All chains share it. Each is centred on its own mean, so separate modes do not inflate it.
    """

    needs_gradient: ClassVar[bool] = False

    def windows(self, steps: int) -> list[Window]:
        """They add up to `steps`, and the last does not learn."""
        raise NotImplementedError

    def first_guess(self, gradients: np.ndarray, previous: Linear) -> Linear:
        """A preconditioner from the latent gradients at the starts, if nothing better is known."""
        return previous

    def estimate(self, latent: np.ndarray, gradients: np.ndarray, previous: Linear) -> Linear:
        """From draws of shape (draws, chains, dim), in the latent coordinates of `previous`."""
        raise NotImplementedError


@dataclass(frozen=True)
class StepSizeOnly(Adaptation):
    """Keep the coordinates as they are."""

    def windows(self, steps: int) -> list[Window]:
        rough = steps // 5
        return [Window(rough, learns=False), Window(steps - rough, learns=False)]


def doubling(first: int, total: int) -> list[int]:
    """Lengths that double from `first` and add up to `total`. The last takes what is left."""
    lengths = []
    while total >= 3 * first:
        lengths.append(first)
        total, first = total - first, 2 * first
    return [*lengths, total]
