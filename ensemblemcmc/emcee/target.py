"""A sampler's density as the engine's `Target`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.emcee.density import Density, _FunctionWrapper
from ensemblemcmc.emcee.names import name_parameters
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
        self._direct = None if obstacle else _direct_target(density, compile)
        self._is_direct = False
        self._announced: int | None = None
        self.proposed: list[Proposed] = []

    @property
    def is_compiled(self) -> bool:  # type: ignore[override]
        return self._direct is not None and self._direct.is_compiled

    @property
    def compilation(self) -> str:
        return self._direct.compilation if self._direct else f"not compiled: {self._obstacle}"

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
        self._is_direct = self._direct.is_compiled or self._density.returns_numbers
        return is_outdated or self._is_direct != was_direct

    def look_again(self) -> None:
        if self._direct:
            self._direct.look_again()

    def __call__(self, position: np.ndarray) -> Any:
        return self._compute(position[None].copy())[0][0]

    def evaluator(self, batch: Batch) -> Evaluator:
        if self._direct is None or not self._is_direct:
            return Evaluator(bind_python(functools.partial(self._evaluate, batch)), new_row())
        evaluator, count = self._direct.evaluator(batch), self._density.nan_count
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


def missing_blobs() -> ValueError:
    return ValueError(
        "log_prob_fn returns blobs, but the start has none. Pass its blobs with its log_prob, or "
        "pass positions alone, at least one of them inside the support"
    )


def _direct_target(density: Density, compile: Compile) -> Target:
    wrapper, names = density.function, density.names
    if type(wrapper) is not _FunctionWrapper:
        wrapper = _FunctionWrapper(wrapper, None, None)
    function, args, kwargs = wrapper.f, tuple(wrapper.args), wrapper.kwargs
    if kwargs and is_jitted(function):
        bound = inspect.signature(function).bind(None, *args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args[1:], bound.kwargs
    if names:
        return as_target(
            lambda x: function(name_parameters(x, names), *args, **kwargs), (), compile
        )
    return as_target(functools.partial(function, **kwargs) if kwargs else function, args, compile)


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
