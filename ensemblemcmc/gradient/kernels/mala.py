"""The Metropolis-adjusted Langevin algorithm."""

from dataclasses import dataclass
from typing import Any

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.dynamics import energy, leapfrog
from ensemblemcmc.gradient.kernels.metropolis import accept_or_reject
from ensemblemcmc.gradient.workspace import Workspace, copy_point, draw_normals, draw_uniforms


@dataclass(frozen=True, kw_only=True)
class MALA(Kernel):
    """Propose x + e^2 gradient / 2 + e noise, for a step size e."""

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
    copy_point(work.trial, work.current)
    leapfrog(density, work.trial, work.noise, step / 2, step)
    accept_or_reject(work, start - energy(work.trial, work.noise), work.uniforms[0])
    return 0
