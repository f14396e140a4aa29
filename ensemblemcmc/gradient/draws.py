"""What a run of chains yields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemblemcmc.gradient.drivers.base import Output
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.workspace import (
    ACCEPTANCE,
    DIVERGING,
    ENERGY,
    EVALUATIONS,
    LOGDENSITY,
    STEP_SIZE,
    TREE_DEPTH,
)

# By ArviZ's names.
_STATISTICS = {
    "acceptance_rate": (ACCEPTANCE, np.float64),
    "diverging": (DIVERGING, np.bool_),
    "n_steps": (EVALUATIONS, np.int64),
    "step_size": (STEP_SIZE, np.float64),
    "energy": (ENERGY, np.float64),
    "tree_depth": (TREE_DEPTH, np.int64),
}
_OF_EVERY_KERNEL = "acceptance_rate", "diverging", "n_steps", "step_size"


class Draws(NamedTuple):
    """In the user's coordinates. Every array's shape starts with (draws, chains).

    With thinning, a draw's statistics cover the steps since the last: their mean acceptance,
    whether any diverged, and all their evaluations ("n_steps").
    """

    positions: np.ndarray
    logdensities: np.ndarray
    statistics: dict[str, np.ndarray]

    @classmethod
    def of(cls, output: Output, kernel: Kernel) -> "Draws":
        columns = {name: _STATISTICS[name] for name in _OF_EVERY_KERNEL + kernel.statistics}
        reports = output.reports
        statistics: dict[str, np.ndarray]
        statistics = {name: reports[..., i].astype(kind) for name, (i, kind) in columns.items()}
        return cls(output.vectors[:, :, 0], reports[..., LOGDENSITY].copy(), statistics)

    @classmethod
    def concatenate(cls, parts: Sequence["Draws"]) -> "Draws":
        """One after another, with the statistics that all of them have."""
        positions, logdensities, statistics = zip(*parts, strict=True)
        shared = [name for name in statistics[0] if all(name in each for each in statistics)]
        joined = {name: np.concatenate([each[name] for each in statistics]) for name in shared}
        return cls(np.concatenate(positions), np.concatenate(logdensities), joined)
