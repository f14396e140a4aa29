"""Evaluating the target for the search and the audit, on the executor."""

import warnings
from collections.abc import Callable

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback
from ensemblemcmc.ensemble.errors import invalid_density, note_position
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.fitting.ledger import SCAN
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.targets.base import ENDLESS, Batch
from ensemblemcmc.targets.bounds import from_free
from ensemblemcmc.targets.python import PythonTarget

# What a density raises far outside its domain: overflow, log(-1), a singular matrix.
_DOMAIN_ERRORS = ArithmeticError, ValueError


class Scanner:
    """Takes up to `rows` positions at a time. `on_pause` gets the calls so far."""

    def __init__(self, rig: Rig, rows: int, on_pause: Callable[[int], None]) -> None:
        target, executor, dim = rig.target, rig.executor, len(rig.bounds.lower)
        self._bounds, self._nan_hint, self._on_pause = rig.bounds, target.nan_hint, on_pause
        if executor.array_module is not np:  # a device gains nothing on such small batches
            target, executor = PythonTarget(target), SerialExecutor()
        self._batch = Batch(np.zeros((rows, dim)), np.zeros(rows), np.arange(rows))
        self._evaluator = executor.evaluator(target, self._batch)
        self._steps_left = ENDLESS  # to an executor, the whole search is one run
        self._ledger = rig.ledger
        self.evaluations, self.has_failed = 0, False

    def at_start(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of the user's own positions, where any failure is an error."""
        return self._logged(positions, self._strictly)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of positions that the search chose: -inf wherever the target fails."""
        return self._logged(positions, self._leniently)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Like `at`, for the density of free coordinates."""
        positions, log_jacobians = from_free(self._bounds, points)
        inside = ((self._bounds.lower < positions) & (positions < self._bounds.upper)).all(axis=1)
        heights = np.full(len(points), -np.inf)
        heights[inside] = self.at(positions[inside]) + log_jacobians[inside]
        return heights

    def _logged(
        self, positions: np.ndarray, evaluate: Callable[[np.ndarray, int], np.ndarray]
    ) -> np.ndarray:
        values, rows = np.empty(len(positions)), len(self._batch.values)
        for first in range(0, len(positions), rows):
            chunk = positions[first : first + rows]
            if (block := self._ledger.replay(chunk)) is None:
                self._on_pause(self.evaluations)
                block = np.empty(len(chunk), SCAN)
                block["sum"], block["value"] = chunk.sum(axis=1), evaluate(chunk, first)
                block["calls"], block["has_failed"] = self.evaluations, self.has_failed
                self._ledger.enter(block)
            _, _, self.evaluations, self.has_failed = block[-1].item()
            values[first : first + rows] = block["value"]
        return values

    def _strictly(self, positions: np.ndarray, first: int) -> np.ndarray:
        try:
            values = self._evaluate(positions)
        except Exception as error:
            if (row := self._evaluator.take_failed_row()) is not None:
                note_position(error, first + row, positions[row], None)
            raise
        if not values[row := int(np.argmin(values < np.inf))] < np.inf:
            raise invalid_density(values[row], first + row, positions[row], None, self._nan_hint)
        return values

    def _leniently(self, positions: np.ndarray, first: int = 0) -> np.ndarray:
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                values = self._evaluate(positions)
        except _DOMAIN_ERRORS:
            if (row := self._evaluator.take_failed_row()) is not None:
                self.evaluations -= len(positions) - row - 1
            if len(positions) > 1:
                return np.concatenate([self._leniently(row[None]) for row in positions])
            self.has_failed = True
            return np.full(1, -np.inf)
        return np.where(values < np.inf, values, -np.inf)

    def _evaluate(self, positions: np.ndarray) -> np.ndarray:
        rows = len(positions)

        def step(evaluate: Callback, steps: int) -> int:
            evaluate(0, rows)
            return 1

        self._batch.positions[:rows] = positions
        self.evaluations += rows
        self._steps_left -= self._evaluator.run(step, self._steps_left)
        return self._batch.values[:rows].copy()
