"""A gradient from central differences, for a density that nothing else can differentiate.

It is a fixed function of the position, so a chain with a Metropolis correction stays exact.
"""

import functools

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.targets.base import ENDLESS, Batch, Target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.checking import Probe

MOST_PAIRS = 64  # of neighbours in one batch


class Differences(Differentiable):
    """Steps suit the curvature at `example`, and stay within the `limits`, of shape (2, dim)."""

    method = "differences"

    def __init__(self, target: Target, example: np.ndarray, limits: np.ndarray) -> None:
        self.target, self._example, self._limits = target, example, limits
        self.probe = Probe(target, limits)

    def compile_target(self) -> None:
        """Have the density compiled, if it can be."""
        self.target.prepare(ENDLESS, self._new_batch())
        self.is_compiled = self.target.is_compiled

    def point_nearby(self) -> np.ndarray:
        """Within the limits, and unlike the example in every coordinate."""
        steps = 1e-3 * np.where(self._example, self._example, 1.0)
        moved = self._example + steps * np.cos(np.arange(len(steps)))
        return np.clip(moved, *(self._limits + self._example) / 2)

    def _new_batch(self) -> Batch:
        rows = 2 * min(len(self._example), MOST_PAIRS)
        return Batch(np.tile(self._example, (rows, 1)), np.zeros(rows), np.zeros(rows, np.int64))

    @functools.cached_property
    def _steps(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array(
                [_step(self.probe, self._example, i) for i in range(len(self._example))]
            )

    def evaluator(self, position: np.ndarray, gradient: np.ndarray, value: np.ndarray) -> Callback:
        batch = self._new_batch()
        density = self.target.evaluator(batch).callback
        data = density.handle, batch, self._steps, self._limits
        callback = bind(_evaluate, position, gradient, value, *data)
        callback.keep_alive(density)
        return callback


def _step(probe: Probe, position: np.ndarray, i: int) -> float:
    """A step over which the density bends by far more than it is rounded, and yet by little."""
    centre, unit = probe.density(position), np.eye(1, len(position), i)[0]
    wanted = (np.finfo(type(centre)).eps * max(abs(centre), 1.0)) ** 0.5
    step = longest = 1e-3 * max(abs(position[i]), 1.0)
    for _ in range(50):  # which reaches 1e-150
        bend = abs(probe(position + np.outer((-step, step), unit)).sum() - 2 * centre)
        if bend < 4 * wanted and (step == longest or bend > wanted / 1e4):
            break
        step = min(longest, step * float(np.clip(np.nan_to_num(wanted / bend), 1e-6, 100)) ** 0.5)
    return step


@jitable
def _neighbours(x: float, step: float, lower: float, upper: float) -> tuple[float, float]:
    """Neither reaches a limit or zero, where many densities end without saying so."""
    step = max(step, 1e-10 * abs(x))
    for room in (x, x - lower, upper - x):
        if room > 0:
            step = min(step, room / 2)
    return x - step if x - step > lower else x, x + step if x + step < upper else x


@jitable
def _evaluate(
    _: int,
    __: int,
    position: np.ndarray,
    gradient: np.ndarray,
    value: np.ndarray,
    density: int,
    batch: Batch,
    steps: np.ndarray,
    limits: np.ndarray,
) -> int:
    dim, pairs = len(position), len(batch.values) // 2
    for j in range(dim):
        batch.positions[0, j] = position[j]
    call(density, 0, 1)
    value[0] = centre = batch.values[0]
    if not np.isfinite(centre):
        return 0
    for first in range(0, dim, pairs):
        count = min(pairs, dim - first)
        for row in range(2 * count):
            i = first + row // 2
            for j in range(dim):
                batch.positions[row, j] = position[j]
            below, above = _neighbours(position[i], steps[i], limits[0, i], limits[1, i])
            batch.positions[row, i] = above if row % 2 else below
        call(density, 0, 2 * count)
        for pair in range(count):
            i = first + pair
            below, above = _neighbours(position[i], steps[i], limits[0, i], limits[1, i])
            low, high = batch.values[2 * pair], batch.values[2 * pair + 1]
            if not np.isfinite(low):  # at the edge of the support one side must do
                below, low = position[i], centre
            if not np.isfinite(high):
                above, high = position[i], centre
            gradient[i] = (high - low) / (above - below) if above > below else 0.0
    return 0
