"""Training a proposal on the output of the chains that use it."""

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.flows.jumps import Jumps
from ensemblemcmc.flows.likelihood import Descent, Sample, as_sample
from ensemblemcmc.flows.proposal import FlowProposal, require_proposal
from ensemblemcmc.rng.keys import Seed, substream
from ensemblemcmc.targets.bounds import require_inside, to_free

_FEWEST_TO_JUDGE = 200  # proposals
_COLLAPSE = 0.5  # of the acceptance rate before
_FEWEST_ACCEPTED = 20  # before, for a fall to be more than chance


class Trainer:
    """Keeps the last `capacity` points of all chains, and fits one `proposal` to them.

    If the acceptance rate falls by half, the trainer goes back to the proposal that did better,
    and halves its rate. Chains are exact only under a proposal that has stopped changing.

    Attributes:
        proposal: the latest. It is replaced and never altered.
        acceptances: the rate in each block that was observed.
        reverts: how often it has gone back.
    """

    def __init__(
        self,
        proposal: FlowProposal,
        *,
        capacity: int = 2**14,
        batch_size: int = 64,
        rate: float = 3e-3,
        rng: Seed = None,
    ) -> None:
        require_proposal(proposal)
        capacity = whole_number("capacity", capacity, minimum=1)
        self.proposal, self.reverts = proposal, 0
        self.acceptances: list[float] = []
        self._descent, self._generator = Descent(proposal.flow, rate, batch_size), substream(rng)
        self._points = np.empty((capacity, proposal.dim))
        self._weights, self._logdensities = np.empty((2, capacity))
        self._seen = 0
        self._trusted, self._trusted_acceptance = proposal, 0.0
        self._on_trial, self._accepted, self._proposed = proposal, 0.0, 0

    def add(
        self, draws: ArrayLike, logdensities: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        """Remember draws of shape (..., dim) from elsewhere, such as those of a local kernel."""
        sample = as_sample(self.proposal.dim, draws, weights, np.asarray(logdensities))
        require_inside(self.proposal.bounds, sample.points)
        self._remember(sample)

    def observe(self, jumps: Jumps) -> None:
        """Remember a block of steps that the current proposal made, and judge it by them."""
        self._remember(jumps.weighted())
        self.acceptances.append(float(jumps.probabilities.mean()))
        if not self._proposed:
            self._on_trial = self.proposal
        self._accepted += jumps.probabilities.sum()
        self._proposed += jumps.probabilities.size
        if self._proposed >= _FEWEST_TO_JUDGE:
            self._judge()

    def train(self, steps: int, pace: float = 1.0) -> np.ndarray:
        """Take Adam steps at `pace` times the rate, replace `proposal`, and return the losses."""
        if not self._seen:
            raise ValueError("there is nothing to train on: call `observe` or `add` first")
        paces = np.full(whole_number("steps", steps), pace)
        memory = Sample(self._points, self._weights, self._logdensities).rows(slice(self._seen))
        losses = self._descent.run(memory, paces, self._generator)
        flow = self.proposal.flow.replace(parameters=self._descent.adam.average)
        self.proposal = self.proposal.with_flow(flow)
        return losses

    def _remember(self, sample: Sample) -> None:
        capacity = len(self._points)
        points, weights, logdensities = sample.rows(slice(-capacity, None))
        free, log_jacobians = to_free(self.proposal.bounds, points)
        inside = np.isfinite(log_jacobians)
        rows = np.arange(self._seen, self._seen + inside.sum()) % capacity
        self._points[rows], self._weights[rows] = free[inside], weights[inside]
        self._logdensities[rows] = (logdensities + log_jacobians)[inside]
        self._seen += len(rows)

    def _judge(self) -> None:
        acceptance, before = self._accepted / self._proposed, self._trusted_acceptance
        is_clear = before * self._proposed >= _FEWEST_ACCEPTED
        if is_clear and acceptance < _COLLAPSE * before and self._on_trial is not self._trusted:
            self.proposal, self.reverts = self._trusted, self.reverts + 1
            rate = self._descent.adam.rate / 2
            self._descent = Descent(self.proposal.flow, rate, self._descent.batch_size)
            # The fall may have come from a newly found mode instead, so the old rate is no guide.
            self._trusted_acceptance = 0.0
        else:
            self._trusted, self._trusted_acceptance = self._on_trial, acceptance
        self._accepted, self._proposed = 0.0, 0
