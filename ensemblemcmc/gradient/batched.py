"""A log density that gives its gradients for many positions in one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.executors.base import Executor
from ensemblemcmc.targets.batched import BatchedLogDensity


@dataclass(frozen=True)
class BatchedValueAndGradient:
    """`function(positions, *args)` returns the log densities and their gradients.

    For positions of shape (k, dim) they have shapes (k,) and (k, dim). The arrays are those of the
    executor: NumPy's, or CuPy's on a GPU, which also gets copies of the NumPy arrays in `args`.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError("BatchedValueAndGradient takes a function of (positions, *args)")


@dataclass(frozen=True)
class BatchCall:
    """Either kind of batched density with its arguments, as the lockstep driver calls it."""

    density: BatchedValueAndGradient | BatchedLogDensity
    args: tuple[Any, ...]
    executor: Executor

    @classmethod
    def of(cls, density: Any, args: Any, executor: Executor) -> "BatchCall":
        """With the NumPy arrays among `args` where the executor works."""
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple, not {type(args).__name__}: write args=(value,)")
        send = executor.array_module.asarray
        moved = (send(each) if type(each) is np.ndarray else each for each in args)
        return cls(density, tuple(moved), executor)

    def __call__(self, positions: Any) -> tuple[Any, Any]:
        xp, shape = self.executor.array_module, positions.shape
        if isinstance(self.density, BatchedLogDensity):
            values = xp.full(len(positions), np.nan)
            self.density.batch(values, positions, *self.args)
            return values, None
        result = self.density.function(positions, *self.args)
        parts = result if isinstance(result, tuple | list) else (result,)
        if (shapes := [getattr(part, "shape", ()) for part in parts]) != [shape[:1], shape]:
            raise ValueError(
                f"for positions of shape {shape}, a batched density must return values of shape "
                f"{shape[:1]} and gradients of shape {shape}, but returned shapes {shapes}"
            )
        return xp.asarray(parts[0], dtype=np.float64), xp.asarray(parts[1], dtype=np.float64)

    def on_host(self, positions: np.ndarray) -> tuple[Any, Any]:
        values, gradients = self(self.executor.array_module.array(positions))
        return self.executor.to_host(values), self.executor.to_host(gradients)

    def one_row(self, gradient: np.ndarray, position: np.ndarray) -> float:
        """As a `ValueAndGradient` wants it."""
        (value,), (gradient[:],) = self.on_host(position[None])
        return value

    def require_independent_rows(self, positions: np.ndarray, rows: int) -> None:
        """Catch a sum or a broadcast that runs over the wrong axis."""
        together = np.column_stack(self.on_host(positions))[:rows]
        alone = np.vstack([np.column_stack(self.on_host(row[None])) for row in positions[:rows]])
        if (np.abs(together - alone) > 1e-3 * np.abs(alone).max(axis=0) + 1e-8).any():
            raise ValueError(
                "the batched density gives a position another value or gradient in a batch than "
                "alone. Check the axes of its sums: each row of positions is one point"
            )
