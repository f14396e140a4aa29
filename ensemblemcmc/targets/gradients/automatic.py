"""Choose the best automatic gradient that works for a density."""

import functools
from typing import Any

import numpy as np

from ensemblemcmc.targets.batched import BatchedLogDensity
from ensemblemcmc.targets.factory import as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.differences import Differences
from ensemblemcmc.targets.gradients.jax_functions import (
    JaxGradient,
    as_numpy,
    in_double_precision,
    uses_jax,
)
from ensemblemcmc.targets.gradients.traced import Refusal, TracedGradient

MOST_DIFFERENCED = 100  # parameters, unless the user asks for differences


def automatic_gradient(
    logdensity: Any, args: tuple[Any, ...], method: str | None, examples: np.ndarray, limits: Any
) -> Differentiable:
    function = logdensity.scalar if isinstance(logdensity, BatchedLogDensity) else logdensity
    if method == "jax" or (method != "differences" and uses_jax(function, args, examples[0])):
        return _from_jax(function, args, method, examples, limits)
    density = as_target(function, args, compile=False)
    example = next((x for x in examples if np.isfinite(density(x))), examples[0])
    dim, notes = len(example), []
    if method != "differences":
        try:
            fallback = Differences(density, example, limits)
            return TracedGradient(function, args, fallback, examples)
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


def _from_jax(
    function: Any, args: tuple[Any, ...], method: str | None, examples: np.ndarray, limits: Any
) -> Differentiable:
    notes: tuple[str, ...] = ()
    if method != "jax":
        density = as_target(functools.partial(in_double_precision, function, args), compile=False)
        try:
            fallback = Differences(density, examples[0], limits)
            return TracedGradient(lambda x: as_numpy(function, args, x), (), fallback, examples)
        except Refusal as refusal:
            if method == "traced":
                raise ValueError(f'{refusal}. Pass gradient="jax" instead') from None
            notes = (f"JAX is called for each gradient, which costs 10 µs or more: {refusal}.",)
    by_jax = JaxGradient(function, args, examples[0])
    by_jax.notes = by_jax.notes or notes
    return by_jax
