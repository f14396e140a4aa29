"""The driver for walkers in device memory: it queues sweeps, then waits once and counts them."""

from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.ensemble import schedule
from ensemblemcmc.ensemble.device import kernels, workspace
from ensemblemcmc.ensemble.device.stages import ANY_TURN, Proposer, new_density
from ensemblemcmc.ensemble.device.workspace import FAULT, MOVE_RAISED, NO_FAULT, SWEEPS, Turn
from ensemblemcmc.ensemble.errors import invalid_density
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.schedule import Address, Schedule
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import Tally, new_transition
from ensemblemcmc.executors.devices import Device
from ensemblemcmc.memory import require_memory
from ensemblemcmc.targets.base import Target

_PAUSE_INTERVAL = 0.1  # seconds


class _Queue(NamedTuple):
    """The sweeps that were launched since the host last counted."""

    before: Tally
    move_indices: list[int]


class DeviceDriver:
    """A `Driver` whose arrays stay on `device`. Each method returns with its work complete."""

    def __init__(
        self,
        walkers: Walkers,
        walker_ids: np.ndarray,
        mixture: MoveMixture,
        tally: Tally,
        device: Device,
    ) -> None:
        if max(array.itemsize for array in walkers) > 8:
            raise TypeError("a GPU has no long double: use float32 or float64")
        self._device, self._tally, self._walker_ids = device, tally, walker_ids
        self._moves, self._schedule = mixture.moves, mixture.as_schedule()
        groups = [move.groups for move in mixture.moves]
        self._groups, self._edges = np.array(groups), np.zeros(max(groups) + 1, np.int64)
        self._target: Target | None = None
        self._queue: _Queue | None = None
        self._queue_length = 1
        self.record(None)
        with device.active():
            self._work = work = workspace.new_workspace(walkers, walker_ids, groups, device.xp)
            # Sweeps alternate between the two, so that the last complete one is always intact.
            self._transitions = work.transition, new_transition(work.walkers, device.xp)
            self._boxes = [device.box(work._replace(transition=one)) for one in self._transitions]
            self._compile(mixture)
        self.walkers, self.transition = work.walkers, work.transition
        self.walker_acceptances = work.counts.walker_acceptances

    def _compile(self, mixture: MoveMixture) -> None:
        device, box = self._device, self._boxes[0]
        self._proposers = {
            index: Proposer(move, device, self._work, box) for index, move in mixture.active_moves()
        }
        self._choose_slots = device.compile(kernels.choose_slots, box, ANY_TURN.address, 0, 0)
        self._fill_slots = device.compile(kernels.fill_slots, box, 0)
        self._decide = device.compile(kernels.decide, box, ANY_TURN)
        self._commit = device.compile(kernels.commit, box, 0, 0)

    def prepare(self, target: Target, evaluations: int) -> None:
        with self._device.active():
            if target is not self._target:
                self._density = new_density(target, self._device, self._work, self._boxes[0])
                self._target = target
            self._density.args.refresh()
            for proposer in self._proposers.values():
                proposer.parameters.refresh()

    def new_history(self, draws: int) -> History:
        rows, xp = (*self.walkers, self.transition.accepted), self._device.xp
        with self._device.active():
            require_memory(draws, sum(row.nbytes for row in rows), self._device.memory())
            arrays = [xp.empty((draws, *row.shape), row.dtype) for row in rows]
        return History._make([*arrays, np.empty(draws, np.int64)])

    def overwrite(self, walkers: Walkers, transition: Transition, acceptances: np.ndarray) -> None:
        live = *self.walkers, *self.transition, self.walker_acceptances
        with self._device.active():
            for array, values in zip(live, (*walkers, *transition, acceptances), strict=True):
                array[...] = self._device.xp.asarray(values)

    def record(self, history: History | None, thin: int = 1) -> None:
        self._history, self._thin = history, thin
        self._first_sweep = int(self._tally.sweep_count[0])

    def run(self, address: Address, sweeps: int) -> int:
        start, sweeps = perf_counter(), min(sweeps, self._queue_length)
        try:
            with self._device.active():
                queue = self._new_queue()
                for place in range(sweeps):
                    if not self._launch_sweep(queue, Address(address.key, address.step + place)):
                        break
                status = self._device.to_host(self._work.sweep.status)
                if status[FAULT] != NO_FAULT:
                    raise self._explain(queue, status)
                self._count(queue, sweeps)
        except BaseException:
            self.roll_back()  # so that the tally holds the sweeps that did finish
            raise
        fitting = int(sweeps * _PAUSE_INTERVAL / (perf_counter() - start))
        if sweeps == self._queue_length:
            self._queue_length = max(1, min(2 * sweeps, fitting))
        return sweeps

    def roll_back(self) -> None:
        if self._queue is None:
            return
        work, xp = self._work, self._device.xp
        with self._device.active():
            moved = work.sweep.moved
            xp.copyto(work.walkers.positions, work.previous.positions, where=moved[:, None])
            xp.copyto(work.walkers.logdensities, work.previous.logdensities, where=moved)
            moved.fill(False)
            work.batch.owners.fill(workspace.UNPROPOSED)
            work.shuffle.heads.fill(workspace.NO_RANK)
            self._count(self._queue, int(self._device.to_host(work.sweep.status)[SWEEPS]))

    def _new_queue(self) -> _Queue:
        status = self._work.sweep.status
        for array in status, self._work.counts.acceptances, self._work.counts.evaluations:
            array.fill(0)
        status[FAULT : FAULT + 1].fill(NO_FAULT)
        self._queue = _Queue(Tally._make(array.copy() for array in self._tally), [])
        return self._queue

    def _launch_sweep(self, queue: _Queue, address: Address) -> bool:
        """False if the device is known to have stopped."""
        walkers, place = len(self._walker_ids), len(queue.move_indices)
        sweep_count = int(queue.before.sweep_count[0]) + place
        ticket, slot = place * walkers, (place + 1) % 2
        move_index = _plan(self._schedule, self._groups, self._edges, walkers, sweep_count, address)
        groups, edges = int(self._groups[move_index]), self._edges.tolist()
        box = self._boxes[slot]
        queue.move_indices.append(move_index)
        self._choose_slots(walkers, box, address, groups, ticket)
        self._fill_slots(walkers, box, ticket)
        for group in range(groups):
            turn = Turn(address, group, edges[group + 1] - edges[group], ticket + edges[group])
            self._proposers[move_index](box, turn)
            if not self._density(box, turn):
                return False
            self._decide(turn.size, box, turn)
        # Storing comes first, so that an interrupt cannot leave a counted sweep without its draw.
        self._store(sweep_count + 1, self._transitions[slot].accepted, move_index)
        self._commit(walkers, box, move_index, ticket + walkers)
        return True

    def _store(self, sweep_count: int, accepted: Any, move_index: int) -> None:
        draws, surplus = divmod(sweep_count - self._first_sweep, self._thin)
        if self._history is None or surplus:
            return
        for array, row in zip(self._history, (*self.walkers, accepted, move_index), strict=True):
            if isinstance(array, self._device.xp.ndarray):
                array[draws - 1] = row
            elif array is not None:
                array[draws - 1] = self._device.to_host(row)

    def _count(self, queue: _Queue, sweeps: int) -> None:
        """Publish the queue's first `sweeps` sweeps. If this is interrupted, it can be repeated."""
        if sweeps % 2:
            for published, latest in zip(*self._transitions, strict=True):
                published[...] = latest
        tally, before, moves = self._tally, queue.before, queue.move_indices[:sweeps]
        counts, to_host = self._work.counts, self._device.to_host
        runs = np.bincount(np.array(moves, np.int64), minlength=len(self._moves))
        tally.attempts[:] = before.attempts + runs * len(self._walker_ids)
        tally.acceptances[:] = before.acceptances + to_host(counts.acceptances).sum(axis=1)
        tally.evaluations[:] = before.evaluations + to_host(counts.evaluations)
        tally.move_index[:] = moves[-1] if moves else before.move_index
        tally.sweep_count[:] = before.sweep_count + sweeps
        self._queue = None

    def _explain(self, queue: _Queue, status: np.ndarray) -> Exception:
        place, slot = divmod(int(status[FAULT]), len(self._walker_ids))
        sweep_count = queue.before.sweep_count[0] + place
        if status[MOVE_RAISED]:
            return RuntimeError(
                f"{self._moves[queue.move_indices[place]]} raised an exception in sweep "
                f"{sweep_count}. A GPU does not say which: use SerialExecutor() to see it"
            )
        to_host, transition = self._device.to_host, self._transitions[(place + 1) % 2]
        row = int(to_host(self._work.sweep.order[slot]))
        value, candidate = (
            to_host(transition.logdensities[row]),
            to_host(transition.candidates[row]),
        )
        walker_id = self._walker_ids[row]
        return invalid_density(value, walker_id, candidate, sweep_count, self._density.nan_hint)


@jit
def _plan(
    moves: Schedule,
    groups: np.ndarray,
    edges: np.ndarray,
    walkers: int,
    sweep_count: int,
    address: Address,
) -> int:
    """Choose the move and fill `edges`, which the host must know to launch a sweep's kernels."""
    move_word, size_word = schedule.sweep_words(address)
    move_index = schedule.choose_move(moves, sweep_count, move_word)
    schedule.cut_groups(edges, groups[move_index], walkers, size_word)
    return move_index
