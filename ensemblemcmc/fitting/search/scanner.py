"""Evaluating the target for the search and the audit, on the executor."""

import warnings
from collections.abc import Callable

import numpy as np

from ensemblemcmc.ensemble.errors import invalid_density
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.executors.forgiving import ForgivingExecutor
from ensemblemcmc.executors.rows import RowEvaluator
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.targets.bounds import from_free, rows_inside
from ensemblemcmc.targets.python import PythonTarget


class Scanner:
    """Takes as many positions at a time as there are walkers. `on_pause` gets the count so far."""

    def __init__(self, rig: Rig, problem: Problem, on_pause: Callable[[int], None]) -> None:
        target, executor = rig.target, rig.executor
        if rig.is_on_device:  # which gains nothing on such small batches
            target, executor = PythonTarget(target), SerialExecutor()
        executor = ForgivingExecutor(executor, rig.outside, lambda _: self._is_lenient)
        self._rig, self._rows, self._on_pause = rig, problem.walkers, on_pause
        self._evaluate = RowEvaluator(target, executor, problem.start, self._rows)
        self._is_lenient, self.evaluations = True, 0

    def at_start(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of the user's own positions, where any failure is an error."""
        self._is_lenient = False
        return self._values(positions)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of positions that `fit` chose: -inf wherever the target fails."""
        self._is_lenient = True
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return self._values(positions)

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Like `at`, for the density of free coordinates."""
        positions, log_jacobians = from_free(self._rig.bounds, points)
        inside, heights = rows_inside(self._rig.bounds, positions), np.full(len(points), -np.inf)
        heights[inside] = self.at(positions[inside]) + log_jacobians[inside]
        return heights

    def _values(self, positions: np.ndarray) -> np.ndarray:
        values, ledger = np.empty(len(positions)), self._rig.ledger
        for first in range(0, len(positions), self._rows):
            chunk = positions[first : first + self._rows]
            if (found := ledger.replay(chunk)) is None:
                self._on_pause(self.evaluations)
                found = self._evaluate(chunk)
                if not found[row := int(found.argmax())] < np.inf:
                    hint = self._rig.target.nan_hint
                    raise invalid_density(found[row], first + row, chunk[row], None, hint)
                ledger.enter(chunk, found)
            values[first : first + self._rows] = found
            self.evaluations += len(chunk)
        return values
