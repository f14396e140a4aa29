"""Random-walk Metropolis."""

from dataclasses import dataclass
from typing import Any

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.metropolis import accept_or_reject
from ensemblemcmc.gradient.vectors import add_scaled
from ensemblemcmc.gradient.workspace import Workspace, draw_normals, draw_uniforms, evaluate


@dataclass(frozen=True, kw_only=True)
class RandomWalk(Kernel):
    """Propose a normal step. No gradient is computed, so the density need not have one."""

    target_acceptance: float = 0.234

    needs_gradient = False

    def program(self, work: Workspace) -> tuple[Any, ...]:
        return (transition,)

    def first_step_size(self, dim: int) -> float:
        return 2.38 / dim**0.5


@jitable
def transition(density: Any, random: Any, work: Workspace) -> int:
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    add_scaled(work.trial.position, work.current.position, work.step_size[0], work.noise)
    evaluate(density)
    accept_or_reject(work, work.trial.value[0] - work.current.value[0], work.uniforms[0])
    return 0
