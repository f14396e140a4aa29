"""A gradient that the user wrote."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python
from ensemblemcmc.compiling.jit import dispatcher, jitable
from ensemblemcmc.targets.base import as_real
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.numba_functions import (
    builds_of,
    compile_for,
    is_native,
    is_nopython,
    outlined,
    require_passable,
)


@dataclass(frozen=True)
class ValueAndGradient:
    """A log density that computes its gradient on the way.

    `function(gradient, position, *args)` adds to or overwrites `gradient`, which arrives full of
    zeros, and returns the log density. Both arrays are reused: keep neither.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError("ValueAndGradient takes a function of (gradient, position, *args)")

    def __call__(self, position: np.ndarray, *args: Any) -> Any:
        return self.function(np.zeros(len(position)), position, *args)


class GivenGradient(Differentiable):
    """Calls the user's functions: from compiled code if they are Numba's, or else from Python."""

    method = "given"

    def __init__(self, logdensity: Any, gradient: Any, args: tuple[Any, ...]) -> None:
        joint = isinstance(gradient, ValueAndGradient)
        self._functions = (gradient.function,) if joint else (logdensity, gradient)
        self._args = args
        self.is_compiled = all(map(is_nopython, self._functions)) and is_native(args)
        for function in self._functions:
            require_passable(function, np.zeros(1), args)

    def in_python(self, gradient: np.ndarray, position: np.ndarray) -> Any:
        """Fill `gradient` and return the value, checking what the user's functions return."""
        if len(self._functions) == 1:
            gradient.fill(0.0)
            return as_real(self._functions[0](gradient, position.copy(), *self._args))
        logdensity, derivative = self._functions
        value = as_real(logdensity(position.copy(), *self._args))
        if -np.inf < value < np.inf:
            gradient[:] = _as_vector(derivative(position.copy(), *self._args), len(position))
        return value

    def evaluator(self, position: np.ndarray, gradient: np.ndarray, value: np.ndarray) -> Callback:
        if self.is_compiled:
            arrays = (gradient, position) if len(self._functions) == 1 else (position,)
            for function in self._functions:
                compile_for(function, *arrays, *self._args)
            evaluate = _compiled(self._functions, builds_of(*self._functions))
            return bind(evaluate, position, np.empty_like(position), gradient, value, self._args)

        def evaluate_in_python(_: int, __: int) -> int:
            value[0] = self.in_python(gradient, position)
            return 0

        return bind_python(evaluate_in_python)


def _as_vector(result: Any, dim: int) -> np.ndarray:
    vector = np.atleast_1d(np.asarray(result, None if _is_flat(result) else object))
    if vector.shape != (dim,) or vector.dtype.kind not in "fiu":
        raise ValueError(
            f"the gradient function must return {dim} real numbers, one for each parameter, but "
            f"returned {result!r:.80}. To give the value too, use ValueAndGradient"
        )
    return vector


def _is_flat(result: Any) -> bool:
    return not isinstance(result, tuple | list) or not any(map(np.ndim, result))


@functools.cache
def _compiled(functions: tuple[Any, ...], builds: tuple[Any, ...]) -> Callable[..., int]:
    function = outlined(functions[0]) if len(functions) == 1 else _joined(*functions)

    @jitable
    def evaluate(
        _: int, __: int, position: Any, copy: Any, gradient: Any, value: Any, args: Any
    ) -> int:
        for i in range(len(position)):
            copy[i], gradient[i] = position[i], 0.0
        value[0] = function(gradient, copy, *args)
        return 0

    return evaluate


def _joined(logdensity: Any, derivative: Any) -> Any:
    """One function from two. It counts references, as it must to free the returned array."""

    def function(gradient: np.ndarray, position: np.ndarray, *args: Any) -> float:
        for i in range(len(position)):
            gradient[i] = position[i]  # a spare copy, in case the density edits its argument
        value = logdensity(gradient, *args)
        if -np.inf < value < np.inf:
            result = np.asarray(derivative(position, *args))
            if result.size != len(gradient):
                raise ValueError("the gradient function must return one number for each parameter")
            for i in range(len(gradient)):
                gradient[i] = result.flat[i]
        return value

    return dispatcher(function, (), _nrt=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
