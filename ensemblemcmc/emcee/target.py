"""A sampler's density as the engine's `Target`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import bind_python
from ensemblemcmc.emcee.blobs import missing_blobs
from ensemblemcmc.emcee.density import NAN_HINT, Density, checked
from ensemblemcmc.emcee.direct import Direct
from ensemblemcmc.reporting import add_note
from ensemblemcmc.targets.base import ENDLESS, Batch, Evaluator, Target, new_row
from ensemblemcmc.targets.factory import Compile

Compute = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]


class Proposed(NamedTuple):
    """The blobs of one batch of candidates."""

    walkers: np.ndarray
    blobs: np.ndarray


class SamplerTarget(Target):
    """Calls the function row by row or compiled where it can, and else `compute` for each group.

    `obstacle` says what rules the former out.
    """

    divisible = False
    nan_hint = NAN_HINT

    def __init__(
        self, density: Density, compute: Compute, has_blobs: bool, compile: Compile, obstacle: str
    ) -> None:
        if obstacle and compile is True:
            raise ValueError(f"compile=True cannot be met: {obstacle}")
        self._density, self._compute, self._has_blobs = density, compute, has_blobs
        self._obstacle = obstacle
        self._direct = None if obstacle else Direct(density, compile)
        self._is_direct = False
        self._announced: int | None = None
        self.proposed: list[Proposed] = []

    @property
    def is_compiled(self) -> bool:  # type: ignore[override]
        return self._direct is not None and self._direct.target.is_compiled

    @property
    def compilation(self) -> str:
        if self._direct is None:
            return f"not compiled: {self._obstacle}"
        return self._direct.target.compilation

    def announce(self, evaluations: int) -> None:
        """The user's code has run, and this many further evaluations are now planned.

        The engine reports each stretch between two pauses, which the clock decides. Whether to
        compile must not depend on that.
        """
        self._announced = min(evaluations + (self._announced or 0), ENDLESS)
        self._density.refresh()

    def prepare(self, evaluations: int, batch: Batch) -> bool:
        if self._direct is None:
            return False
        is_outdated = False
        if self._announced is not None:
            is_outdated = self._direct.prepare(self._announced, batch)
            self._announced = None
        was_direct = self._is_direct
        self._is_direct = self.is_compiled or self._density.returns_numbers
        return is_outdated or self._is_direct != was_direct

    def look_again(self) -> None:
        if self._direct:
            self._direct.target.look_again()

    def __call__(self, position: np.ndarray) -> Any:
        return self._compute(position[None].copy())[0][0]

    def evaluator(self, batch: Batch) -> Evaluator:
        if self._direct is None or not self._is_direct:
            return Evaluator(bind_python(functools.partial(self._evaluate, batch)), new_row())
        return self._direct.evaluator(batch)

    def _evaluate(self, batch: Batch, start: int, stop: int) -> int:
        log_prob, blobs = self._compute(batch.positions[start:stop].copy())
        batch.values[start:stop] = log_prob
        if blobs is not None and self._has_blobs:
            self.proposed.append(Proposed(batch.owners[start:stop].copy(), np.asarray(blobs)))
        elif blobs is not None:
            raise missing_blobs()
        elif self._has_blobs and (batch.values[start:stop] > -np.inf).any():
            raise ValueError("the start has blobs, but log_prob_fn returns none. Pass coords alone")
        return 0


class CompiledCalls:
    """Evaluates a move's candidates outside the engine. None means that Python has to."""

    def __init__(self, target: SamplerTarget, coords: np.ndarray) -> None:
        self._target = target
        self._evaluator: Evaluator | None = None
        self._batch = Batch(coords.copy(), np.zeros(len(coords)), np.arange(len(coords)))

    def __call__(self, coords: Any) -> np.ndarray | None:
        target, (positions, values, _) = self._target, self._batch
        is_plain = type(coords) is np.ndarray and coords.dtype == np.float64
        if not (
            is_plain and coords.shape[1:] == positions.shape[1:] and len(coords) <= len(values)
        ):
            return None
        evaluator, self._evaluator = self._evaluator, None  # an interrupt leaves none outdated
        target.announce(0)
        is_outdated = target.prepare(0, self._batch)
        if target.is_compiled:
            evaluator = target.evaluator(self._batch) if is_outdated or not evaluator else evaluator
        if not (evaluator and target.is_compiled and np.isfinite(coords).all()):
            return None
        self._evaluator = evaluator
        positions[: len(coords)] = coords
        try:
            evaluator.callback(0, len(coords))
        except Exception as error:
            if (row := evaluator.take_failed_row()) is not None:
                add_note(error, f"Raised by the log density at position {coords[row]!r}.")
            raise
        return checked(values[: len(coords)].copy(), coords)
