"""What a state hands out."""

from typing import NamedTuple

import numpy as np


class Observation(NamedTuple):
    """An ensemble between two sweeps, with the last sweep's proposals, accepted or not."""

    positions: np.ndarray  # (walkers, dim)
    logdensities: np.ndarray
    candidates: np.ndarray
    candidate_logdensities: np.ndarray
    accepted: np.ndarray
    acceptance_probabilities: np.ndarray
    walker_ids: np.ndarray
    attempts: np.ndarray  # totals for each move
    acceptances: np.ndarray  # totals for each move
    move_index: int  # -1 before any sweep
    sweep_count: int

    @property
    def acceptance_rate(self) -> np.ndarray:
        """For each move; NaN for one that has not run."""
        with np.errstate(invalid="ignore"):
            return self.acceptances / self.attempts


class Draws(NamedTuple):
    """The ensemble after each stored sweep. The start is not included."""

    positions: np.ndarray  # (draws, walkers, dim)
    logdensities: np.ndarray  # (draws, walkers)
    accepted: np.ndarray  # (draws, walkers)
    move_indices: np.ndarray  # (draws,)
    walker_ids: np.ndarray  # (walkers,)

    def _first(self, count: int) -> "Draws":
        return Draws._make([*(array[:count] for array in self[:-1]), self.walker_ids])


class History(NamedTuple):
    """Arrays that a run fills in place, as in `Draws`. None stores nothing."""

    positions: np.ndarray
    logdensities: np.ndarray
    accepted: np.ndarray | None = None
    move_indices: np.ndarray | None = None
