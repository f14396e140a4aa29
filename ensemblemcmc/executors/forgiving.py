"""Surviving a log density that breaks down far from the posterior.

Searches and heavy-tailed proposals go where users never meant their function to be called, and
where an exponential overflows or a matrix is singular. Such points count as outside the support.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind_python
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.targets.base import ENDLESS, NO_ROW, Batch, Evaluator, Target
from ensemblemcmc.targets.outside import DOMAIN_ERRORS, Failure, Outside

_PENDING = -1.2345e308  # marks a row that has no value yet; a NaN may be the target's own


@dataclass(frozen=True)
class ForgivingExecutor(Executor):
    """Evaluates on `executor`. A failure becomes -inf if `forgives` its position."""

    executor: Executor
    outside: Outside
    forgives: Callable[[np.ndarray], bool]

    def evaluator(self, target: Target, batch: Batch) -> Evaluator:
        strict = self.executor.evaluator(target, batch)
        return _GuardedEvaluator(strict, _Guard(strict, batch, self.outside, self.forgives))

    def checking_calls(self, target: Target) -> int:
        return self.executor.checking_calls(target)


class _GuardedEvaluator(Evaluator):
    def __init__(self, strict: Evaluator, guard: "_Guard") -> None:
        super().__init__(bind_python(guard), strict.row)
        self._strict = strict

    def take_failed_rows(self) -> slice | None:
        return self._strict.take_failed_rows()


class _Guard:
    """A callback for rows of `batch`. It leaves in place a NaN that it does not forgive."""

    def __init__(
        self,
        strict: Evaluator,
        batch: Batch,
        outside: Outside,
        forgives: Callable[[np.ndarray], bool],
    ) -> None:
        self._strict, self._batch, self._outside, self._forgives = strict, batch, outside, forgives
        self._steps_left = ENDLESS  # to an executor, all batches are one run

    def __call__(self, start: int, stop: int) -> int:
        positions = self._batch.positions.copy()  # a target may spoil them
        values = self._batch.values[start:stop]
        values.fill(_PENDING)
        self._fill(start, stop, positions)
        if not values[values.argmax()] < np.inf:  # quicker than max, and also finds a NaN
            for row in np.flatnonzero(~(values < np.inf)):
                if self._pardon(positions[start + row], values[row]):
                    values[row] = -np.inf
        if values[values.argmin()] == -np.inf:
            self._outside.witness(positions[start:stop][values == -np.inf])
        return 0

    def _pardon(self, position: np.ndarray, outcome: Exception | float) -> bool:
        if is_forgiven := self._forgives(position):
            self._outside.forgive(Failure.of(position, outcome))
        return is_forgiven

    def _fill(self, start: int, stop: int, positions: np.ndarray) -> None:
        def step(evaluate: Callback, _: int) -> int:
            evaluate(start, stop)
            return 1

        try:
            self._steps_left -= self._strict.run(step, self._steps_left)
            return
        except DOMAIN_ERRORS as error:
            row = start if stop == start + 1 else int(self._strict.row[0])
            if row != NO_ROW and not self._pardon(positions[row], error):
                raise
        self._strict.take_failed_rows()
        self._batch.positions[:] = positions
        if row == NO_ROW:  # a batch function does not say which row failed
            self._fill(start, middle := (start + stop) // 2, positions)
            self._fill(middle, stop, positions)
            return
        self._batch.values[row] = -np.inf
        middle = (row + 1 + stop) // 2  # a pool loses all the rows of a call at each failure
        for first, end in (start, row), (row + 1, middle), (middle, stop):
            if _PENDING in self._batch.values[first:end]:
                self._fill(first, end, positions)
