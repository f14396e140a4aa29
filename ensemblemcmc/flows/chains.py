"""Chains that take independence steps from a flow, as well as those of any gradient kernel."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.executors.forgiving import ForgivingExecutor
from ensemblemcmc.executors.rows import RowEvaluator
from ensemblemcmc.flows.jumps import Jumps, jump
from ensemblemcmc.flows.proposal import FlowProposal, Proposer, require_proposal
from ensemblemcmc.flows.training import Trainer
from ensemblemcmc.gradient.batched import BatchedValueAndGradient
from ensemblemcmc.gradient.chains import Chains
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.rng.keys import Seed
from ensemblemcmc.targets.bounds import rows_inside
from ensemblemcmc.targets.factory import Compile, as_target
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.outside import Failure


class FlowChains(Chains):
    """`gradient.Chains` that can also `jump`. Jumps need no gradient, and work out none.

    `compile` is as for `initialize`, and applies to the jumps. A jump to where the target fails is
    rejected, and `gradient.to_result` judges whether that may have cut off probability.

    Attributes:
        on_pause: hears of the evaluations so far during jumps, and may raise to end them.
    """

    def __init__(
        self,
        logdensity: Any,
        initial: ArrayLike,
        args: tuple[Any, ...] = (),
        *,
        gradient: Any = None,
        bounds: Any = None,
        names: Iterable[str] | None = None,
        rng: Seed = None,
        executor: Executor = SerialExecutor(),
        compile: Compile = "auto",
    ) -> None:
        settings = {"gradient": gradient, "bounds": bounds, "names": names, "rng": rng}
        super().__init__(logdensity, initial, args, executor=executor, **settings)
        self.on_pause: Callable[[int], None] = lambda evaluations: None
        self._proposer: Proposer | None = None
        self._rows: RowEvaluator | None = None
        if not isinstance(logdensity, BatchedValueAndGradient | Differentiable):
            target = as_target(logdensity, args, compile)
            forgiving = ForgivingExecutor(executor, self.outside, lambda position: True)
            self._rows = RowEvaluator(target, forgiving, self.positions)

    def count_evaluations(self, count: int) -> None:
        super().count_evaluations(count)
        if count:
            self.on_pause(self.evaluations)

    def jump(self, proposal: FlowProposal, steps: int = 1) -> Draws:
        """Take Metropolis-Hastings steps with independent draws from `proposal`.

        After an exception or Ctrl-C the chains are where they were.
        """
        jumps = self._jump(proposal, steps)
        evaluated = np.ones(jumps.probabilities.shape, np.int64)
        statistics = {
            "acceptance_rate": jumps.probabilities,
            "diverging": np.zeros(evaluated.shape, bool),
            "n_steps": evaluated,
        }
        return Draws(jumps.positions, jumps.logdensities, statistics)

    def learn(
        self, trainer: Trainer, steps: int, every: int | None = None, fit_steps: int | None = None
    ) -> FlowProposal:
        """Jump while `trainer` learns from all chains, and return the proposal that results.

        After every `every` steps, a tenth of them by default, it takes `fit_steps` Adam steps, by
        default as many. `every=1` trains online. These steps are warm-up, so no draws are kept.
        """
        if not isinstance(trainer, Trainer):
            raise TypeError(f"trainer must be a Trainer(proposal), not {type(trainer).__name__}")
        steps = whole_number("steps", steps)
        every = -(-max(steps, 1) // 10) if every is None else whole_number("every", every, 1)
        fit_steps = every if fit_steps is None else whole_number("fit_steps", fit_steps)
        for done in range(0, steps, every):
            trainer.observe(self._jump(trainer.proposal, min(every, steps - done)))
            trainer.train(fit_steps, pace=min(1.0, 2 * (1 - done / steps)))
        return trainer.proposal

    def logdensities_at(self, positions: np.ndarray) -> np.ndarray:
        """For rows of positions. It is -inf where the target fails, and outside the bounds."""
        inside = rows_inside(self.bounds, positions)
        values = np.full(len(positions), -np.inf)
        with np.errstate(all="ignore"):  # broad proposals go where users' arithmetic overflows
            if self._rows:
                values[inside] = self._rows(positions[inside], self.count_evaluations)
            else:
                latent = self.to_latent(positions[inside])
                values[inside] = self.evaluate(latent) - self.to_positions(latent)[1]
        for row in np.flatnonzero(~(values < np.inf)):
            self.outside.forgive(Failure.of(positions[row], values[row]))
            values[row] = -np.inf
        return values

    def _jump(self, proposal: FlowProposal, steps: int) -> Jumps:
        require_proposal(proposal, self.dim)
        steps, here = whole_number("steps", steps), (self.positions, self.logdensities)
        self._proposer = (self._proposer or Proposer(proposal)).following(proposal)
        jumps = jump(self._proposer, self.logdensities_at, *here, steps, self.generator())
        moved = np.flatnonzero(jumps.rows[-1])
        latent, values = self.latent, self.latent_logdensities
        latent[moved] = self.to_latent(jumps.points[jumps.rows[-1, moved], moved])
        values[moved] = jumps.values[jumps.rows[-1, moved], moved]
        values[moved] += self.to_positions(latent[moved])[1]
        if len(moved):
            self.move_to(latent, values)
        return jumps
