"""The t-preconditioned Crank-Nicolson move."""

import math
from dataclasses import dataclass, field

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, Layout
from ensemblemcmc.ensemble.moves.student_base import StudentBase
from ensemblemcmc.ensemble.moves.student_density import (
    Students,
    draw,
    log_density,
    pick_component,
    squared_radius,
)
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker


@dataclass(frozen=True, eq=False, repr=False)
class CrankNicolsonMove(StudentBase):
    """Renew a fraction `step` of a walker's position, in a way that preserves a t distribution.

    Only the target's departure from that distribution causes rejections, so the step need not
    shrink with the dimension. Grumitt, Karamanis and Seljak (2024), "Sequential Kalman tuning of
    the t-preconditioned Crank-Nicolson algorithm". With a mixture, the walker moves within a
    component drawn by its share of the density there, which preserves the mixture.
    """

    step: float = field(default=0.5, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        finite_number("step", self.step, above=0, at_most=1)

    def kernel(self, layout: Layout) -> Kernel:
        return Kernel(propose, (self.students(layout), float(self.step)))


@jitable
def propose(parameters: tuple[Students, float], walker: Walker, complement: Complement) -> float:
    students, step = parameters
    here = log_density(students, walker.row, walker.position)
    if math.isnan(here):
        return DEGENERATE
    component = pick_component(walker, students.shares[walker.row])
    # A t is a Gaussian of random scale. Draw that scale given the position, then step within it.
    dof = students.dofs[component]
    spread = step * step * (dof + squared_radius(students, walker.row, component))
    memory = math.sqrt(1 - step * step)
    draw(students, walker, component, memory, spread, dof + len(walker.position))
    return here - log_density(students, walker.row, walker.candidate)
