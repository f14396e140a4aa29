"""The arrays of an ensemble on a device, allocated once.

The host queues many sweeps without waiting, so the device must stop by itself at a fault. Each
walker update of a queue has a ticket, numbered in the order of a serial run. The lowest ticket that
failed is kept in the status, and every later kernel returns at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import new_transition
from ensemblemcmc.targets.base import Batch

# Words of the status. The last begins each group's count of degenerate proposals in this sweep.
FAULT, MOVE_RAISED, SWEEPS, DEGENERATES = range(4)
NO_FAULT = 2**62

# Owners of batch entries that are not for the target.
OMITTED, UNPROPOSED = -1, -2

NO_RANK = -1
# Atomic additions to one address take turns, so a count is spread over this many.
_STRIPES = 256


class Sweep(NamedTuple):
    walker_ids: np.ndarray
    order: np.ndarray
    edges: np.ndarray
    moved: np.ndarray  # the walkers that a rollback must restore
    status: np.ndarray


class Shuffle(NamedTuple):
    """For each slot, a linked list of the ranks that chose it."""

    rows_by_id: np.ndarray
    choices: np.ndarray  # for each rank
    heads: np.ndarray  # for each slot
    links: np.ndarray  # for each rank


class Counts(NamedTuple):
    walker_acceptances: np.ndarray  # over all completed sweeps
    acceptances: np.ndarray  # (moves, stripes), over the completed sweeps of this queue
    evaluations: np.ndarray  # (moves,), likewise


class Workspace(NamedTuple):
    """Named like the CPU's workspace, so that the helpers of its stages serve both."""

    sweep: Sweep
    shuffle: Shuffle
    counts: Counts
    walkers: Walkers
    previous: Walkers
    transition: Transition  # the one that the running sweep writes
    batch: Batch  # entry i is for the group's walker i
    log_hastings: np.ndarray


class Turn(NamedTuple):
    """One group's update."""

    address: Address
    group: int
    size: int
    ticket: int  # of its first walker


def new_workspace(
    walkers: Walkers, walker_ids: np.ndarray, groups: list[int], xp: Any
) -> Workspace:
    """Copy `walkers` to the device. `groups` holds each move's number of groups."""
    positions, logdensities = walkers = Walkers._make(map(xp.array, walkers))
    count = len(positions)
    largest_group = -(-count // min(groups))
    # The lists are read at random. Narrow words keep more of them in the cache.
    word = np.int32 if count < 2**31 else np.int64
    lists = [xp.full(count, NO_RANK, word) for _ in range(3)]
    count_shapes = count, (len(groups), _STRIPES), len(groups)
    return Workspace(
        sweep=Sweep(
            walker_ids=xp.array(walker_ids),
            order=xp.zeros(count, np.int64),
            edges=xp.zeros(max(groups) + 1, np.int64),
            moved=xp.zeros(count, bool),
            status=xp.zeros(DEGENERATES + max(groups), np.int64),
        ),
        shuffle=Shuffle(xp.array(np.argsort(walker_ids).astype(word)), *lists),
        counts=Counts._make(xp.zeros(shape, np.int64) for shape in count_shapes),
        walkers=walkers,
        previous=Walkers(positions.copy(), logdensities.copy()),
        transition=new_transition(walkers, xp),
        batch=Batch(
            positions[:largest_group].copy(),
            logdensities[:largest_group].copy(),
            xp.full(largest_group, UNPROPOSED, np.int64),
        ),
        log_hastings=xp.zeros(largest_group, positions.dtype),
    )
