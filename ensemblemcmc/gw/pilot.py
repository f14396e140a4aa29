"""Weighted draws in the chart, which start the chains and tell the parity guard where to look."""

import math
from typing import NamedTuple, Self

import numpy as np

from ensemblemcmc.ensemble.moves.student_density import log_height
from ensemblemcmc.gw.posterior import Posterior, locate, log_densities
from ensemblemcmc.rng.keys import substream

_DRAWS = 2**13
_DOF = 4
_LOG_HEIGHT = log_height(_DOF, 1)


class Pilot(NamedTuple):
    """Each coordinate is drawn from a t distribution. The arrays have a row for each draw."""

    latent: np.ndarray
    parameters: np.ndarray
    log_likelihoods: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior) -> Self:
        latent = substream(0).standard_t(_DOF, (_DRAWS, posterior.chart.dim))
        log_proposals = (_LOG_HEIGHT - (_DOF + 1) / 2 * np.log1p(latent**2 / _DOF)).sum(axis=1)
        values = log_densities(latent, posterior)
        parameters, log_priors = locate(posterior.chart, latent)
        kept = values > -np.inf
        return cls(
            latent[kept],
            parameters[kept],
            values[kept] - log_priors[kept],
            (values - log_proposals)[kept] - math.log(_DRAWS),
        )

    @property
    def log_evidence(self) -> float:
        """Relative to the likelihood of the injection."""
        return float(np.logaddexp.reduce(self.log_weights))

    def choose(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """The indices of distinct draws, chosen by weight."""
        return np.argsort(-self.log_weights - generator.gumbel(size=len(self.latent)))[:count]
