"""Hamiltonian Monte Carlo with a fixed number of steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.dynamics import energy, has_diverged, leapfrog
from ensemblemcmc.gradient.kernels.metropolis import accept_or_reject
from ensemblemcmc.gradient.vectors import where
from ensemblemcmc.gradient.workspace import (
    DIVERGING,
    ENERGY,
    Workspace,
    copy_point,
    draw_normals,
    draw_uniforms,
)


@dataclass(frozen=True, kw_only=True)
class HMC(Kernel):
    """Take `steps` leapfrog steps, and accept or reject the end.

    Each trajectory shortens its step by a random share of up to `jitter`. Without that, one that
    lasts about a period of the target returns to where it began.
    """

    steps: int = 8
    jitter: float = 0.5

    statistics = ("energy",)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "steps", whole_number("steps", self.steps, minimum=1))
        finite_number("jitter", self.jitter, at_least=0, below=1)

    def program(self, work: Workspace) -> tuple[Any, ...]:
        return transition, self.steps, float(self.jitter)


@jitable
def transition(density: Any, random: Any, work: Workspace, steps: int, jitter: float) -> int:
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    step = work.step_size[0] * (1 - jitter * work.uniforms[1])
    try_trajectory(density, work, steps, step / 2, step, work.uniforms[0])
    return 0


@jitable
def try_trajectory(
    density: Any, work: Workspace, steps: int, kick: Any, drift: Any, uniform: Any
) -> None:
    """Set out with `work.noise` as the momentum, and accept or reject the end."""
    trial, momentum = work.trial, work.noise
    start = energy(work.current, momentum)
    copy_point(trial, work.current)
    for _ in range(steps):
        leapfrog(density, trial, momentum, kick, drift)
        # Once outside the support, the trajectory turns to NaN and the target is not called again.
        drift = where(np.isfinite(trial.value[0]), drift, np.nan)
    error = energy(trial, momentum) - start
    accept_or_reject(work, -error, uniform)
    work.report[DIVERGING] = has_diverged(error)
    work.report[ENERGY] = start
