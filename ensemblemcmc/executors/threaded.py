"""Threads, used only while they are measurably faster."""

import contextlib
import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numba

from ensemblemcmc.checks import whole_number
from ensemblemcmc.compiling.callbacks import Callback
from ensemblemcmc.executors.base import Executor, Item, Result
from ensemblemcmc.executors.crew import Crew
from ensemblemcmc.targets.base import Batch, Evaluator, Target

# Below these times for a step, and for a step per row of the batch, threads cannot pay.
_CHEAP_STEP, _CHEAP_ROW = 40e-6, 0.5e-6
_TRIAL_SECONDS = 2e-3
_CHEAP_RECHECK_SECONDS = 0.1
_REQUIRED_SPEEDUP = 1.1
# The leader runs this many times as long as the last trial lost; longer with each trial it wins.
_LEAST_PATIENCE, _MOST_PATIENCE = 8, 256


@dataclass(frozen=True)
class ThreadedExecutor(Executor):
    """Evaluates the target in several threads, by default one for each available core.

    The target must be safe to call concurrently. A Numba function runs in parallel as it is; a
    Python function only while it releases the GIL. Results equal the serial ones bit for bit.
    """

    threads: int | None = None

    def __post_init__(self) -> None:
        if self.threads is not None:
            whole_number("threads", self.threads, minimum=1)

    @property
    def _size(self) -> int:
        # On this layer Numba aborts the process if two threads call `parallel=True` functions.
        with contextlib.suppress(ValueError):  # no such function has been loaded
            if numba.threading_layer() == "workqueue":
                return 1
        return int(self.threads or numba.config.NUMBA_NUM_THREADS)

    def evaluator(self, target: Target, batch: Batch) -> Evaluator:
        threads = min(self._size, len(batch.values))
        if threads == 1 or not target.divisible:
            return target.evaluator(batch)
        return _RacingEvaluator(target, batch, threads)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self._size) as pool:
            return list(pool.map(function, items))


class _RacingEvaluator(Evaluator):
    """Runs the faster of one thread and many, and now and then gives the other a short trial."""

    def __init__(self, target: Target, batch: Batch, threads: int) -> None:
        serial = target.evaluator(batch)
        super().__init__(serial.callback, serial.row)
        self._new_crew = partial(Crew, serial, partial(target.evaluator, batch), threads)
        self._crew: Crew | None = None
        self._cheap_pace = max(_CHEAP_STEP, _CHEAP_ROW * len(batch.values))
        self._threads_lead = False
        self._pace = {False: math.inf, True: math.inf}  # seconds a step, by whether threaded
        self._patience = _LEAST_PATIENCE
        self._until_trial = _TRIAL_SECONDS

    def run(self, work: Callable[[Callback, int], int], steps: int) -> int:
        if self._crew and not self._crew.usable:
            self._crew.dismiss()
            self._crew = None
        leader = self._threads_lead
        if self._until_trial <= 0 and not leader and self._pace[leader] < self._cheap_pace:
            self._until_trial = _CHEAP_RECHECK_SECONDS
        if self._until_trial > 0:
            done = self._timed(work, steps, self._until_trial, leader)
            self._until_trial -= done * self._pace[leader]
        else:
            done = self._timed(work, steps, _TRIAL_SECONDS, not leader)
            self._judge()
        return done

    def _timed(
        self, work: Callable[[Callback, int], int], steps: int, seconds: float, threaded: bool
    ) -> int:
        steps = min(steps, int(seconds / self._pace[threaded]) + 1)
        if threaded and not self._crew:
            self._crew = self._new_crew()
        start = perf_counter()
        done = (
            self._crew.run(work, steps) if threaded and self._crew else work(self.callback, steps)
        )
        self._pace[threaded] = (perf_counter() - start) / done
        return done

    def _judge(self) -> None:
        threads_lead = self._pace[True] * _REQUIRED_SPEEDUP < self._pace[False]
        if threads_lead == self._threads_lead:
            self._patience = min(4 * self._patience, _MOST_PATIENCE)
        else:
            self._patience = _LEAST_PATIENCE
        self._threads_lead = threads_lead
        self._until_trial = self._patience * max(_TRIAL_SECONDS, self._pace[not threads_lead])
