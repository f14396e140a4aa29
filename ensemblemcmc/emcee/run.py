"""One call of `sample` or `run_mcmc`: advancing, storing, and remembering where to resume."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ensemblemcmc.diagnostics import StuckWalkerWarning, stuck_walkers
from ensemblemcmc.emcee.backends.backend import Backend, one_row
from ensemblemcmc.emcee.hooks import is_stock
from ensemblemcmc.emcee.pbar import get_progress_bar
from ensemblemcmc.emcee.randomness import Place
from ensemblemcmc.emcee.state import State
from ensemblemcmc.emcee.steppers import EngineStepper, Outcome, Stepper
from ensemblemcmc.reporting import warn
from ensemblemcmc.storage import Rows
from ensemblemcmc.targets.base import ENDLESS

if TYPE_CHECKING:
    from ensemblemcmc.emcee.ensemble import EnsembleSampler

# Shares of an acceptance are multiples of 2**-30, so that their sum is the same in any order.
_SHARE_UNIT = 2.0**-30
_FEWEST_REVIEWED_STEPS, _MOST_REVIEWED_STEPS = 40, 400
_RUNAWAY = 1e300


class Plan(NamedTuple):
    """A step is `sweeps` sweeps. Every `store_every`-th is stored, or none if that is 0."""

    steps: int | None
    sweeps: int
    store_every: int
    tune: bool
    max_time: float | None
    progress: bool | str
    progress_kwargs: dict[str, Any]


class Run:
    """However it ends, the sampler can resume from the last step that its backend holds."""

    def __init__(self, sampler: "EnsembleSampler", start: State, plan: Plan) -> None:
        self._sampler, self._backend, self._plan = sampler, sampler.backend, plan
        self._start = self._state = start
        self._is_stock = isinstance(self._backend, Backend) and self._backend._is_stock()
        self._hooks = sampler._wiring.check_hooks(sampler, plan.tune)
        self._deadline = time.monotonic() + (math.inf if plan.max_time is None else plan.max_time)
        self._limit = ENDLESS if plan.steps is None else plan.steps
        self._stepper: Stepper | None = None
        self._steps = self._rows = 0  # finished, and stored
        self._acceptances: Any = 0  # of all sweeps so far
        self._credited: Any = 0  # of those, what the backend has counted

    def each_step(self) -> Iterator[State]:
        with self._session(is_certain=False):
            while self._goes_on():
                self._step(self._ready(is_promised=False))  # the caller may leave its loop
                yield self._state

    def to_the_end(self) -> State | None:
        """Like exhausting `each_step`, with no Python between steps unless it is needed."""
        plan, sampler, stepper = self._plan, self._sampler, None
        with self._session(is_certain=plan.max_time is None):
            has_hooks = plan.store_every > 0 and not self._is_stock
            is_plain = self._start.blobs is None and plan.store_every <= 1 and not has_hooks
            # A function that reads the sampler shows that in the first step, which is taken alone.
            sampler._was_read = False
            while self._goes_on():
                stepper = (
                    stepper if stepper and not has_hooks else self._ready(plan.steps is not None)
                )
                is_unseen = is_plain and self._steps > 0 and not sampler._was_read
                if is_unseen and isinstance(stepper, EngineStepper):
                    self._fill(stepper)
                else:
                    self._step(stepper)
        return self._state if self._steps else None

    def _goes_on(self) -> bool:
        return self._steps < self._limit and (not self._steps or time.monotonic() < self._deadline)

    def _step(self, stepper: Stepper) -> None:
        plan = self._plan
        outcome = stepper.step(self._state, self._place(), plan.sweeps, self._progress)
        self._steps += 1
        is_stored = plan.store_every > 0 and self._steps % plan.store_every == 0
        self._keep(outcome, plan.sweeps, one_row(outcome.state) if is_stored else None)

    def _fill(self, stepper: EngineStepper) -> None:
        """Take the steps of about a tenth of a second, which the engine writes in place."""
        steps, thin, rows = self._limit - self._steps, self._plan.sweeps, None
        if self._plan.store_every:
            rows = self._backend._room(steps, self._state)
            steps = len(rows.chain)
        stepper.begin(self._state, self._place())
        try:
            stepper.fill(steps, thin, rows, self._progress)
        finally:
            outcome, sweeps = stepper.outcome(rows, thin)
            if done := sweeps // thin:
                self._steps += done
                if sweeps % thin:  # an error cut a step short
                    share = done * thin / sweeps
                    outcome = outcome._replace(acceptances=share * outcome.acceptances)
                filled = rows and Rows(rows.chain[:done], rows.log_prob[:done])
                self._keep(outcome, done * thin, filled)

    def _place(self) -> Place:
        return self._sampler._randomness.place(self._state.coords)

    def _ready(self, is_promised: bool) -> Stepper:
        """The stepper for the sampler as it is now, told what lies ahead."""
        sampler, plan, state = self._sampler, self._plan, self._state
        stepper = sampler._wiring.stepper(sampler, state, self._hooks)
        ahead = 0 if stepper is self._stepper else self._limit - self._steps
        stepper.announce((ahead if is_promised else 1) * plan.sweeps, len(state.coords))
        self._stepper = stepper
        return stepper

    def _keep(self, outcome: Outcome, sweeps: int, rows: Rows | None) -> None:
        sampler, state, stored = self._sampler, outcome.state, self._rows
        state.random_state = random_state = outcome.place.as_twister_state()
        if not self._plan.store_every:
            sampler._unstored = sampler._unstored + np.append(outcome.acceptances, sweeps)
        elif self._is_stock:
            accepted = self._share(outcome.acceptances, is_stored=rows is not None)
            if rows:
                self._backend._append(rows, accepted, random_state)
        elif rows:
            self._backend.save_step(State(state, copy=True), outcome.last_accepted)
        stored += len(rows.chain) if rows else 0
        # One statement with no call in it, which a signal cannot interrupt.
        self._state, self._rows, sampler._previous_state, sampler._randomness.current = (
            state,
            stored,
            state,
            (random_state, outcome.place),
        )

    def _share(self, acceptances: np.ndarray, is_stored: bool) -> Any:
        """What to add to `backend.accepted`, so that dividing by `iteration` counts every sweep."""
        sweeps_per_row = self._plan.sweeps * self._plan.store_every
        if sweeps_per_row == 1:
            return acceptances
        self._acceptances = self._acceptances + acceptances
        if not is_stored:
            return None
        earlier = self._credited
        self._credited = np.rint(self._acceptances / (sweeps_per_row * _SHARE_UNIT)) * _SHARE_UNIT
        return self._credited - earlier

    @contextmanager
    def _session(self, is_certain: bool) -> Iterator[None]:
        plan, backend, first_row = self._plan, self._backend, None
        try:
            with ExitStack() as stack:
                if plan.store_every and plan.steps is not None:
                    if isinstance(backend, Backend):
                        stack.enter_context(backend._running())
                    rows, first_row = plan.steps // plan.store_every, backend.iteration
                    if self._is_stock:
                        backend._expect(rows, self._start.blobs, is_certain)
                    else:
                        backend.grow(rows, self._start.blobs)
                total = None if plan.steps is None else plan.steps * plan.sweeps
                bar = get_progress_bar(plan.progress, total, **plan.progress_kwargs)
                self._progress = stack.enter_context(bar).update
                if plan.steps != 0:
                    self._sampler._previous_state = self._start
                try:
                    yield
                except GeneratorExit:  # the caller has left its loop
                    self._review()
                    raise
                self._review()
        except GeneratorExit:
            raise
        except BaseException:
            if first_row is not None:
                self._resume_from_backend(first_row)
            raise

    def _resume_from_backend(self, first_row: int) -> None:
        """After an interrupt or a failed write, the backend may be ahead of the run, or behind."""
        try:
            rows = self._backend.iteration - first_row
            if rows == self._rows:
                return
            state = self._backend.get_last_sample() if rows > 0 else self._start
        except OSError:  # the error that is on its way says why
            return
        self._sampler._previous_state = state
        self._sampler.random_state = state.random_state

    def _review(self) -> None:
        """Warn of walkers that spoil the chain. The cost stays a small part of the run's."""
        sampler, backend = self._sampler, self._backend
        if sys.is_finalizing():
            return
        if np.abs(self._state.coords).max() > _RUNAWAY:
            message = "the walkers are running off to infinity: the posterior needs a proper prior"
            warn(message, StuckWalkerWarning)
            return
        sampler._unreviewed += self._rows
        is_due = sampler._unreviewed >= _FEWEST_REVIEWED_STEPS
        if not (is_due and is_stock(backend, "get_value", "get_chain", "get_log_prob")):
            return
        steps = backend.iteration
        if steps >= _FEWEST_REVIEWED_STEPS and 4 * sampler._unreviewed >= steps:
            sampler._unreviewed = 0
            thin = math.ceil(steps / _MOST_REVIEWED_STEPS)
            rows = {"thin": thin, "discard": steps % thin}
            try:
                chain, log_prob = backend.get_chain(**rows), backend.get_log_prob(**rows)
            except AttributeError:  # a subclass that keeps its steps elsewhere
                return
            if stuck := stuck_walkers(chain, log_prob):
                warn(stuck.describe(), StuckWalkerWarning)
