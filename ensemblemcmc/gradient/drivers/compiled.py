"""Chains that run apart, each in a compiled loop, wherever the executor maps them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.gradient.drivers import noise
from ensemblemcmc.gradient.drivers.base import (
    Driver,
    Layers,
    Order,
    Output,
    State,
    Stepping,
    broken_gradient,
)
from ensemblemcmc.gradient.drivers.density import Density, Source
from ensemblemcmc.gradient.drivers.loop import Handles, evaluate_rows, run_chain
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.workspace import REPORT_LENGTH, new_workspace
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.targets.agreement import require_same_on_workers
from ensemblemcmc.targets.outside import Outside

_KERNELS_KEPT = 4
_CHECKED_ORDERS = 1, 8, 64  # not the first alone: at the starts, other data can give the same


class Leg(NamedTuple):
    """One chain's share of an order, with its rows of the state and the stepping."""

    order: Order
    chain: int
    state: tuple[Any, ...]
    stepping: tuple[Any, ...]


class Probe(NamedTuple):
    """Asks a worker for the values at some latent points."""

    layers: Layers
    latent: np.ndarray
    outside: Outside | None = None


class CompiledDriver(Driver):
    def __init__(self, source: Source, dim: int, key: Key, executor: Executor) -> None:
        self._runners, self._executor = _Runners(source, dim, key), executor
        self._orders = 0

    def evaluate(
        self, layers: Layers, latent: np.ndarray, outside: Outside | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._runners(Probe(layers, latent, outside))

    def run(
        self, order: Order, state: State, stepping: Stepping, out: Output, outside: Outside
    ) -> tuple[State, Stepping]:
        if self._orders + 1 in _CHECKED_ORDERS and not self._executor.shares_memory:
            self._check_workers(order.layers, state.latent[:1])
        self._orders += 1
        rows = zip(zip(*state, strict=True), zip(*stepping, strict=True), strict=True)
        legs = [Leg(order, chain, *row) for chain, row in enumerate(rows)]
        state, stepping = State(*map(np.empty_like, state)), Stepping(*map(np.empty_like, stepping))
        for chain, finished in enumerate(self._executor.map(self._runners, legs)):
            row, out.vectors[:, chain], out.reports[:, chain], failures = finished
            for failure in failures:
                outside.forgive(failure)
            for array, value in zip((*state, *stepping), row, strict=True):
                array[chain] = value
        return state, stepping

    def _check_workers(self, layers: Layers, latent: np.ndarray) -> None:
        ((values, _),) = self._executor.map(self._runners, [Probe(layers, latent)])
        require_same_on_workers(lambda x: self.evaluate(layers, x[None])[0][0], latent, values)


class _Runner:
    """A workspace with everything bound to it. It serves any chain, but one at a time."""

    def __init__(self, source: Source, dim: int, key: Key) -> None:
        self._work = work = new_workspace(dim)
        self._density = Density(source, work)
        self._address = np.zeros(2, np.int64)
        self._random = bind(noise.draw, key, self._address, work.noise, work.uniforms)
        self._kernels: list[tuple[Kernel, Callback, object]] = []  # with what they call

    def evaluate(
        self, layers: Layers, latent: np.ndarray, outside: Outside | None
    ) -> tuple[np.ndarray, np.ndarray]:
        self._density.use(layers)
        latent = np.require(latent, float, ["C", "W"])
        values, gradients = np.empty(len(latent)), np.empty(latent.shape)

        def fill(density: Callback) -> None:
            evaluate_rows(density.handle, self._work.trial, latent, values, gradients)

        if outside:
            self._density.forgiving(fill, outside)
        else:
            fill(self._density.callback)
        return values, gradients

    def run(self, leg: Leg) -> tuple[Any, ...]:
        """The chain's new row, its vectors and reports, and the failures that it met."""
        outside = Outside(len(self._work.noise))
        return *self._density.forgiving(partial(self._run, leg), outside), outside.failures

    def _run(self, leg: Leg, evaluate: Callback) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
        order, work, density = leg.order, self._work, self._density
        position, gradient, value = work.current
        position[:], gradient[:], value[0], work.momentum[:] = leg.state
        work.step_size[0], tuning = leg.stepping[0], leg.stepping[1].copy()
        self._address[noise.CHAIN], self._address[noise.STEP] = leg.chain, order.first_step
        density.use(order.layers)
        kernel = self._bound(order.kernel)
        handles = Handles(kernel.handle, evaluate.handle, self._random.handle)
        vectors = np.empty((order.draws, order.keep, len(position)))
        reports = np.zeros((order.draws, REPORT_LENGTH))
        meters = density.meters
        if not run_chain(
            handles, work, meters, self._address, tuning, order.thin, vectors, reports
        ):
            raise broken_gradient(meters.broken)
        state = position.copy(), gradient.copy(), value[0], work.momentum.copy()
        return (*state, work.step_size[0], tuning), vectors, reports

    def _bound(self, kernel: Kernel) -> Callback:
        for known, callback, _ in self._kernels:
            if known is kernel:
                return callback
        transition, *settings = kernel.program(self._work)
        data = (each.handle if isinstance(each, Callback) else each for each in settings)
        callback = bind(transition, self._work, *data)
        self._kernels = [(kernel, callback, settings), *self._kernels[: _KERNELS_KEPT - 1]]
        return callback


class _Runners:
    """The function that is mapped. Each process makes as many runners as it uses at once."""

    def __init__(self, source: Source, dim: int, key: Key) -> None:
        self._recipe = source, dim, key
        self._idle: list[_Runner] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    def __call__(self, task: Leg | Probe) -> Any:
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = _Runner(*self._recipe)
        with np.errstate(all="ignore"):  # diverging trajectories overflow in a NumPy density
            result = runner.run(task) if isinstance(task, Leg) else runner.evaluate(*task)
        self._idle.append(runner)
        return result
