"""The kernels of a sweep, in the order of their launches. Threads stride over their items.

`box[0]` is the `Workspace`.

An exception on a device ends its thread without a word. So each stage leaves marks that the next
must overwrite, and `decide` turns a mark that is still there into a fault.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble import schedule, update
from ensemblemcmc.ensemble.device.workspace import (
    DEGENERATES,
    FAULT,
    MOVE_RAISED,
    NO_RANK,
    OMITTED,
    SWEEPS,
    UNPROPOSED,
    Shuffle,
    Sweep,
    Turn,
)
from ensemblemcmc.ensemble.schedule import Address, WalkerWords, name_words, walker_stream
from ensemblemcmc.ensemble.stages import move_to_candidate, submit
from ensemblemcmc.ensemble.update import Walker, unsigned
from ensemblemcmc.executors.devices import Box
from ensemblemcmc.rng.streams import Random, Stream, block


@jitable
def _stopped(sweep: Sweep, ticket: int) -> bool:
    """Whether an earlier kernel failed. A fault in this one does not count, so there is no race."""
    return sweep.status[FAULT] < ticket


@jitable
def _first_words(stream: Stream) -> WalkerWords:
    """Each kernel computes them again, which costs a device less than storing them."""
    return name_words(block(stream, 0))  # type: ignore[arg-type]


@cuda.jit
def choose_slots(box: Box, address: Address, groups: int, ticket: int) -> None:
    """Cut the groups, and enter each rank in the list of the slot that it takes."""
    sweep, shuffle = box[0].sweep, box[0].shuffle
    if _stopped(sweep, ticket):
        return
    walkers = len(sweep.order)
    if cuda.grid(1) == 0:
        schedule.cut_groups(sweep.edges, groups, walkers, schedule.sweep_words(address)[1])
    for rank in range(cuda.grid(1), walkers, cuda.gridsize(1)):
        stream = walker_stream(address, sweep.walker_ids[shuffle.rows_by_id[rank]])
        slot = schedule.shuffle_partner(_first_words(stream), rank)
        shuffle.choices[rank] = slot
        shuffle.links[rank] = cuda.atomic.exch(shuffle.heads, slot, rank)


@cuda.jit
def fill_slots(box: Box, ticket: int) -> None:
    sweep, shuffle = box[0].sweep, box[0].shuffle
    if _stopped(sweep, ticket):
        return
    for slot in range(cuda.grid(1), len(sweep.order), cuda.gridsize(1)):
        sweep.order[slot] = shuffle.rows_by_id[_final_rank(shuffle, slot)]


@jitable
def _final_rank(shuffle: Shuffle, slot: int) -> int:
    """The rank that the CPU's inside-out Fisher-Yates shuffle leaves in `slot`.

    There, rank r takes the slot that it chose and moves its holder to slot r. So a slot holds the
    last rank that chose it or, if none has, whoever was moved there.
    """
    before = len(shuffle.heads)
    while True:
        last, rank = NO_RANK, shuffle.heads[slot]
        while rank != NO_RANK:
            if last < rank < before:
                last = rank
            rank = shuffle.links[rank]
        if last != NO_RANK:
            return last
        slot, before = shuffle.choices[slot], slot


@functools.cache
def phase_kernel(phase: Callable[..., None]) -> Any:
    @cuda.jit
    def run_phase(box: Box, parameters: Box, turn: Turn) -> None:
        sweep, positions = box[0].sweep, box[0].walkers.positions
        if _stopped(sweep, turn.ticket):
            return
        complement = update.complement_of(positions, sweep.order, sweep.edges, turn.group)
        phase(parameters[0], complement, np.int64(cuda.grid(1)), np.int64(cuda.gridsize(1)))

    return run_phase


@functools.cache
def proposal_kernel(propose: Callable[..., float]) -> Any:
    @cuda.jit
    def propose_group(box: Box, parameters: Box, turn: Turn) -> None:
        work = box[0]
        sweep, positions, transition = work.sweep, work.walkers.positions, work.transition
        if _stopped(sweep, turn.ticket):
            return
        complement = update.complement_of(positions, sweep.order, sweep.edges, turn.group)
        for entry in range(cuda.grid(1), turn.size, cuda.gridsize(1)):
            row = unsigned(sweep.order[complement.gap_start + entry])
            stream = walker_stream(turn.address, sweep.walker_ids[row])
            random = Random(stream, _first_words(stream).move)
            walker = Walker(row, positions[row], transition.candidates[row], random)
            log_hastings = propose(parameters[0], walker, complement)
            work.batch.values[entry] = math.nan
            if submit(work, transition, row, log_hastings, entry) == entry:
                work.batch.owners[entry] = OMITTED
                cuda.atomic.add(sweep.status, DEGENERATES + turn.group, 1)

    return propose_group


@functools.lru_cache(maxsize=32)
def density_kernel(dispatcher: Any, builds: tuple[Any, ...]) -> Any:
    """`builds` keys the memo, so that a function's `recompile()` takes effect here too."""
    logdensity = cuda.jit(dispatcher.py_func, device=True)

    @cuda.jit
    def evaluate(box: Box, args: Box, turn: Turn) -> None:
        sweep, batch = box[0].sweep, box[0].batch
        if _stopped(sweep, turn.ticket):
            return
        for entry in range(cuda.grid(1), turn.size, cuda.gridsize(1)):
            if batch.owners[entry] >= 0:
                batch.values[entry] = logdensity(batch.positions[entry], *args[0])

    return evaluate


@cuda.jit
def decide(box: Box, turn: Turn) -> None:
    work = box[0]
    sweep, batch, transition = work.sweep, work.batch, work.transition
    if _stopped(sweep, turn.ticket):
        return
    for entry in range(cuda.grid(1), turn.size, cuda.gridsize(1)):
        owner, value = batch.owners[entry], batch.values[entry]
        batch.owners[entry] = UNPROPOSED
        if owner == UNPROPOSED:
            sweep.status[MOVE_RAISED] = 1
            cuda.atomic.min(sweep.status, FAULT, turn.ticket + entry)
        elif owner != OMITTED:
            row = unsigned(owner)
            transition.logdensities[row] = value
            words = _first_words(walker_stream(turn.address, sweep.walker_ids[row]))
            uniform = schedule.acceptance_uniform(words)
            if not update.is_density(value):
                cuda.atomic.min(sweep.status, FAULT, turn.ticket + entry)
            elif update.decide(work.walkers, transition, row, work.log_hastings[entry], uniform):
                move_to_candidate(work, transition, row)


@cuda.jit
def commit(box: Box, move_index: int, ticket: int) -> None:
    """Count the sweep, and clear what it used. It can no longer be rolled back."""
    sweep, shuffle, counts = box[0].sweep, box[0].shuffle, box[0].counts
    if _stopped(sweep, ticket):
        return
    thread, walkers, accepted = cuda.grid(1), len(sweep.moved), 0
    for row in range(thread, walkers, cuda.gridsize(1)):
        shuffle.heads[row] = NO_RANK
        if sweep.moved[row]:
            sweep.moved[row] = False
            counts.walker_acceptances[row] += 1
            accepted += 1
    if accepted:
        stripe = thread % counts.acceptances.shape[1]
        cuda.atomic.add(counts.acceptances, (move_index, stripe), accepted)
    if thread == 0:
        sweep.status[SWEEPS] += 1
        counts.evaluations[move_index] += walkers
        for word in range(DEGENERATES, len(sweep.status)):
            counts.evaluations[move_index] -= sweep.status[word]
            sweep.status[word] = 0
