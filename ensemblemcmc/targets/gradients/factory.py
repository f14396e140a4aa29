"""Choose the `Differentiable` for what a user passed, and check it where the chains start."""

from typing import Any

import numpy as np

from ensemblemcmc.targets.batched import BatchedLogDensity
from ensemblemcmc.targets.factory import as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.checking import find_mismatch
from ensemblemcmc.targets.gradients.differences import Differences
from ensemblemcmc.targets.gradients.given import GivenGradient, ValueAndGradient
from ensemblemcmc.targets.gradients.jax_functions import JaxGradient, uses_jax

METHODS = ("traced", "jax", "differences")
CHECKED_POSITIONS = 4
MOST_DIFFERENCED = 100  # parameters, unless the user asks for differences


def as_differentiable(
    logdensity: Any,
    args: tuple[Any, ...] | list[Any],
    gradient: Any,
    example_positions: np.ndarray,
    limits: Any = (-np.inf, np.inf),
) -> Differentiable:
    """`logdensity(position, *args)` with a gradient, for positions like the rows of the examples.

    `gradient` is a function of the same arguments, a `ValueAndGradient`, one of `METHODS`, or None
    for the best of those that works. Finite differences stay within the lower and upper `limits`.
    Examples where the density is not finite are passed over: they are the sampler's to refuse.
    """
    if isinstance(logdensity, Differentiable):
        return logdensity
    density = as_target(logdensity, args, compile=False)
    examples = np.array(example_positions, float, ndmin=2)[:CHECKED_POSITIONS]
    if gradient is None and isinstance(logdensity, ValueAndGradient):
        gradient = logdensity
    if callable(gradient):
        given = GivenGradient(logdensity, gradient, tuple(args))
        for position in examples:
            _check_given(given, density, position)
        return given
    if gradient is not None and not (isinstance(gradient, str) and gradient in METHODS):
        raise TypeError(
            f"gradient must be a function, None or one of {METHODS}, not {gradient!r:.80}"
        )
    ends = np.array([np.broadcast_to(limit, examples.shape[1]) for limit in limits], float)
    chosen = _automatic(logdensity, tuple(args), gradient, examples, ends)
    for position in examples:
        value, slopes = chosen(position)
        if np.isfinite(value):
            _check_finite(slopes, position)
    return chosen


def _automatic(
    logdensity: Any, args: tuple[Any, ...], method: str | None, examples: np.ndarray, limits: Any
) -> Differentiable:
    from ensemblemcmc.targets.gradients.traced import Refusal, TracedGradient

    function = logdensity.scalar if isinstance(logdensity, BatchedLogDensity) else logdensity
    density = as_target(function, args, compile=False)
    example = next((x for x in examples if np.isfinite(density(x))), examples[0])
    if method == "jax" or (method is None and uses_jax(function, args, example)):
        return JaxGradient(function, args, example)
    dim, notes = len(example), []
    if method != "differences":
        try:
            return TracedGradient(function, args, Differences(density, example, limits), examples)
        except Refusal as refusal:
            if method == "traced" or dim > MOST_DIFFERENCED:
                raise ValueError(
                    f"the log density has no automatic gradient: {refusal}. Rewrite that, pass "
                    f'your own gradient, or pass gradient="differences" to spend {2 * dim + 1} '
                    "evaluations on each"
                ) from None
            notes = [
                f"The gradient comes from finite differences, at {2 * dim + 1} evaluations each, "
                f"because the log density could not be traced: {refusal}."
            ]
    differences = Differences(as_target(logdensity, args), example, limits)
    differences.compile_target()
    differences.notes = tuple(notes)
    return differences


def _check_given(given: GivenGradient, density: Any, position: np.ndarray) -> None:
    gradient, expected = np.zeros(len(position)), density(position)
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
    if mismatch := find_mismatch(density, position, gradient):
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
