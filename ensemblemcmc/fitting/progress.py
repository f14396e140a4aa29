"""The progress bar, and the limits at which a run stops."""

import time
from typing import Any

_OPEN_ENDED = "{desc}: {n:,} evaluations [{elapsed}]"
_FORECAST = "{l_bar}{bar}| {n:,} of about {total:,} evaluations [{elapsed}, {remaining} left]"


class LimitReached(Exception):
    """Its message names the limit."""


class Progress:
    """Counts evaluations, and shows the time left once their total can be estimated."""

    def __init__(self, is_shown: bool, max_time: float, max_evaluations: int) -> None:
        self._deadline = time.monotonic() + max_time
        self._max_time, self._max_evaluations = max_time, max_evaluations
        self.evaluations = 0
        self._counted_at, self._strides = time.monotonic(), [0.0, 0.0]  # seconds between counts
        self._bar: Any = None
        if is_shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="searching", bar_format=_OPEN_ENDED, miniters=1)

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

    def enforce(self) -> None:
        if self.evaluations_left <= 0:
            raise LimitReached(f"reached max_evaluations={self._max_evaluations:,}")
        # Begin no sweep that would overrun. One long stride may only have been compiling.
        if time.monotonic() + min(self._strides) >= self._deadline:
            raise LimitReached(f"reached max_time={self._max_time:g} seconds")

    def announce(self, stage: str, total: float | None) -> None:
        if self._bar is not None:
            self._bar.total = total and max(min(int(total), self._max_evaluations), self._bar.n)
            self._bar.bar_format = _FORECAST if total else _OPEN_ENDED
            self._bar.set_description_str(stage, refresh=False)

    def close(self, outcome: str) -> None:
        self.announce(outcome, None)
        if self._bar is not None:
            self._bar.close()
