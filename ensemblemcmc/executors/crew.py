"""Threads that share out the rows of each batch without leaving compiled code.

Waking a sleeping thread can take longer than a whole batch, so during a shift the helpers spin.
Rows are claimed from a counter. That balances uneven targets, and a helper that the operating
system keeps waiting holds nobody up. Numba's own pools are not used: one does not survive `fork`,
one is not safe between threads, and none hands back an exception.
"""

import contextvars
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import (
    atomic_add,
    atomic_load,
    atomic_replace,
    back_off,
    heed_signals,
    new_alarm,
)
from ensemblemcmc.targets.base import Evaluator

_WORDS_PER_CACHE_LINE = 16


class Board(NamedTuple):
    """Shared counters. Tickets number the rows of all batches, so none is ever reset."""

    issued: np.ndarray
    claimed: np.ndarray
    finished: np.ndarray
    ticket_of_row_zero: np.ndarray
    shift: np.ndarray  # idle helpers leave when it changes
    abandoned: np.ndarray  # set by an exception, after which the board is not used again


class _HelperFailedError(Exception):
    pass


class Crew:
    """The calling thread and `threads - 1` helpers, each with an evaluator of its own."""

    def __init__(self, own: Evaluator, new_evaluator: Callable[[], Evaluator], threads: int):
        counters = np.zeros((len(Board._fields), _WORDS_PER_CACHE_LINE), np.int64)
        self._board = Board(*counters)
        self._own = own
        self._helpers = [new_evaluator() for _ in range(threads - 1)]
        self._help = bind(_help, self._board, threads)
        self._lead = bind(_lead, self._board, threads, own.callback.handle, new_alarm())
        self._pool = ThreadPoolExecutor(threads - 1, "ensemblemcmc")
        self._process = os.getpid()
        self._failures: list[tuple[Evaluator, BaseException]] = []

    @property
    def usable(self) -> bool:
        """False after an exception, and after a fork, which threads do not survive."""
        return not self._board.abandoned[0] and self._process == os.getpid()

    def run(self, work: Callable[[Callback, int], int], steps: int) -> int:
        """Do `work` with a callback that all threads serve."""
        shift = int(self._board.shift[0])
        try:
            for helper in self._helpers:
                context = contextvars.copy_context()  # carries np.errstate
                self._pool.submit(context.run, self._serve, helper, shift)
            return work(self._lead, steps)
        except BaseException as error:
            self._board.abandoned[0] = True
            if isinstance(error, Exception):  # Ctrl-C does not wait for other threads' calls
                self.dismiss()
            if not isinstance(error, _HelperFailedError):
                raise
        finally:
            self._board.shift[0] = shift + 1
        helper, failure = self._failures[0]
        self._own.row[:] = helper.row
        raise failure

    def dismiss(self) -> None:
        """Wait until no helper can write to the batch any more."""
        self._pool.shutdown(wait=self._process == os.getpid())

    def _serve(self, helper: Evaluator, shift: int) -> None:
        try:
            self._help(helper.callback.handle, shift)
        except BaseException as error:
            self._failures.append((helper, error))
            self._board.abandoned[0] = True


@jitable
def _lead(
    start: int, stop: int, board: Board, threads: int, evaluate: int, alarm: np.ndarray
) -> int:
    """Offer rows to the helpers, work alongside them, and return when all are done."""
    first_ticket = atomic_load(board.issued)
    board.ticket_of_row_zero[0] = first_ticket - start
    atomic_add(board.issued, stop - start)
    waits = 0
    while atomic_load(board.finished) < first_ticket + stop - start:
        if atomic_load(board.abandoned):
            raise _HelperFailedError
        if not _take_rows(board, threads, evaluate):
            waits += 1
            back_off(waits)
            heed_signals(alarm)
    return 0


@jitable
def _help(evaluate: int, shift: int, board: Board, threads: int) -> int:
    waits = 0
    while atomic_load(board.shift) == shift and not atomic_load(board.abandoned):
        waits = 0 if _take_rows(board, threads, evaluate) else waits + 1
        back_off(waits)
    return 0


@jitable
def _take_rows(board: Board, threads: int, evaluate: int) -> bool:
    """Claim and evaluate some rows, fewer as the batch runs out. False if none were left."""
    ticket = atomic_load(board.claimed)
    left = atomic_load(board.issued) - ticket
    if left <= 0:
        return False
    count = max(1, left // (4 * threads))
    if atomic_replace(board.claimed, ticket, ticket + count):
        first_row = ticket - board.ticket_of_row_zero[0]
        for row in range(first_row, first_row + count):
            if atomic_load(board.abandoned):
                return True
            call(evaluate, row, row + 1)
        atomic_add(board.finished, count)
    return True
