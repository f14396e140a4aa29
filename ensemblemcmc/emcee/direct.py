"""A sampler's function as an ordinary target, which the engine calls row by row or compiles."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from ensemblemcmc.compiling.callbacks import Callback, bind, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.emcee.density import Density, _FunctionWrapper, are_same
from ensemblemcmc.emcee.names import name_parameters
from ensemblemcmc.targets.base import Batch, Evaluator
from ensemblemcmc.targets.factory import Compile, as_target


class Direct:
    """Keeps `target` in step with the arguments, which scripts replace even at every step."""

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

        self._nan_count = density.nan_count
        self.target: Any = as_target(named if names else function, args, compile)

    def prepare(self, evaluations: int, batch: Batch) -> bool:
        values = self._wrapper._values()
        if is_edited := not are_same(values, self._seen):
            args, kwargs = self._arguments()
            self.target.replace_args(args)
            self._kwargs.update(kwargs)
            self._seen = values
        return self.target.prepare(evaluations, batch) or is_edited

    def evaluator(self, batch: Batch) -> Evaluator:
        evaluator, count = self.target.evaluator(batch), self._nan_count
        return evaluator if count is None else _RejectingEvaluator(evaluator, batch, count)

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
