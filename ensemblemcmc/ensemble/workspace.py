"""The arrays of an ensemble on the CPU, allocated once."""

from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import new_alarm
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.targets.base import Batch

CURSOR = np.dtype(
    [
        ("family", np.int64),
        ("key", np.uint64, 4),
        ("step", np.int64),  # the address of the running sweep, or else of the next
        ("slot", np.int64),  # which of the two transitions the running sweep writes
        ("in_sweep", np.int64),
        ("recorder", np.int64),  # handle of the callback that stores a draw, or 0
        ("thin", np.int64),
        ("first_sweep", np.int64),  # the sweep count at which the history begins
    ],
    align=True,
)


class Tally(NamedTuple):
    """Counts over completed sweeps, on the host. Scalars are arrays of one element."""

    sweep_count: np.ndarray
    move_index: np.ndarray
    attempts: np.ndarray  # for each move
    acceptances: np.ndarray  # for each move
    evaluations: np.ndarray  # for each move


class Sweep(NamedTuple):
    """The state of the running sweep that does not depend on a dtype."""

    cursor: np.ndarray  # one CURSOR record
    walker_ids: np.ndarray
    rows_by_id: np.ndarray
    words: np.ndarray  # (walkers, 4): block 0 of each walker's stream
    order: np.ndarray
    edges: np.ndarray
    moved: np.ndarray  # the walkers that a rollback must restore
    acceptances: np.ndarray  # for each walker, over completed sweeps
    alarm: np.ndarray


class Workspace(NamedTuple):
    """All that the stages of a move work on."""

    sweep: Sweep
    walkers: Walkers
    previous: Walkers  # where the walkers in `sweep.moved` stood when the sweep began
    # Sweeps alternate between the two, so that the last complete one is always intact.
    transitions: tuple[Transition, Transition]
    batch: Batch
    log_hastings: np.ndarray  # for each entry of the batch


@jitable
def address_of(sweep: Sweep) -> Address:
    cursor = sweep.cursor[0]
    key = cursor["key"]
    return Address(Key(cursor["family"], (key[0], key[1], key[2], key[3])), cursor["step"])


@jitable
def running_transition(work: Workspace) -> Transition:
    return work.transitions[work.sweep.cursor[0]["slot"]]


def new_tally(moves: int) -> Tally:
    return Tally(np.zeros(1, np.int64), np.full(1, -1), *np.zeros((3, moves), np.int64))


def new_transition(walkers: Walkers, xp: Any = np) -> Transition:
    """The record of an ensemble that has made no sweep."""
    positions, logdensities = walkers
    accepted = xp.zeros(len(positions), bool)
    probabilities = xp.zeros(len(positions), positions.dtype)
    return Transition(positions.copy(), logdensities.copy(), accepted, probabilities)


def new_workspace(walkers: Walkers, walker_ids: np.ndarray, groups: range) -> Workspace:
    """`groups` spans the numbers of groups that the moves use."""
    positions, logdensities = walkers
    count = len(positions)
    largest_group = -(-count // groups[0])
    sweep = Sweep(
        cursor=np.zeros(1, CURSOR),
        walker_ids=walker_ids,
        rows_by_id=np.argsort(walker_ids),
        words=np.zeros((count, 4), np.uint64),
        order=np.zeros(count, np.int64),
        edges=np.zeros(groups[-1] + 1, np.int64),
        moved=np.zeros(count, bool),
        acceptances=np.zeros(count, np.int64),
        alarm=new_alarm(),
    )
    return Workspace(
        sweep=sweep,
        walkers=walkers,
        previous=Walkers(positions.copy(), logdensities.copy()),
        transitions=(new_transition(walkers), new_transition(walkers)),
        batch=Batch(
            positions[:largest_group].copy(),
            logdensities[:largest_group].copy(),
            np.arange(largest_group),
        ),
        log_hastings=np.zeros(largest_group, positions.dtype),
    )
