"""Evaluating the target for the search and the audit, on the executor."""

import warnings
from collections.abc import Callable

import numpy as np

from ensemblemcmc.ensemble.errors import invalid_density, note_position
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.fitting.forgiving import Guard
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.targets.base import Batch
from ensemblemcmc.targets.bounds import from_free
from ensemblemcmc.targets.python import PythonTarget


class Scanner:
    """Takes up to `rows` positions at a time. `on_pause` gets the evaluations so far."""

    def __init__(self, rig: Rig, rows: int, on_pause: Callable[[int], None]) -> None:
        target, executor, dim = rig.target, rig.executor, len(rig.bounds.lower)
        if rig.is_on_device:  # which gains nothing on such small batches
            target, executor = PythonTarget(target), SerialExecutor()
        self._rig, self._on_pause = rig, on_pause
        self._batch = batch = Batch(np.zeros((rows, dim)), np.zeros(rows), np.arange(rows))
        self._evaluator = evaluator = executor.evaluator(target, batch)
        self._strict = Guard(evaluator, batch, rig.outside, lambda _: False)
        self._lenient = Guard(evaluator, batch, rig.outside, lambda _: True)
        self.evaluations = 0

    def at_start(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of the user's own positions, where any failure is an error."""
        return self._values(positions, self._strict)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of positions that `fit` chose: -inf wherever the target fails."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return self._values(positions, self._lenient)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Like `at`, for the density of free coordinates."""
        bounds = self._rig.bounds
        positions, log_jacobians = from_free(bounds, points)
        inside = ((bounds.lower < positions) & (positions < bounds.upper)).all(axis=1)
        heights = np.full(len(points), -np.inf)
        heights[inside] = self.at(positions[inside]) + log_jacobians[inside]
        return heights

    def _values(self, positions: np.ndarray, guard: Guard) -> np.ndarray:
        values, rows, ledger = np.empty(len(positions)), len(self._batch.values), self._rig.ledger
        for first in range(0, len(positions), rows):
            chunk = positions[first : first + rows]
            if (found := ledger.replay(chunk)) is None:
                self._on_pause(self.evaluations)
                ledger.enter(chunk, found := self._evaluate(chunk, first, guard))
            values[first : first + rows] = found
            self.evaluations += len(chunk)
        return values

    def _evaluate(self, positions: np.ndarray, first: int, guard: Guard) -> np.ndarray:
        self._batch.positions[: len(positions)] = positions
        try:
            guard(0, len(positions))
        except Exception as error:
            if (row := self._evaluator.take_failed_row()) is not None:
                note_position(error, first + row, positions[row], None)
            raise
        values = self._batch.values[: len(positions)]
        if not values[row := int(values.argmax())] < np.inf:
            hint = self._rig.target.nan_hint
            raise invalid_density(values[row], first + row, positions[row], None, hint)
        return values
