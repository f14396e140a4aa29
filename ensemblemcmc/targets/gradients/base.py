"""The interface between gradient samplers and the density that they sample."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback


class Differentiable(ABC):
    """A log density, its arguments, and one way to differentiate it. cloudpickle can copy it."""

    #: "given", "traced", "jax" or "differences".
    method: str
    #: Whether evaluators run without the interpreter, so that threads can share the work.
    is_compiled = False
    #: What the user should know about the gradient, in whole sentences.
    notes: tuple[str, ...] = ()

    @abstractmethod
    def evaluator(self, position: np.ndarray, gradient: np.ndarray, value: np.ndarray) -> Callback:
        """A new callback, for one thread at a time, that fills `value[0]` and `gradient`.

        The arrays are contiguous float64, and `position` is only read. The callback ignores its
        two integers. Where the value is not finite the gradient means nothing.
        """

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and gradient at one point."""
        return next(self.at_each([position]))

    def at_each(self, positions: Sequence[Any] | np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """The same at several, through one evaluator."""
        position, value = np.zeros(len(positions[0])), np.zeros(1)
        evaluate = self.evaluator(position, gradient := np.zeros_like(position), value)
        for point in positions:
            position[:] = point
            evaluate()
            yield float(value[0]), gradient.copy()
