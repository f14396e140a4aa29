"""A target that evaluates many positions in one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import bind_python
from ensemblemcmc.targets.base import Batch, Evaluator, new_row
from ensemblemcmc.targets.python import PythonTarget


@dataclass(frozen=True)
class BatchedLogDensity:
    """One log density in two forms.

    `scalar(position, *args)` gives the initial densities. `batch(values, positions, *args)` is
    called once for each group of walkers, and must fill all of `values`, of shape (k,), for
    `positions`, of shape (k, dim). Both arrays are reused: keep neither.
    """

    scalar: Callable[..., Any]
    batch: Callable[..., Any]

    def __post_init__(self) -> None:
        if not (callable(self.scalar) and callable(self.batch)):
            raise TypeError("BatchedLogDensity takes two functions: scalar and batch")

    def __call__(self, position: np.ndarray, *args: Any) -> Any:
        return self.scalar(position, *args)


class BatchedTarget(PythonTarget):
    function: BatchedLogDensity
    divisible = False
    nan_hint = " The batch function must write every entry in place: `values[:] = ...`."

    @property
    def compilation(self) -> str:
        return "not compiled: a batch function is called as it is"

    def evaluator(self, batch: Batch) -> Evaluator:
        return _BatchEvaluator(self.function.batch, self.args, batch)


class _BatchEvaluator(Evaluator):
    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], batch: Batch) -> None:
        failures: list[slice] = []

        def evaluate(start: int, stop: int) -> int:
            values = batch.values[start:stop]
            values.fill(np.nan)  # so that an unwritten entry is noticed
            try:
                function(values, batch.positions[start:stop], *args)
            except Exception:
                failures[:] = [slice(start, stop)]
                raise
            return 0

        super().__init__(bind_python(evaluate), new_row())
        self._failures = failures

    def take_failed_rows(self) -> slice | None:
        return self._failures.pop() if self._failures else None
