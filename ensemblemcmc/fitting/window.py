"""A stretch of the run with frozen moves. The last one is the result, and the rest are warm-up."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.records import History
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.fitting.learning.training import Sample
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.fitting.search.seeding import Findings
from ensemblemcmc.fitting.tuning import Tuned


class Plan(NamedTuple):
    """All that earlier windows hand on, apart from the walkers."""

    number: int
    findings: Findings
    samples: list[Sample]  # of the latest earlier windows that the moves were learned from
    tuned: Tuned
    spent: int  # evaluations other than this window's sweeps
    may_jump: bool
    may_report: bool  # the walkers had forgotten their start when it began
    thin: int
    draws: int  # at which it is next reviewed
    promise: float = 0.0  # evaluations for each effective sample, when it was first extended
    audited: int = 0  # the number of draws when an audit last passed them


class Window:
    def __init__(self, rig: Rig, plan: Plan, state: EnsembleState, earlier: History | None) -> None:
        """`earlier` holds the draws that `state` has made already."""
        self.rig, self.plan, self.state = rig, plan, state
        self._history = rig.new_history(plan.draws, len(state.current_state().walker_ids))
        if earlier:
            for array, rows in zip(self._history[:2], earlier[:2], strict=True):
                array[: len(rows)] = rig.executor.array_module.asarray(rows)

    @property
    def length(self) -> int:
        return self.state.sweep_count // self.plan.thin

    @property
    def evaluations(self) -> int:
        return int(self.state.checkpoint().tally.evaluations.sum())

    @property
    def total_evaluations(self) -> int:
        return self.plan.spent + self.evaluations

    @property
    def sweep_cost(self) -> float:
        """About how many evaluations a sweep takes."""
        return self._history.positions.shape[1] * self.plan.tuned.cost

    def draws(self, first: int = 0) -> History:
        """On the host."""
        to_host, rows = self.rig.executor.to_host, slice(first, self.length)
        return History(*(np.asarray(to_host(array[rows])) for array in self._history[:2]))

    def replanned(self, **changes: Any) -> "Window":
        """The same run under another plan. This window is left as it is."""
        return Window(self.rig, self.plan._replace(**changes), self.state, self.draws())

    def advance(self, most_sweeps: int, on_pause: Callable[[], None]) -> None:
        """Run towards the next review."""
        thin, done = self.plan.thin, self.state.sweep_count
        sweeps = self.plan.draws * thin - done
        if done % thin:  # finish the draw that a stop cut short
            sweeps = thin = -done % thin
        rest = History(*(array[self.length :] for array in self._history[:2]))
        self.state.advance(min(sweeps, most_sweeps), rest, thin, lambda _: on_pause())
