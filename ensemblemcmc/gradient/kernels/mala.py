"""The Metropolis-adjusted Langevin algorithm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.dynamics import energy
from ensemblemcmc.gradient.kernels.metropolis import accept_or_reject
from ensemblemcmc.gradient.vectors import add_scaled, dot, where
from ensemblemcmc.gradient.workspace import Workspace, draw_normals, draw_uniforms, evaluate

_LONGEST_DRIFT = 1.5  # times the usual length of the noise


@dataclass(frozen=True, kw_only=True)
class MALA(Kernel):
    """Propose x + e^2 gradient / 2 + e noise, for a step size e.

    The drift is truncated (Roberts and Tweedie 1996). Otherwise it overshoots in a tail that is
    steeper than a normal's, and chains all but never enter there.
    """

    target_acceptance: float = 0.574

    def program(self, work: Workspace) -> tuple[Any, ...]:
        return (transition,)

    def first_step_size(self, dim: int) -> float:
        return 1.65 * dim ** (-1 / 6)


@jitable
def transition(density: Any, random: Any, work: Workspace) -> int:
    # The proposal is one leapfrog step, and the change in kinetic energy is its Hastings term.
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    start, step = energy(work.current, work.noise), work.step_size[0]
    kick(work.noise, step, work.current.gradient)
    add_scaled(work.trial.position, work.current.position, step, work.noise)
    evaluate(density)
    kick(work.noise, step, work.trial.gradient)
    accept_or_reject(work, start - energy(work.trial, work.noise), work.uniforms[0])
    return 0


@jitable
def kick(momentum: Any, step: Any, gradient: Any) -> None:
    """Half a step of the gradient, truncated. Any function of the position keeps a step exact."""
    most = _LONGEST_DRIFT * np.sqrt(momentum.shape[-1] / (dot(gradient, gradient) + 1e-300))
    add_scaled(momentum, momentum, where(most < step / 2, most, step / 2), gradient)
