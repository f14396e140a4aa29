"""The sweep loop on the CPU. It sees moves, targets and histories only as callbacks."""

from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals, now_ns
from ensemblemcmc.ensemble import schedule
from ensemblemcmc.ensemble.schedule import Schedule
from ensemblemcmc.ensemble.update import unsigned
from ensemblemcmc.ensemble.workspace import Sweep, Tally, address_of
from ensemblemcmc.rng.streams import block

MOVE = np.dtype([("groups", np.int64), ("propose", np.int64), ("decide", np.int64)], align=True)

# The loop returns this often, for progress bars, time limits and checkpoints.
_PAUSE_INTERVAL_NS = 100_000_000


class Program(NamedTuple):
    schedule: Schedule
    moves: np.ndarray  # MOVE records
    publish: int  # handle of the callback that copies transition 1 over transition 0


@jitable
def run_sweeps(evaluate: int, sweeps: int, program: Program, sweep: Sweep, tally: Tally) -> int:
    """Run up to `sweeps` sweeps, and at least one. Returns how many."""
    cursor, pause, done = sweep.cursor[0], now_ns() + _PAUSE_INTERVAL_NS, 0
    cursor["slot"] = 0
    while done == 0 or (done < sweeps and now_ns() < pause):
        heed_signals(sweep.alarm)
        move_index = _begin(program, sweep, tally.sweep_count[0])
        move, evaluations = program.moves[move_index], 0
        for group in range(move["groups"]):
            length = call(move["propose"], group, 0)
            while length:
                call(evaluate, 0, length)
                evaluations += length
                length = call(move["decide"], group, length)
        _commit(sweep, tally, move_index, evaluations)
        done += 1
    if cursor["slot"]:
        call(program.publish, 0, 0)
        cursor["slot"] = 0
    return done


@jitable
def _begin(program: Program, sweep: Sweep, sweep_count: int) -> int:
    """Choose the move, draw each walker's first block, and split the walkers into groups."""
    cursor, address = sweep.cursor[0], address_of(sweep)
    cursor["slot"] ^= 1
    cursor["in_sweep"] = True
    move_word, size_word = schedule.sweep_words(address)
    move_index = schedule.choose_move(program.schedule, sweep_count, move_word)
    walkers = len(sweep.order)
    schedule.cut_groups(sweep.edges, program.moves[move_index]["groups"], walkers, size_word)
    for row in range(walkers):
        sweep.moved[row] = False
        words = block(schedule.walker_stream(address, sweep.walker_ids[row]), 0)
        for i in range(len(words)):
            sweep.words[row, i] = words[i]
    for rank in range(walkers):
        row = sweep.rows_by_id[rank]
        named = schedule.name_words(sweep.words[unsigned(row)])
        slot = unsigned(schedule.shuffle_partner(named, rank))
        sweep.order[rank] = sweep.order[slot]
        sweep.order[slot] = row
    return move_index


@jitable
def _commit(sweep: Sweep, tally: Tally, move_index: int, evaluations: int) -> None:
    """Count the sweep and store it. Nothing here can raise, so it happens whole or not at all."""
    cursor, accepted = sweep.cursor[0], 0
    for row in range(len(sweep.moved)):
        accepted += sweep.moved[row]
        sweep.acceptances[row] += sweep.moved[row]
    tally.sweep_count[0] += 1
    tally.move_index[0] = move_index
    tally.attempts[move_index] += len(sweep.moved)
    tally.acceptances[move_index] += accepted
    tally.evaluations[move_index] += evaluations
    cursor["step"] += 1
    cursor["in_sweep"] = False
    if cursor["recorder"]:
        draws, surplus = divmod(tally.sweep_count[0] - cursor["first_sweep"], cursor["thin"])
        if surplus == 0:
            call(cursor["recorder"], draws - 1, 0)
