"""Warnings about a run that goes on but gets nowhere."""

import numpy as np

from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.workspace import Tally
from ensemblemcmc.reporting import warn

_FIRST_LOOK_SWEEPS = 32
_LEAST_ATTEMPTS = 500
_LEAST_ACCEPTANCE = 1e-3
_LEAST_EVALUATED = 0.5


class StalledWarning(RuntimeWarning):
    """A move or a walker makes no progress, so the draws may not represent the target."""


class Watch:
    """Looks at what happened since its last look, each time the sweep count has doubled."""

    def __init__(self, mixture: MoveMixture, tally: Tally) -> None:
        self._moves, self._tally = mixture.moves, tally
        self._seen = self._counts()
        self._reported: set[object] = set()
        self.next_look = int(tally.sweep_count[0]) + _FIRST_LOOK_SWEEPS

    def _counts(self) -> np.ndarray:
        tally = self._tally
        return np.column_stack([tally.attempts, tally.acceptances, tally.evaluations])

    def look(self, logdensities: np.ndarray, walker_ids: np.ndarray) -> None:
        sweeps, counts = int(self._tally.sweep_count[0]), self._counts()
        self.next_look = 2 * sweeps
        for index, (attempts, accepted, evaluated) in enumerate(counts - self._seen):
            if attempts < max(_LEAST_ATTEMPTS, _FIRST_LOOK_SWEEPS * len(walker_ids)):
                continue
            self._seen[index], move = counts[index], self._moves[index]
            if evaluated < _LEAST_EVALUATED * attempts:
                failed = f"could not make {attempts - evaluated:,} of its last {attempts:,}"
                self._warn(index, f"{move} {failed} proposals. Spread the walkers, or add more")
            elif accepted < _LEAST_ACCEPTANCE * attempts:
                stalled = f"accepted {accepted:,} of its last {attempts:,} proposals"
                self._warn(index, f"{move} {stalled}. Check the start, or use another move")
        outside = walker_ids[logdensities == -np.inf]
        if len(outside):
            self._warn(
                "outside",
                f"walkers {np.array2string(outside, separator=', ', threshold=20)} still have a "
                f"log density of -inf after {sweeps:,} sweeps. Start them inside the support",
            )

    def _warn(self, subject: object, message: str) -> None:
        if subject not in self._reported:
            self._reported.add(subject)
            warn(message, StalledWarning)
