"""The two ways to advance an ensemble: in the engine, or through the moves' own `propose`."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.emcee import blobs
from ensemblemcmc.emcee.model import Model
from ensemblemcmc.emcee.randomness import MoveGenerators, Place
from ensemblemcmc.emcee.state import State
from ensemblemcmc.emcee.target import SamplerTarget
from ensemblemcmc.ensemble.checkpoint import Checkpoint
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.ensemble.update import Walkers
from ensemblemcmc.executors.base import SerialExecutor
from ensemblemcmc.storage import Rows
from ensemblemcmc.targets.base import ENDLESS

Progress = Callable[[int], Any]  # hears of finished sweeps
Schedule = tuple[list[Any], np.ndarray]  # moves and their weights


class Outcome(NamedTuple):
    """What some sweeps led to. The state is new, and has no `random_state` yet."""

    state: State
    place: Place
    acceptances: np.ndarray  # for each walker
    last_accepted: np.ndarray


class Stepper(ABC):
    """Takes steps for as long as the sampler's settings are the same."""

    def __init__(self, place: Place, target: SamplerTarget) -> None:
        self.target = target
        # So that a resumed run is compiled where the uninterrupted one would be.
        target.announce(ENDLESS if place.is_compiled else 0)
        self._earlier_sweeps, self._announced = place.step, 0

    @property
    @abstractmethod
    def sweep_count(self) -> int: ...

    @abstractmethod
    def step(self, state: State, place: Place, sweeps: int, progress: Progress) -> Outcome: ...

    def announce(self, sweeps: int, walkers: int) -> None:
        """This many further sweeps are sure to come. Finished ones count at a discount."""
        evaluations = sweeps * walkers
        if evaluations and not self.target.is_compiled:
            finished = (self._earlier_sweeps + self.sweep_count) * _credit_per_sweep(walkers)
            evaluations = max(0, finished + evaluations - self._announced)
            self._announced += evaluations
        self.target.announce(evaluations)


