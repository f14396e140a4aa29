"""Underdamped Langevin dynamics, without a Metropolis test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.dynamics import energy, has_diverged
from ensemblemcmc.gradient.kernels.mala import MALA
from ensemblemcmc.gradient.vectors import add_scaled, blend, where
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    DIVERGING,
    Workspace,
    copy_point,
    copy_point_where,
    draw_normals,
    evaluate,
)


@dataclass(frozen=True, kw_only=True)
class UnderdampedLangevin(Kernel):
    """The BAOAB scheme. **Its draws are biased**, by a term in the square of the step size.

    It is exact for a normal target. With no acceptance rate of its own, it is warmed up by MALA,
    and takes the step size at which that reaches `target_acceptance`. A step that diverges or
    leaves the support is undone, and the momentum is reversed.
    """

    friction: float = 1.0
    target_acceptance: float = 0.9

    notes = (
        "Underdamped Langevin has no Metropolis test, so its draws are biased however long it "
        "runs. Halving the step size should quarter the bias; NUTS has none.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        finite_number("friction", self.friction, above=0)

    def program(self, work: Workspace) -> tuple[Any, ...]:
        return transition, float(self.friction)

    def for_tuning(self) -> Kernel:
        return MALA(target_acceptance=self.target_acceptance)


@jitable
def transition(density: Any, random: Any, work: Workspace, friction: float) -> int:
    draw_normals(random, 0)
    current, trial, momentum, half = work.current, work.trial, work.momentum, work.step_size[0] / 2
    start, kept = energy(current, momentum), np.exp(-2 * half * friction)
    copy_point(trial, current)
    add_scaled(momentum, momentum, half, current.gradient)
    add_scaled(trial.position, trial.position, half, momentum)
    blend(momentum, kept, momentum, np.sqrt(1 - kept * kept), work.noise)
    add_scaled(trial.position, trial.position, half, momentum)
    evaluate(density)
    add_scaled(work.noise, momentum, half, trial.gradient)
    diverging = where(has_diverged(energy(trial, work.noise) - start), 1.0, 0.0)
    copy_point_where(diverging == 0, current, trial)
    blend(momentum, 1 - 2 * diverging, momentum, half * (1 - diverging), current.gradient)
    work.report[ACCEPTANCE], work.report[DIVERGING] = 1 - diverging, diverging
    return 0
