"""A coupled ensemble of walkers that remembers where it is."""

import os
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.ensemble import validation
from ensemblemcmc.ensemble.checkpoint import Checkpoint, state_file
from ensemblemcmc.ensemble.drivers import new_driver
from ensemblemcmc.ensemble.errors import FailedStateError
from ensemblemcmc.ensemble.health import Watch
from ensemblemcmc.ensemble.moves import catalogue
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.records import Draws, History, Observation
from ensemblemcmc.ensemble.schedule import Address
from ensemblemcmc.ensemble.update import Transition, Walkers
from ensemblemcmc.ensemble.workspace import Tally, new_transition
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.rng.keys import FAMILY_NAMES, Seed, derive_key
from ensemblemcmc.targets.base import ENDLESS, Target


class EnsembleState:
    """One ensemble, made by `initialize`. Its walkers are not independent chains.

    An exception during a sweep fails the state until `recover()` is called. Ctrl-C rolls the
    unfinished sweep back and leaves it valid. One state serves one thread at a time.
    """

    def __init__(
        self, start: Checkpoint, target: Target, mixture: MoveMixture, executor: Executor
    ) -> None:
        self._target, self._mixture, self._executor = target, mixture, executor
        self._key, self._external = start.key, start.external
        self._walker_ids, self._tally = ids, tally = start.walker_ids, start.tally
        self._driver = new_driver(start.walkers, ids, mixture, tally, executor)
        self._driver.overwrite(start.walkers, start.transition, start.walker_acceptances)
        self._driver.prepare(target, ENDLESS if start.is_compiled else int(tally.attempts.sum()))
        self._watch = Watch(mixture, tally)
        self._running = threading.Lock()
        # Held through a whole call: between its sweeps, another thread would redirect its history.
        self._turn = threading.RLock()
        self._failed = False
        self._unfinished: Draws | None = None
        arrays = *self._driver.walkers, *self._driver.transition, ids
        self._views = tuple(map(_read_only, (*arrays, tally.attempts, tally.acceptances)))

    def step(
        self, sweeps: int = 1, *, rng: Seed = None, proposal_index: int = 0, progress: bool = False
    ) -> Self:
        """Run `sweeps` sweeps and keep no history.

        With `rng`, run one sweep whose random numbers depend on `rng` and `proposal_index` alone.
        `rng` is not advanced, so pass a new `substream` each time.
        """
        sweeps = whole_number("sweeps", sweeps)
        self._require_valid()
        if rng is not None:
            self._step_externally(sweeps, rng, proposal_index)
        elif proposal_index != 0:
            raise ValueError("proposal_index belongs to an external address: pass rng too")
        elif progress:
            self._advance_with_bar(sweeps, None, 1)
        else:
            self.advance(sweeps)
        return self

    def sample(self, draws: int, thin: int = 1, progress: bool = False) -> Draws:
        """Run `draws * thin` sweeps, and return every `thin`-th in new arrays.

        If this is interrupted or fails, `recover()` returns the draws made so far.
        """
        draws, thin = whole_number("draws", draws), whole_number("thin", thin, minimum=1)
        sweeps = whole_number("draws * thin", draws * thin)
        self._require_valid()
        result = self._new_draws(draws)
        with self._turn:
            history, start = History(*result[:-1]), self.sweep_count
            try:
                (self._advance_with_bar if progress else self.advance)(sweeps, history, thin)
            except BaseException:
                self._unfinished = result._first((self.sweep_count - start) // thin)
                raise
        return result

    def recover(self) -> Draws:
        """Return to the last complete sweep, after an exception or Ctrl-C.

        Returns the draws that the interrupted `sample` call had finished, if there was one. The
        run then continues exactly as if it had not stopped.
        """
        self._require_idle()
        with self._turn:
            self._driver.roll_back()
            self._failed = False
            return self._new_draws(0) if self._unfinished is None else self._unfinished

    def current_state(self) -> Observation:
        """Read-only views of the live arrays, which change when the state does."""
        self._require_valid()
        return Observation._make((*self._views, int(self._tally.move_index[0]), self.sweep_count))

    def snapshot(self) -> Observation:
        """Like `current_state`, in arrays of the caller's own."""
        *arrays, move_index, sweep_count = self.current_state()
        return Observation._make((*(array.copy() for array in arrays), move_index, sweep_count))

    def synchronize(self, positions: ArrayLike, logdensities: ArrayLike) -> Self:
        """Replace the walkers, keeping ids, counts and the random stream.

        The target is not called and the rank is not checked: the caller answers for both.
        """
        self._require_valid()
        current, to_host = self._driver.walkers, self._executor.to_host
        points = validation.as_positions(to_host(positions), current.positions.dtype)
        if points.shape != current.positions.shape:
            raise ValueError(
                f"positions must have the ensemble's shape {current.positions.shape}, "
                f"not {points.shape}"
            )
        values = validation.as_logdensities(
            to_host(logdensities), len(points), current.logdensities.dtype
        )
        walkers = Walkers(points, values)
        with self._turn:
            acceptances = to_host(self._driver.walker_acceptances)
            self._driver.overwrite(walkers, new_transition(walkers), acceptances)
            self._tally.move_index[0] = -1
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that `load` needs to continue bit for bit. An earlier state there is replaced.

        The file holds no target, no executor and no history.
        """
        moves = catalogue.describe(self._mixture)
        state_file(path).save(self.checkpoint().to_record() | {"move": moves})

    @property
    def sweep_count(self) -> int:
        return self._tally.sweep_count.item()

    @property
    def compilation(self) -> str:
        """One line that says whether the target runs compiled and, if not, why."""
        return self._target.compilation

    def checkpoint(self) -> Checkpoint:
        """A copy of the state, for a driver built on it; users call `save`."""
        self._require_valid()

        def copy(array: np.ndarray) -> np.ndarray:
            return np.array(self._executor.to_host(array))

        return Checkpoint(
            key=self._key,
            walkers=Walkers._make(map(copy, self._driver.walkers)),
            walker_ids=copy(self._walker_ids),
            transition=Transition._make(map(copy, self._driver.transition)),
            walker_acceptances=copy(self._driver.walker_acceptances),
            tally=Tally._make(map(copy, self._tally)),
            external=self._external,
            is_compiled=self._target.is_compiled,
        )

    def advance(
        self,
        sweeps: int,
        history: History | None = None,
        thin: int = 1,
        on_pause: Callable[[int], bool | None] | None = None,
        address: Address | None = None,
    ) -> None:
        """Run sweeps for a driver built on this state; users call `step` and `sample`.

        Every `thin`-th sweep goes into the next row of `history`. About ten times a second, and at
        the end, `on_pause` gets the number of sweeps since its last call. The state is valid
        meanwhile, and the run ends early if it returns True.
        """
        if history and any(a is not None and len(a) < sweeps // thin for a in history):
            raise ValueError(f"the history has no room for {sweeps // thin} draws")
        with self._turn:
            self._require_valid()
            self._driver.prepare(self._target, sweeps * len(self._walker_ids))
            self._unfinished = None
            try:
                self._driver.record(history, thin)
                while sweeps > 0:
                    done = self._run(address or Address(self._key, self.sweep_count), sweeps)
                    sweeps -= done
                    if on_pause and on_pause(done):
                        break
            finally:
                if history:
                    self._driver.record(None)

    def _run(self, address: Address, sweeps: int) -> int:
        with self._running:
            try:
                self._failed = True
                done = self._driver.run(address, sweeps)
                self._failed = False
            except KeyboardInterrupt:
                self._driver.roll_back()
                self._failed = False
                raise
        if self.sweep_count >= self._watch.next_look:
            logdensities = self._executor.to_host(self._driver.walkers.logdensities)
            self._watch.look(logdensities, self._walker_ids)
        return done

    def _advance_with_bar(self, sweeps: int, history: History | None, thin: int) -> None:
        from tqdm.auto import tqdm

        with tqdm(total=sweeps, unit="sweep") as bar:
            self.advance(sweeps, history, thin, lambda done: bar.update(done) and None)

    def _step_externally(self, sweeps: int, rng: Seed, proposal_index: int) -> None:
        if sweeps != 1:
            raise ValueError("an external address names one sweep: call step(rng=...) for each")
        key = derive_key(rng, whole_number("proposal_index", proposal_index))
        if key.family != self._key.family:
            raise ValueError(
                f"this state draws from {FAMILY_NAMES[self._key.family]}, but rng gives "
                f"{FAMILY_NAMES[key.family]}. Derive both from one generator with substream"
            )
        if key == self._external:
            raise ValueError(
                "this rng and proposal_index addressed the last external step, and would repeat "
                "its random numbers. Pass a new address, such as substream(rng, iteration)"
            )
        start = self.sweep_count
        try:
            self.advance(1, address=Address(key, 0))
        finally:
            if self.sweep_count > start:
                self._external = key

    def _new_draws(self, draws: int) -> Draws:
        return Draws._make((*self._driver.new_history(draws), self._walker_ids.copy()))

    def _require_idle(self) -> None:
        if self._running.locked():
            raise RuntimeError(
                "the state is in the middle of a sweep: use it from one thread, and not from "
                "its own target"
            )

    def _require_valid(self) -> None:
        if self._failed:
            self._require_idle()
            raise FailedStateError(
                "this state failed during a sweep. Call recover() to return to the last complete "
                "sweep and get the draws made so far"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.checkpoint(), self._target, self._mixture, self._executor)

    def __repr__(self) -> str:
        positions = self._driver.walkers.positions
        status = ", running" if self._running.locked() else ", failed" if self._failed else ""
        return (
            f"<EnsembleState: {len(positions)} walkers, {positions.shape[1]} dimensions, "
            f"{positions.dtype}, {self.sweep_count} sweeps{status}>"
        )


def _read_only(array: Any) -> Any:
    view = array.view()
    if isinstance(view, np.ndarray):  # device arrays have no such flag
        view.flags.writeable = False
    return view
