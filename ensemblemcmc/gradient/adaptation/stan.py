"""Stan's warm-up: the covariance of the draws, in windows that double."""

from dataclasses import dataclass

import numpy as np

from ensemblemcmc.gradient.adaptation.base import Adaptation, StepSizeOnly, Window, doubling
from ensemblemcmc.gradient.transformations.linear import Dense, Diagonal, Linear

_OPENING, _FIRST_WINDOW, _CLOSING = 75, 25, 50
_FEWEST_STEPS = 20


@dataclass(frozen=True)
class StanWindows(Adaptation):
    """Estimate variances, or with `dense` the whole covariance, from the draws alone.

    Stan shrinks its estimate towards a fixed 0.001. This shrinks towards the last preconditioner,
    so the parameters' units do not matter.
    """

    dense: bool = False

    def windows(self, steps: int) -> list[Window]:
        if steps < _FEWEST_STEPS:
            return StepSizeOnly().windows(steps)
        opening, first, closing = _OPENING, _FIRST_WINDOW, max(_CLOSING, steps // 20)
        if steps < opening + first + closing:
            opening, first, closing = 15 * steps // 100, steps, steps // 10
        middle = [Window(length, True) for length in doubling(first, steps - opening - closing)]
        return [Window(opening, False, explores=True), *middle, Window(closing, False)]

    def estimate(self, latent: np.ndarray, gradients: np.ndarray, previous: Linear) -> Linear:
        dim = previous.dim
        location = previous.forward(latent.mean(axis=(0, 1))[None])[0][0]
        offsets = (latent - latent.mean(axis=0)).reshape(-1, dim)
        if not self.dense:
            variances = np.mean(previous.stretch(offsets) ** 2, axis=0)
            if not (0 < variances.min() <= variances.max() < np.inf):
                return previous
            return Diagonal(np.sqrt(variances), location)
        covariance = offsets.T @ offsets / len(offsets)
        variances = covariance.diagonal()
        if not (0 < variances.min() <= variances.max() < np.inf):
            return previous
        # Squared jumps measure the effective sample size, which for a random walk is very small.
        effective = np.mean(np.sum(np.diff(latent, axis=0) ** 2, axis=(0, 1)) / variances) / 4
        trust = effective / (effective + dim)
        factor = np.linalg.cholesky(trust * covariance + (1 - trust) * np.diag(variances))
        return Dense(previous.stretch(factor.T).T, location)
