"""The evaluations made outside windows, which a resumed run replays instead of repeating."""

from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.update import Walkers

_SCAN = np.dtype([("sum", float), ("value", float)])  # the sum is to recognize a position by


class Outcome(NamedTuple):
    """Of some sweeps with one move."""

    walkers: Walkers
    acceptance: float
    jump: float  # the mean progress of an update
    evaluations: int


class Ledger:
    """Searches, audits and trials are deterministic, so what they were given is all their state.

    It covers the time since the present window's plan was made.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._scans: list[np.ndarray] = []
        self._waiting = np.empty(0, _SCAN)  # to be replayed
        self.trials: dict[tuple[Any, ...], Outcome] = {}

    @property
    def scans(self) -> np.ndarray:
        return np.concatenate([*self._scans, self._waiting])

    def replay(self, positions: np.ndarray) -> np.ndarray | None:
        """The earlier run's values at `positions`, if those are what it evaluated next."""
        rows = self._waiting[: len(positions)]
        if not len(rows) or not np.array_equal(rows["sum"], positions.sum(axis=1)):
            self._waiting = rows[:0]
            return None
        self._scans.append(rows)
        self._waiting = self._waiting[len(rows) :]
        return rows["value"]

    def enter(self, positions: np.ndarray, values: np.ndarray) -> None:
        rows = np.empty(len(values), _SCAN)
        rows["sum"], rows["value"] = positions.sum(axis=1), values
        self._scans.append(rows)

    def to_record(self) -> dict[str, Any]:
        return {"scans": self.scans, "trials": self.trials}

    def restore(self, record: dict[str, Any]) -> None:
        self._waiting = record["scans"]
        for key, (walkers, *measures) in record["trials"].items():
            self.trials[key] = Outcome(Walkers(*walkers), *measures)
