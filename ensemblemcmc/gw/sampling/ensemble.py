"""The ensemble engine, with independent draws from a t distribution and differential evolution."""

from functools import cached_property
from typing import Any

import numpy as np

from ensemblemcmc.ensemble.creation import initialize
from ensemblemcmc.ensemble.moves.de import DEMove
from ensemblemcmc.ensemble.moves.mixture import MoveMixture
from ensemblemcmc.ensemble.moves.student import StudentTMove
from ensemblemcmc.ensemble.state import EnsembleState
from ensemblemcmc.gw.posterior import log_densities, log_density
from ensemblemcmc.gw.sampling.base import PRODUCTION, WARMUP, Block, Sampler, Tuned
from ensemblemcmc.gw.sampling.settings import THIN
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.factory import as_target

_TURNS = 3, 1  # of the two moves in a cycle
_DOF = 6.0
_CHART_DRAWS = 50  # how many draws the chart's own mean and covariance are worth


class EnsembleSampler(Sampler):
    coupled = True

    def warm_up(self) -> Tuned:
        """The t distribution is first the chart's standard one, and then fitted to the walkers."""
        dim, starts = self.setup.posterior.chart.dim, self.starts()
        with self.clock.stage("warmup"):
            tuning = {"mean": np.zeros(dim), "cholesky": np.eye(dim)}
            state = self._state(tuning, starts, WARMUP)
            positions, _ = self._sample(state, self.settings.warmup_steps)
            points = np.vstack([starts, *positions])
            weight = len(points) + _CHART_DRAWS
            mean = points.sum(axis=0) / weight
            scatter = np.einsum("ki,kj->ij", points - mean, points - mean)
            cholesky = np.linalg.cholesky((scatter + _CHART_DRAWS * np.eye(dim)) / weight)
        return Tuned(positions[-1], {"mean": mean, "cholesky": cholesky}, len(points))

    def block(self, tuning: dict[str, Any], positions: np.ndarray, number: int) -> Block:
        state = self._state(tuning, positions, PRODUCTION, number)
        draws = self._sample(state, self.settings.block_draws, THIN)
        now = state.current_state()
        independent, local = (now.acceptances / np.maximum(now.attempts, 1)).tolist()
        return Block(*draws, local, independent, len(positions) + int(now.attempts.sum()))

    @property
    def checking_calls(self) -> int:
        return self.executor.checking_calls(self._target)

    @cached_property
    def _target(self) -> Target:
        return as_target(log_density, (self.setup.posterior,))

    def _state(self, tuning: dict[str, Any], positions: np.ndarray, *address: int) -> EnsembleState:
        moves = StudentTMove(tuning["mean"], tuning["cholesky"], _DOF), DEMove()
        return initialize(
            self.stream(*address),
            self._target,
            positions,
            (),
            MoveMixture(moves, _TURNS, schedule="cycle"),
            self.executor,
            log_densities(positions, self.setup.posterior),
        )

    def _sample(self, state: EnsembleState, count: int, thin: int = 1) -> tuple[Any, Any]:
        """Positions and log densities, on the host."""
        parts = [state.sample(size, thin) for size in self.clock.pieces(count)]
        fetch = self.executor.to_host
        return (
            np.concatenate([fetch(part.positions) for part in parts]),
            np.concatenate([fetch(part.logdensities) for part in parts]),
        )
