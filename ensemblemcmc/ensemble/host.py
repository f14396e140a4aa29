"""The driver for walkers in host memory: it wires moves and target into the compiled loop."""

import weakref
from typing import Any

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python
from ensemblemcmc.compiling.copying import RowWriter
from ensemblemcmc.ensemble.errors import invalid_density, note_positions
from ensemblemcmc.ensemble.loop import MOVE, Program, run_sweeps
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.stages import InvalidDensityError, Stages
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import Tally, new_workspace
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.memory import require_memory
from ensemblemcmc.rng.keys import Key
from ensemblemcmc.targets.base import Target


class HostDriver:
    """A `Driver` whose sweeps run in compiled code, whatever the target and the moves."""

    def __init__(
        self,
        walkers: Walkers,
        walker_ids: np.ndarray,
        mixture: MoveMixture,
        tally: Tally,
        executor: Executor,
    ) -> None:
        groups = [move.groups for move in mixture.moves]
        work = new_workspace(walkers, walker_ids, range(min(groups), max(groups) + 1))
        self.walkers, self.transition = walkers, work.transitions[0]
        self.walker_acceptances = work.sweep.acceptances
        self._work, self._cursor, self._tally = work, work.sweep.cursor[0], tally
        self._executor = executor
        self._key: Key | None = None
        self._target: Target | None = None
        self._move_index = tally.move_index.reshape(())
        self._stages = {index: self._stages_of(move) for index, move in mixture.active_moves()}
        moves = np.zeros(len(mixture.moves), MOVE)
        for index, (propose, decide) in self._stages.items():
            moves[index] = groups[index], propose.handle, decide.handle
        self._recorder = RowWriter([*walkers, work.sweep.moved, self._move_index])
        self._publisher = RowWriter(work.transitions[1])
        self._publisher.aim([array[None] for array in self.transition])
        program = Program(mixture.as_schedule(), moves, self._publisher.callback.handle)
        self._loop = bind(run_sweeps, program, work.sweep, tally)

    def _stages_of(self, move: BaseMove) -> Stages:
        stages, driver = move.stages(self._work), weakref.proxy(self)

        def propose(group: int, _: int) -> int:
            length = stages.propose(group)
            driver._target.look_again()
            return length

        return stages._replace(propose=bind_python(propose)) if move.calls_python else stages

    def prepare(self, target: Target, evaluations: int) -> None:
        previous, self._target = self._target, None  # an interrupt leaves no outdated evaluator
        if target.prepare(evaluations, self._work.batch) or target is not previous:
            self._evaluator = self._executor.evaluator(target, self._work.batch)
        self._target, self._nan_hint = target, target.nan_hint

    def new_history(self, draws: int) -> History:
        rows = *self.walkers, self.transition.accepted, self._move_index
        require_memory(draws, sum([row.nbytes for row in rows]))
        return History(*[np.empty((draws, *row.shape), row.dtype) for row in rows])

    def overwrite(self, walkers: Walkers, transition: Transition, acceptances: np.ndarray) -> None:
        live = *self.walkers, *self.transition, self.walker_acceptances
        for array, values in zip(live, (*walkers, *transition, acceptances), strict=True):
            array[...] = values

    def record(self, history: History | None, thin: int = 1) -> None:
        self._cursor["recorder"] = 0
        self._history = history  # keeps it alive
        if history is not None:
            self._recorder.aim(history)
            self._cursor["thin"] = thin
            self._cursor["first_sweep"] = self._tally.sweep_count[0]
            self._cursor["recorder"] = self._recorder.callback.handle

    def run(self, address: Address, sweeps: int) -> int:
        if address.key is not self._key:
            self._key = None
            self._cursor["family"], self._cursor["key"] = address.key
            self._key = address.key
        self._cursor["step"] = address.step
        try:
            return self._evaluator.run(self._run_loop, sweeps)
        except InvalidDensityError:
            entry = int(np.argmin(self._work.batch.values < np.inf))
            value = self._work.batch.values[entry]
            raise invalid_density(value, *self._origin(entry), self._nan_hint) from None
        except Exception as error:
            if (failed := self._evaluator.take_failed_rows()) is not None:
                note_positions(error, *self._origin(failed))
            raise

    def _run_loop(self, evaluate: Callback, sweeps: int) -> int:
        return self._loop(evaluate.handle, sweeps)

    def _origin(self, entry: int | slice) -> tuple[Any, np.ndarray, int]:
        """The walker ids, the candidates and the sweep behind entries of the batch."""
        work = self._work
        row = work.batch.owners[entry]
        candidate = work.transitions[self._cursor["slot"]].candidates[row]
        return work.sweep.walker_ids[row], candidate, self._tally.sweep_count[0]

    def roll_back(self) -> None:
        work, cursor = self._work, self._cursor
        self._evaluator.take_failed_row()  # Ctrl-C leaves one, which no later error is about
        if cursor["in_sweep"]:
            for current, previous in zip(work.walkers, work.previous, strict=True):
                current[work.sweep.moved] = previous[work.sweep.moved]
        if cursor["slot"] != cursor["in_sweep"]:  # the last complete sweep wrote transition 1
            self._publisher.callback()
        work.sweep.cursor[["slot", "in_sweep"]] = 0
