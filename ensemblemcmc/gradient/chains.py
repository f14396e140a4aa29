"""A set of chains that any kernel can advance."""

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.inputs import parameter_names
from ensemblemcmc.executors.base import Executor, SerialExecutor, require_executor
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.gradient.drivers.base import (
    NOTHING,
    POSITIONS,
    Driver,
    Layers,
    Order,
    Output,
    State,
    Stepping,
)
from ensemblemcmc.gradient.kernels.base import Kernel, require_kernel
from ensemblemcmc.gradient.model import Model
from ensemblemcmc.gradient.starts import as_starts, require_finite
from ensemblemcmc.gradient.transformations.base import Transformation, require_transformation
from ensemblemcmc.gradient.transformations.bounded import Bounded
from ensemblemcmc.gradient.transformations.linear import Diagonal, Linear
from ensemblemcmc.gradient.workspace import ACCEPTANCE, EVALUATIONS, PYTHON, REPORT_LENGTH
from ensemblemcmc.memory import require_memory
from ensemblemcmc.rng.generators import StreamGenerator
from ensemblemcmc.rng.keys import Key, Seed, derive_key
from ensemblemcmc.rng.streams import Stream
from ensemblemcmc.targets.bounds import as_bounds, is_bounded, require_inside
from ensemblemcmc.targets.outside import Failure, Outside

# Chains advance in blocks, between which progress shows and Ctrl-C reaches threads and pools.
_BLOCK_SECONDS = 0.5
_BLOCK_NUMBERS = 2**15  # for each chain, so that its block stays in the cache

Progress = Callable[[int], Any]


class Block(NamedTuple):
    """Where `Chains.advance` has come to."""

    size: int
    rows: Output  # all so far, of which the last `size` are new
    stepping: Stepping


class _Moment(NamedTuple):
    """All that a step changes, so that it changes whole or not at all."""

    state: State
    steps: int
    evaluations: int
    evaluator: Driver | None  # what gave the state's values and gradients, if they are current


