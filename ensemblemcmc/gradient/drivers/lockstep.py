"""All chains at once, as array code on a batched target, in NumPy or CuPy.

The kernels' own source runs here uncompiled. Random numbers are drawn on the host and are those of
the compiled driver, so the two agree to rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemblemcmc.executors.base import Executor
from ensemblemcmc.gradient.adaptation.step_size import next_step_size
from ensemblemcmc.gradient.drivers.base import (
    LATENT,
    POSITIONS,
    Driver,
    Layers,
    Order,
    Output,
    State,
    Stepping,
    add_report,
    broken_gradient,
)
from ensemblemcmc.gradient.drivers.noise import fill_chains
from ensemblemcmc.gradient.vectors import taint
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    LOGDENSITY,
    NORMALS,
    REPORT_LENGTH,
    UNIFORMS_PER_BLOCK,
    Point,
    has_broken_gradient,
    new_workspace,
)
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.targets.outside import DOMAIN_ERRORS, Failure, Outside

#: From positions to their values and gradients. The gradients are None if there are none.
BatchFunction = Callable[[Any], tuple[Any, Any]]


class LockstepDriver(Driver):
    def __init__(self, function: BatchFunction, key: Key, executor: Executor) -> None:
        self._function, self._key, self._executor = function, key, executor

    def evaluate(
        self, layers: Layers, latent: np.ndarray, outside: Outside | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        xp, to_host = self._executor.array_module, self._executor.to_host
        density = _Density(self._function, layers, self._executor, outside)
        point = Point(xp.asarray(latent), xp.zeros(latent.shape), xp.zeros((1, len(latent), 1)))
        with np.errstate(all="ignore"):
            density.fill(point, xp.zeros(latent.shape))
        return to_host(point.value).ravel(), to_host(point.gradient)

    def run(
        self, order: Order, state: State, stepping: Stepping, out: Output, outside: Outside
    ) -> tuple[State, Stepping]:
        density = _Density(self._function, order.layers, self._executor, outside)
        run = _Run(density, self._key, order, state, stepping, self._executor)
        with np.errstate(all="ignore"):  # diverging trajectories overflow
            return run.finish(out)


class _Density:
    def __init__(
        self, function: BatchFunction, layers: Layers, executor: Executor, outside: Outside | None
    ) -> None:
        self._executor, self._outside = executor, outside
        self._function, self._layers = function, [layer.on(executor) for layer in layers]

    def forward(self, latent: Any) -> tuple[list[Any], Any]:
        """The points on every side of the layers, and a column of log Jacobians."""
        sides, total = [latent], 0.0
        for layer in self._layers:
            positions, log_jacobians = layer.forward(sides[-1])
            sides, total = [*sides, positions], total + log_jacobians[:, None]
        return sides, total

    def fill(self, point: Point, stand_ins: Any) -> None:
        """Evaluate `point`. For a row that is lost, the target gets that of `stand_ins`."""
        sides, log_jacobians = self.forward(point.position)
        usable = np.isfinite(log_jacobians + taint(sides[-1]))
        values, gradients = self._forgiving(lambda: np.where(usable, sides[-1], stand_ins))
        point.value[0] = np.where(usable, values[:, None] + log_jacobians, -np.inf)
        if gradients is not None:
            for layer, latent in reversed(list(zip(self._layers, sides, strict=False))):
                gradients = layer.pull_back(latent, gradients)
            point.gradient[...] = gradients

    def _forgiving(self, new_positions: Callable[[], Any]) -> tuple[Any, Any]:
        """A batch does not say which row failed, and may have been spoiled, so each is redone."""
        try:
            return self._function(new_positions())
        except DOMAIN_ERRORS:
            if not self._outside:
                raise
        positions, xp = new_positions(), self._executor.array_module
        values, gradients = xp.full(len(positions), np.nan), xp.zeros(positions.shape)
        for row in range(len(positions)):
            try:
                value, gradient = self._function(positions[row : row + 1].copy())
            except DOMAIN_ERRORS as error:
                self._outside.forgive(Failure.of(self._executor.to_host(positions[row]), error))
            else:
                values[row], gradients[row] = value[0], 0.0 if gradient is None else gradient[0]
        return values, gradients


class _Run:
    """One order. Nothing returns to the host before its end, so a device is never waited for."""

    def __init__(
        self,
        density: _Density,
        key: Key,
        order: Order,
        state: State,
        stepping: Stepping,
        executor: Executor,
    ) -> None:
        self._density, self._key, self._order = density, key, order
        self._xp, self._to_host = xp, _ = executor.array_module, executor.to_host
        chains, dim = state.latent.shape
        self._work = work = new_workspace(dim, chains, xp)
        work.current.position[...], work.current.gradient[...] = map(xp.asarray, state[:2])
        work.current.value[0] = xp.asarray(state.values[:, None])
        work.momentum[...] = xp.asarray(state.momenta)
        work.step_size[0] = xp.asarray(stepping.step_sizes[:, None])
        self._tuning = xp.array(stepping.tuning.T[..., None])
        self._stand_ins = density.forward(work.current.position)[0][-1]
        self._broken = xp.full((chains, dim), np.nan)
        self._step, self._evaluations = order.first_step, 0

    def finish(self, out: Output) -> tuple[State, Stepping]:
        order, work, xp, to_host = self._order, self._work, self._xp, self._to_host
        program = order.kernel.program(work)
        vectors = xp.zeros(out.vectors.shape)
        reports = xp.zeros((order.draws, REPORT_LENGTH, len(work.noise), 1))
        for draw in range(order.draws):
            for _ in range(order.thin):
                self._transition(reports[draw], *program)
            if order.keep == POSITIONS:
                sides, log_jacobians = self._density.forward(work.current.position)
                vectors[draw, :, 0] = sides[-1]
                reports[draw, LOGDENSITY] = work.current.value[0] - log_jacobians
            elif order.keep == LATENT:
                vectors[draw, :, 0], vectors[draw, :, 1] = work.current[:2]
        for chain in np.flatnonzero(np.isfinite(to_host(self._broken)[:, 0])):
            raise broken_gradient(to_host(self._density.forward(self._broken)[0][-1])[chain])
        out.vectors[...] = to_host(vectors)
        out.reports[...] = to_host(reports)[..., 0].transpose(0, 2, 1)
        latent, gradients, values = map(to_host, work.current)
        stepping = Stepping(to_host(work.step_size).ravel(), to_host(self._tuning)[..., 0].T.copy())
        return State(latent, gradients, values.ravel(), to_host(work.momentum)), stepping

    def _transition(self, report: Any, transition: Callable[..., int], *settings: Any) -> None:
        work, self._evaluations = self._work, 0
        transition(self._evaluate, self._draw, work, *settings)
        self._step += 1
        add_report(report, work, self._evaluations, self._order.thin)
        if len(self._tuning):
            work.step_size[0] = next_step_size(self._tuning, work.report[ACCEPTANCE])

    def _evaluate(self, _: int, __: int) -> None:
        trial = self._work.trial
        self._density.fill(trial, self._stand_ins)
        self._evaluations += 1
        if not len(self._tuning):
            broken = has_broken_gradient(trial, self._work.current.value[0])
            np.copyto(self._broken, trial.position, where=broken)

    def _draw(self, purpose: int, number: int) -> None:
        work = self._work
        chains, dim = work.noise.shape
        numbers = np.empty((chains, dim if purpose == NORMALS else UNIFORMS_PER_BLOCK))
        fill_chains(self._key, self._step, purpose, number, numbers)
        if purpose == NORMALS:
            work.noise[...] = self._xp.asarray(numbers)
        else:
            work.uniforms[...] = self._xp.asarray(numbers.T[..., None])
