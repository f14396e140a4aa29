"""A sampler's density as the engine's `Target`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.emcee.density import Density, _FunctionWrapper, are_same
from ensemblemcmc.emcee.names import name_parameters
from ensemblemcmc.reporting import add_note
from ensemblemcmc.targets.base import ENDLESS, Batch, Evaluator, Target, new_row
from ensemblemcmc.targets.factory import Compile, as_target

NAN_HINT = (
    ' Probability function returned NaN: mend it, or pass nan_policy="reject" to reject and count '
    "such proposals."
)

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
        self._direct = None if obstacle else _Direct(density, compile)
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
        evaluator, count = self._direct.target.evaluator(batch), self._density.nan_count
        return evaluator if count is None else _RejectingEvaluator(evaluator, batch, count)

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


def checked(log_prob: np.ndarray, positions: np.ndarray) -> np.ndarray:
    if not (is_valid := log_prob < np.inf).all():
        row = np.argmin(is_valid)
        hint = NAN_HINT if np.isnan(log_prob[row]) else ""
        raise ValueError(
            f"the log density is {log_prob[row]} at position {positions[row].tolist()}. "
            f"It must be finite, or -inf outside the support.{hint}"
        )
    return log_prob


def missing_blobs() -> ValueError:
    return ValueError(
        "log_prob_fn returns blobs, but the start has none. Pass its blobs with its log_prob, or "
        "pass positions alone, at least one of them inside the support"
    )


class _Direct:
    """The function as an ordinary target. Scripts replace its arguments, even at every step."""

    def __init__(self, density: Density, compile: Compile) -> None:
        wrapper, names = density.function, density.names
        if type(wrapper) is not _FunctionWrapper:
            wrapper = _FunctionWrapper(wrapper, None, None)
        self._wrapper, self._seen = wrapper, wrapper._values()
        args, kwargs = self._arguments()
        function: Any = functools.partial(wrapper.f, **kwargs) if kwargs else wrapper.f
        self._kwargs = function.keywords if kwargs else {}

        def named(x: np.ndarray, *args: Any) -> Any:
            return function(name_parameters(x, names), *args)  # type: ignore[arg-type]

        self.target: Any = as_target(named if names else function, args, compile)

    def prepare(self, evaluations: int, batch: Batch) -> bool:
        values = self._wrapper._values()
        if is_edited := not are_same(values, self._seen):
            args, kwargs = self._arguments()
            self.target.replace_args(args)
            self._kwargs.update(kwargs)
            self._seen = values
        return self.target.prepare(evaluations, batch) or is_edited

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Compiled code can call a Numba function by position alone."""
        function, args, kwargs = self._wrapper.f, tuple(self._wrapper.args), self._wrapper.kwargs
        if not (kwargs and is_jitted(function)):
            return args, kwargs
        bound = inspect.signature(function).bind(None, *args, **kwargs)
        bound.apply_defaults()
        return bound.args[1:], bound.kwargs


class _RejectingEvaluator(Evaluator):
    """Counts each NaN of another evaluator, and turns it into -inf."""

    def __init__(self, inner: Evaluator, batch: Batch, count: np.ndarray) -> None:
        self._inner, self._handle = inner, np.array([inner.callback.handle])
        super().__init__(bind(_reject_nan, self._handle, batch.values, count), inner.row)

    def run(self, work: Callable[[Callback, int], int], steps: int) -> int:
        def filtered(callback: Callback, steps: int) -> int:
            self._handle[0] = callback.handle
            return work(self.callback, steps)

        return self._inner.run(filtered, steps)


@jitable
def _reject_nan(
    start: int, stop: int, handle: np.ndarray, values: np.ndarray, count: np.ndarray
) -> int:
    call(handle[0], start, stop)
    for row in range(start, stop):
        if np.isnan(values[row]):
            values[row] = -np.inf
            count[0] += 1
    return 0
