"""What `fit` was asked for, checked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.diagnostics.convergence import FEWEST_TIMES
from ensemblemcmc.diagnostics.inputs import parameter_names
from ensemblemcmc.ensemble.validation import as_positions
from ensemblemcmc.targets.bounds import Bounds, as_bounds, require_inside

_USUAL_WALKERS, _FEWEST_WALKERS = 32, 16


class Problem(NamedTuple):
    start: np.ndarray  # (points, dim)
    bounds: Bounds
    names: tuple[str, ...]
    walkers: int
    ess: float

    @property
    def needed_ess(self) -> float:
        """The gate also asks for a number of autocorrelation times from each walker."""
        return max(self.ess, FEWEST_TIMES * self.walkers)

    @property
    def usual_budget(self) -> int:
        """The default limit on evaluations."""
        return int(250 * (len(self.names) + 4) * max(self.needed_ess, 2000))


def as_problem(
    initial: Any, bounds: Any, names: Iterable[str] | None, walkers: int | None, ess: float
) -> Problem:
    is_point = not np.iterable(initial) or not any(map(np.iterable, initial))
    start = as_positions(np.reshape(initial, (1, -1)) if is_point else initial, np.float64)
    points, dim = start.shape
    names = parameter_names(names, dim)
    limits = as_bounds(bounds, dim, names)
    require_inside(limits, start[0] if is_point else start, names)
    finite_number("ess", ess, above=0)
    fewest = max(_FEWEST_WALKERS, 2 * dim)
    if walkers is None:
        walkers = points if points >= fewest else max(_USUAL_WALKERS, fewest)
    return Problem(start, limits, names, whole_number("walkers", walkers, fewest), float(ess))
