"""Choose the `Differentiable` for what a user passed, and check it where the chains start."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.factory import as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.checking import Probe, find_mismatch
from ensemblemcmc.targets.gradients.given import GivenGradient, ValueAndGradient

METHODS = ("traced", "jax", "differences")
CHECKED_POSITIONS = 4


def as_differentiable(
    logdensity: Any,
    args: tuple[Any, ...] | list[Any],
    gradient: Any,
    example_positions: np.ndarray,
    limits: Any = (-np.inf, np.inf),
) -> Differentiable:
    """`logdensity(position, *args)` with a gradient, for positions like the rows of the examples.

    `gradient` is a function of the same arguments, a `ValueAndGradient`, one of `METHODS`, or None
    for the best of those that works. No evaluation reaches the lower or upper `limits`.
    Examples where the density is not finite are passed over: they are the sampler's to refuse.
    """
    if isinstance(logdensity, Differentiable):
        return logdensity
    density = as_target(logdensity, args, compile=False)
    examples = np.array(example_positions, float, ndmin=2)[:CHECKED_POSITIONS]
    ends = np.array([np.broadcast_to(limit, examples.shape[1]) for limit in limits], float)
    if gradient is None and isinstance(logdensity, ValueAndGradient):
        gradient = logdensity
    if callable(gradient):
        given = GivenGradient(logdensity, gradient, tuple(args))
        for position in examples:
            _check_given(given, Probe(density, ends), position)
        return given
    if gradient is not None and not (isinstance(gradient, str) and gradient in METHODS):
        raise TypeError(
            f"gradient must be a function, None or one of {METHODS}, not {gradient!r:.80}"
        )
    from ensemblemcmc.targets.gradients.automatic import automatic_gradient

    chosen = automatic_gradient(logdensity, tuple(args), gradient, examples, ends)
    for position, (value, slopes) in zip(examples, chosen.at_each(examples), strict=True):
        if np.isfinite(value):
            _check_finite(slopes, position)
    return chosen


def _check_given(given: GivenGradient, probe: Probe, position: np.ndarray) -> None:
    gradient, expected = np.zeros(len(position)), probe.density(position)
    if not np.isfinite(expected):
        return
    value = given.in_python(gradient, position)
    at = _at(position)
    if not np.isclose(value, expected, rtol=1e-6, atol=1e-6):
        raise ValueError(
            f"{at}, ValueAndGradient returns {value} but the log density is {expected}. "
            "They must be the same function, constants included"
        )
    _check_finite(gradient, position)
    if mismatch := find_mismatch(probe, position, gradient):
        raise ValueError(
            f"the gradient function is wrong: {at}, {mismatch}. It must be the gradient of the log "
            "density itself, not of its negative. Leave it out to get an automatic one"
        )


def _check_finite(gradient: np.ndarray, position: np.ndarray) -> None:
    if not np.isfinite(gradient).all():
        raise ValueError(
            f"{_at(position)}, the gradient is not finite for parameters "
            f"{np.flatnonzero(~np.isfinite(gradient))[:12].tolist()}. Start where the log density "
            "is smooth, away from the edge of its support"
        )


def _at(position: np.ndarray) -> str:
    return f"at the starting position {np.array2string(position, threshold=12)}"
