"""A run's time budget, the seconds that each stage takes, and its lines of progress."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from ensemblemcmc.gw.errors import SlowSetupError

_PIECE_SECONDS = 0.1


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self, minutes: float, progress: bool) -> None:
        self.stages: defaultdict[str, float] = defaultdict(float)
        self._started, self._seconds, self._progress = perf_counter(), 60 * minutes, progress

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._started

    def say(self, text: str) -> None:
        if self._progress:
            print(f"[{self.elapsed:7.2f} s] {text}", file=sys.stderr, flush=True)

    def enforce(self) -> None:
        if self.elapsed > self._seconds:
            raise OutOfTime

    def enforce_in_setup(self) -> None:
        if self.elapsed > self._seconds:
            raise SlowSetupError(
                f"the setup used up max_minutes = {self._seconds / 60:g}. Raise that limit"
            )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            self.stages[name] += perf_counter() - started

    def pieces(self, steps: int) -> Iterator[int]:
        """Divide steps into pieces so short that the budget is kept however slow a step is."""
        size = 1
        while steps:
            self.enforce()
            size, started = min(size, steps), perf_counter()
            yield size
            steps -= size
            size *= 4 if perf_counter() - started < _PIECE_SECONDS else 1
