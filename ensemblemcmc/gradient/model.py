"""From what a user passed to the driver that a kernel needs."""

from functools import cached_property
from typing import Any

import numpy as np

from ensemblemcmc.executors.base import Executor
from ensemblemcmc.gradient.batched import BatchCall, BatchedValueAndGradient
from ensemblemcmc.gradient.drivers.base import Driver
from ensemblemcmc.gradient.drivers.compiled import CompiledDriver
from ensemblemcmc.gradient.drivers.density import Source
from ensemblemcmc.gradient.drivers.lockstep import LockstepDriver
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.targets.base import ENDLESS, Batch
from ensemblemcmc.targets.batched import BatchedLogDensity
from ensemblemcmc.targets.factory import as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.factory import CHECKED_POSITIONS, as_differentiable
from ensemblemcmc.targets.gradients.given import ValueAndGradient


class Model:
    """Each way of evaluating the density is chosen once, when a kernel first asks for it.

    Until then, `starts` and `key` may be replaced.
    """

    def __init__(
        self,
        logdensity: Any,
        args: Any,
        gradient: Any,
        starts: np.ndarray,
        key: Key,
        executor: Executor,
        limits: Any = (-np.inf, np.inf),
    ) -> None:
        """Finite differences stay within the lower and upper `limits`."""
        self.starts, self.key, self._executor, self._limits = starts, key, executor, limits
        self._batch: BatchCall | None = None
        if isinstance(logdensity, BatchedValueAndGradient | BatchedLogDensity):
            self._batch = BatchCall.of(logdensity, args, executor)
        if isinstance(logdensity, BatchedValueAndGradient) and self._batch:
            if gradient is not None:
                raise ValueError("a BatchedValueAndGradient has its gradient: leave `gradient` out")
            logdensity, args = ValueAndGradient(self._batch.one_row), ()
        elif isinstance(logdensity, BatchedLogDensity):
            logdensity = logdensity.scalar
        self._logdensity, self._args, self._gradient = logdensity, args, gradient
        self._gradient_is_free = isinstance(logdensity, Differentiable | ValueAndGradient)
        self._drivers: dict[tuple[bool, bool], Driver] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        """About the gradient, if one has been used."""
        return self.differentiable.notes if "differentiable" in vars(self) else ()

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The log densities of rows, without compiling or differentiating anything."""
        if self._batch and self._gradient_is_free:
            return self._batch.on_host(positions)[0]
        if isinstance(self._logdensity, Differentiable):
            return np.array([self._logdensity(position)[0] for position in positions])
        target = as_target(self._logdensity, self._args, compile=False)
        return np.array([target(position) for position in positions], float)

    def driver(self, needs_gradient: bool, runs_in_lockstep: bool) -> Driver:
        with_gradient = needs_gradient or self._gradient_is_free
        batch = (
            self._batch if runs_in_lockstep and with_gradient == self._gradient_is_free else None
        )
        way = with_gradient, batch is not None
        if way not in self._drivers:
            self._drivers[way] = self._new_driver(with_gradient, batch)
        return self._drivers[way]

    @cached_property
    def differentiable(self) -> Differentiable:
        return as_differentiable(
            self._logdensity, self._args, self._gradient, self.starts, self._limits
        )

    def _new_driver(self, with_gradient: bool, batch: BatchCall | None) -> Driver:
        if not batch:
            source = self.differentiable if with_gradient else self._values_only()
            return CompiledDriver(source, self.starts.shape[1], self.key, self._executor)
        if with_gradient:
            batch.require_independent_rows(self.starts, CHECKED_POSITIONS)
            _ = self.differentiable  # checks the gradient
        return LockstepDriver(batch, self.key, self._executor)

    def _values_only(self) -> Source:
        target = as_target(self._logdensity, self._args)
        target.prepare(ENDLESS, Batch.of(self.starts))
        return target
