"""R-hat, effective sample sizes and Monte Carlo standard errors: one value for each parameter.

With `coupled=False` they are those of Vehtari et al. (2021) and ArviZ. With `coupled=True` they
stay valid for the walkers of one ensemble. A parameter with fewer than four draws a walker, or
with a draw that is not finite, gets NaN.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics.inputs import as_positions
from ensemblemcmc.diagnostics.marginal import Marginal, marginals


def rhat(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """Rank-normalised split R-hat: the larger of its values for location and for spread."""
    return _for_each(Marginal.rhat, positions, coupled)


def ess_bulk(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """The effective sample size of the rank-normalised draws."""
    return _for_each(Marginal.ess_bulk, positions, coupled)


def ess_tail(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """The smaller of the effective sample sizes of the 5% and 95% quantiles."""
    return _for_each(Marginal.ess_tail, positions, coupled)


def ess_mean(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """The effective sample size of the mean."""
    return _for_each(Marginal.ess_mean, positions, coupled)


def mcse_mean(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """The Monte Carlo standard error of the mean."""
    return _for_each(Marginal.mcse_mean, positions, coupled)


def mcse_sd(positions: ArrayLike, *, coupled: bool) -> np.ndarray:
    """The Monte Carlo standard error of the standard deviation."""
    return _for_each(Marginal.mcse_sd, positions, coupled)


def mcse_quantile(positions: ArrayLike, probability: float, *, coupled: bool) -> np.ndarray:
    """The Monte Carlo standard error of a quantile."""
    check_probability(probability)
    return _for_each(lambda marginal: marginal.mcse_quantile(probability), positions, coupled)


def check_probability(probability: float) -> None:
    if not 0 < probability < 1:
        raise ValueError(
            f"A quantile's probability must lie between 0 and 1 (0.95 for 95%), not {probability}."
        )


def _for_each(
    statistic: Callable[[Marginal], float], positions: ArrayLike, coupled: bool
) -> np.ndarray:
    return np.array(list(map(statistic, marginals(as_positions(positions), coupled))))
