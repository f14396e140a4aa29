"""Spot checks of a traced density against the function itself, at points that a sampler visits.

The starting points cannot vouch for a branch that they do not take, nor for data edited later.
"""

import threading

import numpy as np

from ensemblemcmc.targets.gradients.checking import Probe

FIRST_INTERVAL, GROWTH = 500, 4  # evaluations between checks, and how that grows
RETRY_INTERVAL, MOST_STRIKES = 40, 3  # the end of one diverging trajectory proves nothing
NEGLIGIBLE = 1e-3  # in the log density

#: Threads share a compiled gradient, but the function behind it need not be safe for threads.
ONE_AT_A_TIME = threading.RLock()


class Audit:
    """Compiled code counts `countdown` down, and calls this at zero."""

    def __init__(
        self, probe: Probe, position: np.ndarray, value: np.ndarray, precision: float
    ) -> None:
        self._probe, self._position, self._value = probe, position, value
        self._precision = precision
        self._interval, self._strikes = FIRST_INTERVAL, 0
        self.countdown = np.array([FIRST_INTERVAL])

    def __call__(self, _: int, __: int) -> int:
        traced = self._value[0]
        if not np.isfinite(traced):
            self.countdown[0] = RETRY_INTERVAL
            return 0
        with ONE_AT_A_TIME, np.errstate(all="ignore"):
            (expected,) = self._probe(self._position[None])
            self._strikes = self._strikes + 1 if self._contradicts(traced, expected) else 0
        if self._strikes == MOST_STRIKES:
            raise RuntimeError(
                f"at {np.array2string(self._position, threshold=12)} the log density gives "
                f"{expected}, but its trace gives {traced}. If its data have been edited, start a "
                'new run. If not, pass your own gradient, or gradient="differences"'
            )
        if not self._strikes:
            self._interval *= GROWTH
        self.countdown[0] = RETRY_INTERVAL if self._strikes else self._interval
        return 0

    def _contradicts(self, traced: float, expected: float) -> bool:
        gap, precision = abs(traced - expected), self._precision
        if gap <= NEGLIGIBLE + precision**0.5 * abs(traced):
            return False
        if not np.isfinite(expected):
            return True
        # An ill-conditioned density differs as much from itself, a few roundings away.
        nearby = np.outer(1 + np.array([-16, -8, 8, 16]) * precision, self._position)
        noise = np.ptp([expected, *self._probe(nearby)])
        return bool(gap > 100 * noise)
