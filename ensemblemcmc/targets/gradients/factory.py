"""Choose the `Differentiable` for what a user passed, and check it where the chains start."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.factory import as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.checking import find_mismatch
from ensemblemcmc.targets.gradients.given import GivenGradient, ValueAndGradient

CHECKED_POSITIONS = 4


def as_differentiable(
    logdensity: Any, args: tuple[Any, ...] | list[Any], gradient: Any, example_positions: np.ndarray
) -> Differentiable:
    """`logdensity(position, *args)` with a gradient, for positions like the rows of the examples.

    `gradient` is a function of the same arguments, a `ValueAndGradient`, or None for an automatic
    one. Examples where the density is not finite are passed over: they are the sampler's to refuse.
    """
    if isinstance(logdensity, Differentiable):
        return logdensity
    target = as_target(logdensity, args, compile=False)
    examples = np.array(example_positions, float, ndmin=2)[:CHECKED_POSITIONS]
    if gradient is None and isinstance(logdensity, ValueAndGradient):
        gradient = logdensity
    if not callable(gradient):
        raise TypeError(f"gradient must be a function, not {type(gradient).__name__}")
    given = GivenGradient(logdensity, gradient, tuple(args))
    for position in examples:
        _check_given(given, target, position)
    return given


def _check_given(given: GivenGradient, density: Any, position: np.ndarray) -> None:
    gradient, expected = np.zeros(len(position)), density(position)
    if not np.isfinite(expected):
        return
    value = given.in_python(gradient, position)
    at = f"at the starting position {np.array2string(position, threshold=12)}"
    if not np.isclose(value, expected, rtol=1e-6, atol=1e-6):
        raise ValueError(
            f"{at}, ValueAndGradient returns {value} but the log density is {expected}. "
            "They must be the same function, constants included"
        )
    if not np.isfinite(gradient).all():
        raise ValueError(
            f"{at}, the gradient is not finite for parameters "
            f"{np.flatnonzero(~np.isfinite(gradient))[:12].tolist()}. Start where the log density "
            "is smooth, away from the edge of its support"
        )
    if mismatch := find_mismatch(density, position, gradient):
        raise ValueError(
            f"the gradient function is wrong: {at}, {mismatch}. It must be the gradient of the log "
            "density itself, not of its negative. Leave it out to get an automatic one"
        )
