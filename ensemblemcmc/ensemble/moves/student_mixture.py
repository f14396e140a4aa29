"""The independence move with a mixture of Student t distributions."""

import math

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, Layout
from ensemblemcmc.ensemble.moves.student_base import StudentBase
from ensemblemcmc.ensemble.moves.student_density import Students, draw, log_density, pick_component
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker


class StudentMixtureMove(StudentBase):
    """Replace a walker by an independent draw from a fixed mixture of t distributions.

    `mean` has shape (components, dim), and `cholesky` (components, dim, dim). `weights` are
    relative, and equal by default. It suits skewed, curved and multimodal targets, and carries
    walkers between modes. Alone it cannot reach what the mixture misses: add a local move.
    """

    def kernel(self, layout: Layout) -> Kernel:
        return Kernel(propose, self.students(layout))


@jitable
def propose(students: Students, walker: Walker, complement: Complement) -> float:
    here = log_density(students, walker.row, walker.position)
    if math.isnan(here):
        return DEGENERATE
    component = pick_component(walker, students.weights)
    dof = students.dofs[component]
    draw(students, walker, component, 0.0, dof, dof)
    return here - log_density(students, walker.row, walker.candidate)