class Chains:
    """Independent chains on one target. `initial` has shape (chains, dim).

    Kernels move in latent coordinates. The `preconditioner`, then the `transformation` if there is
    one, and then the bounds map those to positions. Either may be replaced between steps.

    The same seed and calls give the same bits on every executor, however the steps are divided
    among the calls. After an exception or Ctrl-C the chains are valid, at their last whole block.

    A domain error of the target counts as NaN. `outside.failure` holds one, if there were any.
    """

    def __init__(
        self,
        logdensity: Any,
        initial: ArrayLike,
        args: tuple[Any, ...] = (),
        *,
        gradient: Any = None,
        bounds: Any = None,
        names: Iterable[str] | None = None,
        transformation: Transformation | None = None,
        rng: Seed = None,
        executor: Executor = SerialExecutor(),
    ) -> None:
        require_executor(executor)
        starts = as_starts(initial)
        self.count, self.dim = starts.shape
        self.names = parameter_names(names, self.dim)
        self.bounds = as_bounds(bounds, self.dim, self.names)
        require_inside(self.bounds, starts, self.names)
        key, limits = derive_key(rng), (self.bounds.lower, self.bounds.upper)
        self.model = Model(logdensity, args, gradient, starts, key, executor, limits)
        values = self.model.values(starts)
        require_finite(starts, values)

        self.outside = Outside(self.dim)
        self._box: Layers = (Bounded(self.bounds),) if is_bounded(self.bounds) else ()
        self._preconditioner: Linear = Diagonal(np.ones(self.dim))
        self._transformation: Transformation | None = None
        latent = self.to_latent(starts)
        values = values + self.to_positions(latent)[1]
        state = State(latent, np.zeros_like(latent), values, np.zeros_like(latent))
        self._now = _Moment(state, 0, self.count, None)
        self._seconds_per_step: dict[type, float] = {}
        self._interrupted: tuple[Output, Kernel, int, int] | None = None
        if transformation is not None:
            self.transformation = transformation

    @property
    def steps(self) -> int:
        """How many each chain has taken. It addresses the next step's random numbers."""
        return self._now.steps

    @property
    def evaluations(self) -> int:
        """Of the target, in all chains. One with its gradient counts once."""
        return self._now.evaluations

    @property
    def latent(self) -> np.ndarray:
        return self._now.state.latent.copy()

    @property
    def latent_logdensities(self) -> np.ndarray:
        """The log densities of `latent`, which include every Jacobian."""
        return self._now.state.values.copy()

    @property
    def positions(self) -> np.ndarray:
        return self.to_positions(self._now.state.latent)[0]

    @property
    def logdensities(self) -> np.ndarray:
        return self._now.state.values - self.to_positions(self._now.state.latent)[1]

    @property
    def preconditioner(self) -> Linear:
        """What the warm-up learns. At first it is the identity."""
        return self._preconditioner

    @preconditioner.setter
    def preconditioner(self, new: Linear) -> None:
        require_transformation("preconditioner", new, self.dim)
        if not isinstance(new, Linear):
            raise TypeError("a preconditioner must be linear: set `transformation` instead")
        self._change_coordinates((self._preconditioner,), (new,))
        self._preconditioner = new

    @property
    def transformation(self) -> Transformation | None:
        """The user's map onto the free coordinates. Setting it resets the preconditioner."""
        return self._transformation

    @transformation.setter
    def transformation(self, new: Transformation | None) -> None:
        if new is not None:
            require_transformation("transformation", new, self.dim)
        old = self.layers[: len(self.layers) - len(self._box)]
        self._change_coordinates(old, () if new is None else (new,))
        self._preconditioner, self._transformation = Diagonal(np.ones(self.dim)), new

    def to_positions(self, latent: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """For latent points of shape (..., dim): positions, and log |d position / d latent|."""
        points = self._as_points(latent)
        positions, log_jacobians = _forward(self.layers, points.reshape(-1, self.dim))
        return positions.reshape(points.shape), log_jacobians.reshape(points.shape[:-1])

    def to_latent(self, positions: ArrayLike) -> np.ndarray:
        points = self._as_points(positions)
        return _inverse(self.layers, points.reshape(-1, self.dim)).reshape(points.shape)

    def step(self, kernel: Kernel, steps: int = 1) -> np.ndarray:
        """Advance every chain, and return each one's mean acceptance probability."""
        steps, total = whole_number("steps", steps, minimum=1), np.zeros(self.count)
        for done in range(0, steps, _BLOCK_NUMBERS):
            out = self.new_output(min(_BLOCK_NUMBERS, steps - done), NOTHING)
            for _ in self.advance(kernel, out):
                pass
            total += out.reports[..., ACCEPTANCE].sum(axis=0)
        return total / steps

    def sample(
        self, kernel: Kernel, draws: int, thin: int = 1, progress: Progress | None = None
    ) -> Draws:
        """Take `draws * thin` steps, and keep every `thin`th. `progress` hears of new draws."""
        thin = whole_number("thin", thin, minimum=1)
        out = self.new_output(whole_number("draws", draws), POSITIONS)
        self._interrupted = out, kernel, self.steps, thin
        for block in self.advance(kernel, out, thin):
            if progress:
                progress(block.size)
        self._interrupted = None
        return Draws.of(out, kernel)

    def recover(self) -> Draws:
        """The draws that `sample` had finished when an exception or Ctrl-C ended it."""
        if not self._interrupted:
            raise ValueError("there is nothing to recover: the last `sample` was not interrupted")
        out, kernel, first_step, thin = self._interrupted
        return Draws.of(out.part(0, (self.steps - first_step) // thin), kernel)

    def generator(self) -> np.random.Generator:
        """Random numbers for a step that is written in Python. It counts as that step."""
        generator = StreamGenerator().at(Stream(self.model.key, 0, self.steps, PYTHON))
        self._now, self._interrupted = self._now._replace(steps=self.steps + 1), None
        return generator

    def evaluate(self, latent: ArrayLike) -> np.ndarray:
        """What `latent_logdensities` would be at points of shape (..., dim). NaN is left as is."""
        return self._evaluate(latent, needs_gradient=False)[0]

    def evaluate_with_gradients(self, latent: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`evaluate`, and its gradients. Where a value is not finite they mean nothing."""
        return self._evaluate(latent, needs_gradient=True)

    def count_evaluations(self, count: int) -> None:
        """Add calls of the target that were made for these chains."""
        self._now = self._now._replace(evaluations=self.evaluations + count)

    def move_to(self, latent: ArrayLike, latent_logdensities: ArrayLike) -> None:
        """Put each chain at a latent point. The caller answers for keeping the target invariant."""
        points, values = self._as_points(latent).copy(), np.array(latent_logdensities, float)
        if points.shape != (self.count, self.dim) or values.shape != (self.count,):
            raise ValueError(
                f"move_to needs a point and a log density for each of {self.count} chains, not "
                f"shapes {points.shape} and {values.shape}"
            )
        require_finite(self.to_positions(points)[0], values)
        state = self._now.state._replace(latent=points, values=values)
        self._now = self._now._replace(state=state, evaluator=None)

    def evaluated_for(self, kernel: Kernel) -> State:
        """The state with the values and gradients that this kernel starts from. Only read it."""
        driver, now = self.driver(kernel), self._now
        if now.evaluator is not driver:
            values, gradients = driver.evaluate(self.layers, now.state.latent)
            if not np.isfinite(values.sum() + gradients.sum()):
                require_finite(self.positions, values, gradients, self.names)
            state = now.state._replace(gradients=gradients, values=values)
            self._now = _Moment(state, now.steps, now.evaluations + self.count, driver)
        return self._now.state

    def require_room(self, draws: int, keep: int = POSITIONS) -> None:
        require_memory(draws, 8 * self.count * (keep * self.dim + REPORT_LENGTH))

    def new_output(self, draws: int, keep: int, done: Output | None = None) -> Output:
        """It begins with the rows of `done`."""
        self.require_room(draws, keep)
        shape = draws, self.count
        out = Output(np.empty((*shape, keep, self.dim)), np.empty((*shape, REPORT_LENGTH)))
        if done and done.length:
            out.vectors[: done.length], out.reports[: done.length] = done
        return out

    def advance(
        self,
        kernel: Kernel,
        out: Output,
        thin: int = 1,
        stepping: Stepping | None = None,
        done: int = 0,
    ) -> Iterator[Block]:
        """Fill `out` from row `done` on. A warm-up passes its own `stepping`."""
        driver, (draws, _, keep, _) = self.driver(kernel), out.vectors.shape
        stepping = stepping or Stepping(kernel.step_sizes(self.count), np.empty((self.count, 0)))
        self.evaluated_for(kernel)
        if self._interrupted and self._interrupted[0] is not out:
            self._interrupted = None
        while done < draws:
            affordable = _BLOCK_SECONDS / self._seconds_per_step.get(type(kernel), np.inf) / thin
            size = max(1, min(draws - done, int(affordable), _BLOCK_NUMBERS // self.dim))
            block = out.part(done, done + size)
            order = Order(kernel, self.layers, self.steps, size, thin, keep)
            started = perf_counter()
            state, stepping = driver.run(order, self._now.state, stepping, block, self.outside)
            self._seconds_per_step[type(kernel)] = (perf_counter() - started) / (size * thin)
            evaluations = self.evaluations + int(block.reports[..., EVALUATIONS].sum())
            self._now = _Moment(state, self.steps + size * thin, evaluations, driver)
            done += size
            yield Block(size, out.part(0, done), stepping)

    def to_record(self) -> dict[str, Any]:
        """All that the next steps depend on, apart from the target and its transformation."""
        failures = self.outside.failures
        return {
            "starts": self.model.starts,
            "key": self.model.key.to_record(),
            "preconditioner": self._preconditioner.to_record(),
            "state": self._now.state._asdict(),
            "positions": self.positions,
            "steps": self.steps,
            "evaluations": self.evaluations,
            "failed_at": np.array([failure.position for failure in failures]),
            "causes": [failure.cause for failure in failures],
        }

    def restore(self, record: dict[str, Any], kernel: Kernel) -> None:
        """Make new chains into those that were recorded after a step of `kernel`."""
        self.count = len(record["starts"])
        self.model.starts, self.model.key = record["starts"], Key.from_record(*record["key"])
        self._preconditioner = Linear.from_record(*record["preconditioner"])
        for failure in map(Failure, record["failed_at"], record["causes"]):
            self.outside.forgive(failure)
        counts = record["steps"], record["evaluations"]
        self._now = _Moment(State(**record["state"]), *counts, self.driver(kernel))

    def __repr__(self) -> str:
        return f"<Chains: {self.count} of {self.dim} parameters, after {self.steps:,} steps>"

    @property
    def layers(self) -> Layers:
        own = () if self._transformation is None else (self._transformation,)
        return self._preconditioner, *own, *self._box

    def driver(self, kernel: Kernel) -> Driver:
        require_kernel(kernel)
        return self.model.driver(kernel.needs_gradient, kernel.runs_in_lockstep)

    def _evaluate(self, latent: ArrayLike, needs_gradient: bool) -> tuple[np.ndarray, np.ndarray]:
        points, driver = self._as_points(latent), self.model.driver(needs_gradient, True)
        values, gradients = driver.evaluate(self.layers, points.reshape(-1, self.dim), self.outside)
        self.count_evaluations(len(values))
        return values.reshape(points.shape[:-1]), gradients.reshape(points.shape)

    def _as_points(self, points: ArrayLike) -> np.ndarray:
        array = np.asarray(points, float)
        if array.shape[-1:] != (self.dim,):
            raise ValueError(f"points must have shape (..., {self.dim}), not {array.shape}")
        return array

    def _change_coordinates(self, old: Layers, new: Layers) -> None:
        state = self._now.state
        shared, old_log_jacobians = _forward(old, state.latent)
        latent = _inverse(new, shared)
        values = state.values - old_log_jacobians + _forward(new, latent)[1]
        if not np.isfinite(latent.sum() + values.sum()):
            raise ValueError("the new transformation cannot be inverted where the chains are")
        state = state._replace(latent=latent, values=values)
        self._now = self._now._replace(state=state, evaluator=None)


def _forward(layers: Layers, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = np.zeros(len(points))
    for layer in layers:
        points, log_jacobians = layer.forward(points)
        total += log_jacobians
    return points, total


def _inverse(layers: Layers, points: np.ndarray) -> np.ndarray:
    for layer in reversed(layers):
        points = layer.inverse(points)
    return points
