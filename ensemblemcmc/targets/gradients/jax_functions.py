"""Densities written with JAX."""

import sys
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind_python
from ensemblemcmc.targets.gradients.base import Differentiable


def uses_jax(function: Any, args: tuple[Any, ...], position: np.ndarray) -> bool:
    if (jax := sys.modules.get("jax")) is None:
        return False
    try:
        return isinstance(function(position.copy(), *args), jax.Array)
    except AttributeError as error:
        if error.name != "at":  # which only JAX's arrays have
            raise
        return True


def double_precision() -> Any:
    """A context for this thread alone. JAX's default is float32."""
    import jax
    import jax.experimental

    return vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"](True)


def in_double_precision(function: Any, args: tuple[Any, ...], position: np.ndarray) -> Any:
    import jax

    with double_precision():
        return function(jax.numpy.array(position), *args)


def as_numpy(function: Any, args: tuple[Any, ...], position: Any) -> Any:
    """The same density, for a tracer."""
    import jax

    from ensemblemcmc.targets.gradients.tracing.jaxpr import replay

    with double_precision():
        closed = jax.make_jaxpr(lambda x: function(x, *args))(np.zeros(position.shape))
        return replay(closed, position)


class JaxGradient(Differentiable):
    """Differentiated by JAX and called from Python."""

    method = "jax"

    def __init__(self, function: Any, args: tuple[Any, ...], example: np.ndarray) -> None:
        import jax

        self._function, self._args, self._can_jit = function, args, True
        self._joint: Any = None
        try:
            self(example)
        except (jax.errors.ConcretizationTypeError, jax.errors.NonConcreteBooleanIndexError):
            self._joint, self._can_jit = None, False
            self(example)
            self.notes = (
                "The JAX density branches on a parameter, so jax.jit cannot compile it and each "
                "gradient takes milliseconds. Use jnp.where.",
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joint": None}

    def _build(self) -> Any:
        import jax

        def joint(position: Any) -> Any:
            density = jax.value_and_grad(lambda x: self._function(x, *self._args).reshape(()))
            value, gradient = density(position)
            return jax.numpy.append(gradient, value)  # one transfer costs less than two

        return jax.jit(joint) if self._can_jit else lambda x: joint(jax.numpy.array(x))

    def evaluator(self, position: np.ndarray, gradient: np.ndarray, value: np.ndarray) -> Callback:
        joint = self._joint = self._joint or self._build()

        def evaluate(_: int, __: int) -> int:
            with double_precision():
                both = np.asarray(joint(position))
            gradient[:], value[0] = both[:-1], both[-1]
            return 0

        return bind_python(evaluate)
