"""A group's update on the CPU, as the two stages on either side of the target.

`propose(group, 0)` fills the batch and returns its length. After the target has run,
`decide(group, length)` settles those walkers. It returns 0, or, for a move that needs several
rounds, the length of a further batch.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals
from ensemblemcmc.ensemble import update
from ensemblemcmc.ensemble.schedule import Address, acceptance_uniform, name_words, walker_stream
from ensemblemcmc.ensemble.update import Complement, Transition, Walker, unsigned
from ensemblemcmc.ensemble.workspace import Workspace, address_of, running_transition
from ensemblemcmc.rng.streams import Random

# Proposals in this many coordinates pass between two looks for Ctrl-C.
_COORDINATES_PER_LOOK = 4096


class Stages(NamedTuple):
    propose: Callback
    decide: Callback


class InvalidDensityError(Exception):
    """The batch holds a NaN or +inf. The driver replaces this with a message for users."""


def bind_stage(stage: Callable[..., int], work: Workspace, *data: Any) -> Callback:
    """`stage(group, length, work, *data)`, compiled unless Numba lacks the dtype."""
    if max(array.itemsize for array in work.walkers) <= 8:
        return bind(stage, work, *data)

    def uncompiled(group: int, length: int) -> int:
        with np.errstate(all="ignore"):
            return int(stage(group, length, work, *data))

    return bind_python(uncompiled)


@functools.cache
def proposal_stage(
    propose: Callable[..., float], phases: tuple[Callable[..., None], ...]
) -> Callable[..., int]:
    """The stage that runs a kernel's `phases`, then its `propose` for each walker of the group."""
    prepare = in_sequence(phases)

    @jitable
    def propose_group(group: int, _: int, work: Workspace, parameters: Any) -> int:
        sweep, positions = work.sweep, work.walkers.positions
        address, transition = address_of(sweep), running_transition(work)
        complement = update.complement_of(positions, sweep.order, sweep.edges, group)
        prepare(parameters, complement, sweep.alarm)
        length = coordinates = 0
        for slot in range(sweep.edges[group], sweep.edges[group + 1]):
            walker = walker_at(work, transition, address, sweep.order[unsigned(slot)])
            log_hastings = propose(parameters, walker, complement)
            length = submit(work, transition, walker.row, log_hastings, length)
            coordinates += positions.shape[1]
            if coordinates >= _COORDINATES_PER_LOOK:
                coordinates = 0
                heed_signals(sweep.alarm)
        return length

    return propose_group


@jitable
def _nothing(parameters: Any, complement: Complement, alarm: np.ndarray) -> None:
    pass


def in_sequence(phases: tuple[Callable[..., None], ...]) -> Callable[..., None]:
    """One function `(parameters, complement, alarm)` that runs all of a kernel's phases."""
    if not phases:
        return _nothing
    phase, later_phases = phases[0], in_sequence(phases[1:])

    @jitable
    def run_phases(parameters: Any, complement: Complement, alarm: np.ndarray) -> None:
        lanes = 1 + complement.positions.shape[1] // 64
        for lane in range(lanes):
            phase(parameters, complement, lane, lanes)
            heed_signals(alarm)
        later_phases(parameters, complement, alarm)

    return run_phases


@jitable
def walker_at(work: Workspace, transition: Transition, address: Address, row: int) -> Walker:
    row = unsigned(row)
    stream = walker_stream(address, work.sweep.walker_ids[row])
    random = Random(stream, name_words(work.sweep.words[row]).move)
    return Walker(row, work.walkers.positions[row], transition.candidates[row], random)


@jitable
def submit(
    work: Workspace, transition: Transition, row: int, log_hastings: float, length: int
) -> int:
    """Append the walker's candidate to the batch unless it is degenerate. Returns the length."""
    candidate, entry = transition.candidates[row], unsigned(length)
    if not update.copy_if_proper(candidate, log_hastings, work.batch.positions[entry]):
        update.stay(work.walkers, transition, row)
        return length
    work.batch.owners[entry] = row
    work.log_hastings[entry] = log_hastings
    return length + 1


@jitable
def receive(work: Workspace, transition: Transition, entry: int) -> int:
    """Take a value from the batch as its walker's candidate density. Returns the walker's row."""
    row, value = unsigned(work.batch.owners[entry]), work.batch.values[entry]
    if not update.is_density(value):
        raise InvalidDensityError
    transition.logdensities[row] = value
    return row


@jitable
def move_to_candidate(work: Workspace, transition: Transition, row: int) -> None:
    """Move a walker, at most once in a sweep, in an order that can be undone at any point."""
    update.copy(work.walkers.positions[row], work.previous.positions[row])
    work.previous.logdensities[row] = work.walkers.logdensities[row]
    work.sweep.moved[row] = True
    update.take_candidate(work.walkers, transition, row)


@jitable
def decide_group(group: int, length: int, work: Workspace) -> int:
    """The Metropolis-Hastings stage."""
    transition, accepted = running_transition(work), 0
    # Listing the accepted walkers first keeps an unpredictable branch away from the slow `exp`.
    for entry in range(length):
        row = receive(work, transition, entry)
        uniform = acceptance_uniform(name_words(work.sweep.words[row]))
        work.batch.owners[unsigned(accepted)] = row
        accepted += update.decide(work.walkers, transition, row, work.log_hastings[entry], uniform)
    for entry in range(accepted):
        move_to_candidate(work, transition, unsigned(work.batch.owners[entry]))
    return 0