class EngineStepper(Stepper):
    """Runs sweeps in an `EnsembleState`."""

    def __init__(self, start: State, place: Place, target: SamplerTarget, moves: MoveMixture):
        walkers = Walkers(start.coords.copy(), np.array(start.log_prob, start.coords.dtype))
        ids = np.arange(len(start.coords))
        checkpoint = Checkpoint.start(place.key, walkers, ids, len(moves.moves))
        self._engine = EnsembleState(checkpoint, target, moves, SerialExecutor())
        super().__init__(place, target)
        self._live = self._engine.current_state()
        self._is_settled = True
        self._begun_at, self._begun_count, self._begun_acceptances = place, 0, ids

    @property
    def sweep_count(self) -> int:
        return self._engine.sweep_count

    def step(self, state: State, place: Place, sweeps: int, progress: Progress) -> Outcome:
        if sweeps > 1 and state.blobs is None:
            self.begin(state, place)
            self.fill(1, sweeps, None, progress)
            return self.outcome(None, sweeps)[0]
        self._load(state)
        live, proposed = self._live, self.target.proposed
        current = None if state.blobs is None else state.blobs.copy()
        acceptances: Any = None
        for step in range(place.step, place.step + sweeps):
            proposed.clear()
            self._engine.advance(1, None, 1, None, Address(place.key, step))
            for walkers, candidates in proposed:
                taken = live.accepted[walkers]
                current = blobs.assign(current, walkers[taken], candidates[taken])  # type: ignore[arg-type]
            accepted = live.accepted.copy()
            acceptances = accepted if acceptances is None else accepted + acceptances.astype(int)
            progress(1)
        self._is_settled = True
        new = State(live.positions.copy(), live.logdensities.copy(), current)
        place = Place(place.key, place.step + sweeps, self.target.is_compiled)
        return Outcome(new, place, acceptances, accepted)

    def begin(self, state: State, place: Place) -> None:
        """Start from `state`, which has no blobs. Then `fill`, and then ask for the `outcome`."""
        self._load(state)
        self._begun_at, self._begun_count = place, self._engine.sweep_count
        self._begun_acceptances = self._engine.checkpoint().walker_acceptances

    def fill(self, steps: int, thin: int, rows: Rows | None, progress: Progress) -> None:
        """Run up to `steps` whole steps of `thin` sweeps, for about a tenth of a second."""

        def stop(done: int) -> bool:
            progress(done)
            return True

        def advance(sweeps: int, row: int, thin: int) -> int:
            history = rows and History(rows.chain[row:], rows.log_prob[row:])
            address = Address(self._begun_at.key, self._begun_at.step + self._sweeps())
            self._engine.advance(sweeps, history, thin, stop, address)
            return self._sweeps()

        done = advance(steps * thin, 0, thin)
        while rest := -done % thin:
            done = advance(rest, done // thin, rest)

    def outcome(self, rows: Rows | None, thin: int) -> tuple[Outcome, int]:
        """Where `fill` got to, also if it raised, and the number of sweeps that it finished.

        With `rows`, the state is that of the last full row.
        """
        self._settle()
        live, sweeps = self._live, self._sweeps()
        coords, log_prob, kept = live.positions, live.logdensities, sweeps
        if rows and sweeps >= thin:
            last = sweeps // thin - 1
            coords, log_prob, kept = rows.chain[last], rows.log_prob[last], sweeps - sweeps % thin
        place = Place(self._begun_at.key, self._begun_at.step + kept, self.target.is_compiled)
        acceptances = self._engine.checkpoint().walker_acceptances - self._begun_acceptances
        state = State(coords.copy(), log_prob.copy())
        return Outcome(state, place, acceptances, live.accepted.copy()), sweeps

    def _sweeps(self) -> int:
        return self._engine.sweep_count - self._begun_count

    def _settle(self) -> None:
        self._engine.recover()
        self._is_settled = True

    def _load(self, state: State) -> None:
        """The engine nearly always holds this state already; but a user may have edited it."""
        if not self._is_settled:
            self._settle()
        live = self._live
        if (
            live.positions.tobytes() != state.coords.tobytes()
            or live.logdensities.tobytes() != state.log_prob.tobytes()
        ):
            self._engine.synchronize(state.coords, state.log_prob)
        self._is_settled = False


class ProposingStepper(Stepper):
    """Calls `move.propose(model, state)` for each sweep, as emcee does."""

    sweep_count = 0

    def __init__(
        self, place: Place, target: SamplerTarget, model: Model, schedule: Schedule, tune: bool
    ) -> None:
        super().__init__(place, target)
        self._model, self._tune, (self._moves, weights) = model, tune, schedule
        self._thresholds = (np.cumsum(weights)[:-1] / np.sum(weights)).tolist()
        self._generators = MoveGenerators()

    def step(self, state: State, place: Place, sweeps: int, progress: Progress) -> Outcome:
        state, acceptances = _copy(state), np.zeros(len(state.coords))
        for step in range(place.step, place.step + sweeps):
            random = self._generators.at(Address(place.key, step))
            move = self._moves[bisect.bisect(self._thresholds, random.random())]
            state, accepted = move.propose(Model(*self._model[:-1], random), state)
            if self._tune:
                move.tune(state, accepted)
            acceptances += accepted
            self.sweep_count += 1
            progress(1)
        place = Place(place.key, place.step + sweeps, self.target.is_compiled)
        return Outcome(_copy(state), place, acceptances, accepted)


def _credit_per_sweep(walkers: int) -> int:
    """The evaluations that a finished sweep counts as, in the decision to compile.

    A run of many short calls may end just after compiling. It must have gained that time on emcee
    by then, and the gain is largely a fixed time for each sweep.
    """
    return min(walkers, 32 + walkers // 4)


def _copy(state: State) -> State:
    parts = state.coords, state.log_prob, state.blobs
    coords, log_prob, blobs = (None if part is None else np.array(part) for part in parts)
    return State(coords, log_prob, blobs, state.random_state)
