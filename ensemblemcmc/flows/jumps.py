"""Independence Metropolis-Hastings steps.

Proposals do not depend on where a chain is, so all of a block's are drawn and evaluated at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jit
from ensemblemcmc.flows.likelihood import Sample
from ensemblemcmc.flows.proposal import Proposer

#: The target's log densities at rows of positions: finite, or -inf.
Evaluate = Callable[[np.ndarray], np.ndarray]


class Jumps(NamedTuple):
    """A block of steps. Row 0 of `points` holds the starts, and row k the proposals of step k."""

    points: np.ndarray  # (1 + steps, chains, dim)
    values: np.ndarray  # (1 + steps, chains): the target's log densities there
    rows: np.ndarray  # (1 + steps, chains): where each chain is, at the start and after each step
    probabilities: np.ndarray  # (steps, chains): of acceptance

    @property
    def positions(self) -> np.ndarray:
        """After each step, of shape (steps, chains, dim)."""
        return self.points[self.rows[1:], np.arange(self.rows.shape[1])]

    @property
    def logdensities(self) -> np.ndarray:
        return np.take_along_axis(self.values, self.rows[1:], axis=0)

    def weighted(self) -> Sample:
        """Each step's previous and proposed point, weighted by the chances of ending there."""
        chains = self.rows.shape[1]
        previous = (self.rows[:-1] * chains + np.arange(chains)).ravel()
        weights = np.bincount(previous, 1 - self.probabilities.ravel(), self.values.size)
        weights[chains:] += self.probabilities.ravel()
        sample = Sample(self.points.reshape(len(weights), -1), weights, self.values.ravel())
        return sample.rows(weights > 0)


def jump(
    proposer: Proposer,
    evaluate: Evaluate,
    positions: np.ndarray,
    logdensities: np.ndarray,
    steps: int,
    generator: np.random.Generator,
) -> Jumps:
    chains, dim = positions.shape
    points = np.concatenate([positions, proposer.draw(steps * chains, generator)])
    densities, values = proposer.measure(points), np.full(len(points), -np.inf)
    proper = chains + np.flatnonzero(densities[chains:] > -np.inf)
    values[:chains], values[proper] = logdensities, evaluate(points[proper])
    shape = 1 + steps, chains
    rows, chances = np.zeros(shape, np.int64), generator.random((steps, chains))
    _decide(values.reshape(shape), densities.reshape(shape), rows, chances)
    return Jumps(points.reshape(*shape, dim), values.reshape(shape), rows, chances)


@jit
def _decide(
    values: np.ndarray, densities: np.ndarray, rows: np.ndarray, chances: np.ndarray
) -> None:
    """Fill `rows`, and replace the uniforms in `chances` by the probabilities of acceptance."""
    for step in range(1, len(values)):
        for chain in range(values.shape[1]):
            row = rows[step - 1, chain]
            # Subtracting first keeps the Hastings term when the densities carry a large constant.
            log_ratio = values[step, chain] - values[row, chain]
            log_ratio += densities[row, chain] - densities[step, chain]
            probability = math.exp(min(log_ratio, 0.0)) if log_ratio > -math.inf else 0.0
            rows[step, chain] = step if chances[step - 1, chain] < probability else row
            chances[step - 1, chain] = probability
