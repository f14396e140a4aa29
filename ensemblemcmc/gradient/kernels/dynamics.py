"""Hamiltonian dynamics with unit mass."""

from typing import Any

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.vectors import add_scaled, dot
from ensemblemcmc.gradient.workspace import Point, evaluate

#: A trajectory whose energy rises by more than this has diverged.
DIVERGENT_ERROR = 1000.0


@jitable
def energy(point: Point, momentum: Any) -> Any:
    return 0.5 * dot(momentum, momentum) - point.value[0]


@jitable
def leapfrog(density: Any, trial: Point, momentum: Any, kick: Any, drift: Any) -> None:
    """Kick, drift, kick: reversible and volume-preserving for any two lengths."""
    add_scaled(momentum, momentum, kick, trial.gradient)
    add_scaled(trial.position, trial.position, drift, momentum)
    evaluate(density)
    add_scaled(momentum, momentum, kick, trial.gradient)


@jitable
def has_diverged(energy_error: Any) -> Any:
    return (energy_error > DIVERGENT_ERROR) | (energy_error == -np.inf) | np.isnan(energy_error)
