"""A target at any number of positions, on an executor."""

from collections.abc import Callable

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.reporting import add_note, shown
from ensemblemcmc.targets.base import Batch, Evaluator, Target


class RowEvaluator:
    """Shares out `rows` at a time. A target that compiles is checked at the `examples`."""

    def __init__(
        self, target: Target, executor: Executor, examples: np.ndarray, rows: int = 512
    ) -> None:
        self._target, self._executor = target, executor
        self._examples = Batch.of(examples)
        self._batch = Batch.of(np.zeros((rows, examples.shape[1])))
        self._evaluator: Evaluator | None = None

    def __call__(
        self, positions: np.ndarray, count: Callable[[int], None] = lambda calls: None
    ) -> np.ndarray:
        """After each batch, `count` hears how many calls it took. It may raise."""
        if self._target.prepare(len(positions), self._examples) or not self._evaluator:
            self._evaluator = self._executor.evaluator(self._target, self._batch)
        batch, values, done = self._batch, np.empty(len(positions)), 0

        def work(evaluate: Callback, batches: int) -> int:
            nonlocal done
            for _ in range(batches):
                rows = min(len(batch.values), len(positions) - done)
                batch.positions[:rows] = positions[done : done + rows]
                checks = self._executor.checking_calls(self._target)
                evaluate(0, rows)
                values[done : done + rows] = batch.values[:rows]
                done += rows
                count(rows + self._executor.checking_calls(self._target) - checks)
            return batches

        try:
            while done < len(positions):
                self._evaluator.run(work, -((done - len(positions)) // len(batch.values)))
        except Exception as error:
            if (row := self._evaluator.take_failed_row()) is not None:
                position = shown(positions[done + row])
                add_note(error, f"Raised by the log density at position {position}.")
            raise
        return values
