"""A target at any number of points, on an executor."""

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.reporting import add_note
from ensemblemcmc.targets.base import Batch, Evaluator, Target

_ROWS = 512


class RowEvaluator:
    def __init__(self, target: Target, examples: np.ndarray, executor: Executor) -> None:
        self._target, self._executor = target, executor
        self._examples = Batch(examples, np.zeros(len(examples)), np.arange(len(examples)))
        self._batch = Batch(np.zeros((_ROWS, examples.shape[1])), np.zeros(_ROWS), np.arange(_ROWS))
        self._evaluator: Evaluator | None = None

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        if self._target.prepare(len(positions), self._examples) or not self._evaluator:
            self._evaluator = self._executor.evaluator(self._target, self._batch)
        batch, values, done = self._batch, np.empty(len(positions)), 0

        def work(evaluate: Callback, batches: int) -> int:
            nonlocal done
            for _ in range(batches):
                rows = min(_ROWS, len(positions) - done)
                batch.positions[:rows] = positions[done : done + rows]
                evaluate(0, rows)
                values[done : done + rows] = batch.values[:rows]
                done += rows
            return batches

        try:
            while done < len(positions):
                self._evaluator.run(work, -((done - len(positions)) // _ROWS))
        except Exception as error:
            if (row := self._evaluator.take_failed_row()) is not None:
                add_note(error, f"Raised by the log density at position {positions[done + row]}.")
            raise
        return values
