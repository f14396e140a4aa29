"""The progress bar, and the limits at which a run stops."""

import sys
import time
from collections.abc import Callable
from typing import Any

from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import time_limit, warn_of

_OPEN_ENDED = "{desc}: {n:,} evaluations [{elapsed}]"
_FORECAST = "{l_bar}{bar}| {n:,} of about {total:,} evaluations [{elapsed}, {remaining} left]"


class LimitReached(Exception):
    """Its message names the limit."""


class Progress:
    """Counts evaluations, and shows the time left once their total can be estimated."""

    def __init__(
        self, is_shown: bool, max_time: float | None, max_evaluations: int = sys.maxsize
    ) -> None:
        self._max_time, self._max_evaluations = time_limit(max_time), max_evaluations
        self.deadline = time.monotonic() + self._max_time
        self.evaluations = 0
        self._counted_at, self._strides = time.monotonic(), [0.0, 0.0]  # seconds between counts
        self._is_shown = is_shown
        self._bar: Any = None

    def follow(self, sample: Callable[[], Result], caller: str) -> Result:
        """Show the bar while `sample` runs, and warn unless its result has converged."""
        if self._is_shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="searching", bar_format=_OPEN_ENDED, miniters=1)
        outcome = "failed"
        try:
            result = sample()
            self.count(result.evaluations)
            outcome = "converged" if result.converged else "not converged"
        finally:
            self.announce(outcome, None)
            if self._bar is not None:
                self._bar.close()
        warn_of(result.reasons, caller)
        return result

    @property
    def evaluations_left(self) -> int:
        return self._max_evaluations - self.evaluations

    def restart_at(self, evaluations: int) -> None:
        """Count evaluations of an earlier process, which say nothing of the present pace."""
        self.evaluations = evaluations
        if self._bar is not None:
            self._bar.n = self._bar.last_print_n = self._bar.initial = evaluations

    def count(self, evaluations: int) -> None:
        if evaluations > self.evaluations:
            now = time.monotonic()
            self._counted_at, self._strides = now, [self._strides[1], now - self._counted_at]
        self.evaluations = evaluations
        if self._bar is not None:
            if self._bar.total:  # beyond its total, tqdm has no total to format
                self._bar.total = max(self._bar.total, evaluations)
            self._bar.update(evaluations - self._bar.n)

    def pause(self, evaluations: int) -> None:
        """Count, and raise `LimitReached` if the run must stop."""
        self.count(evaluations)
        if self.evaluations_left <= 0:
            raise LimitReached(f"reached max_evaluations={self._max_evaluations:,}")
        # Begin no step that would overrun. One long stride may only have been compiling.
        if time.monotonic() + min(self._strides) >= self.deadline:
            raise LimitReached(f"reached max_time={self._max_time:g} seconds")

    def announce(self, stage: str, total: float | None) -> None:
        if self._bar is not None:
            self._bar.total = total and max(min(int(total), self._max_evaluations), self._bar.n)
            self._bar.bar_format = _FORECAST if total else _OPEN_ENDED
            self._bar.set_description_str(stage, refresh=False)
