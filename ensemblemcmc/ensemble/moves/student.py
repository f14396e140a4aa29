"""The independence move with one Student t distribution."""

from ensemblemcmc.ensemble.moves.student_mixture import StudentMixtureMove


class StudentTMove(StudentMixtureMove):
    """Replace a walker by an independent draw from a fixed t distribution.

    `mean` has shape (dim,), and `cholesky` is the lower root of the scale matrix. The move mixes
    fast only if its tails are as heavy as the target's (Mengersen and Tweedie 1996): lower `dof`
    makes them heavier.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean.ndim != 1:
            raise ValueError("StudentTMove takes one mean. For several, use StudentMixtureMove")
