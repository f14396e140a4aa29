"""Autocorrelation times, by the estimator of Sokal (1997)."""

import logging
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics import autocorrelation_function, autocorrelation_time
from ensemblemcmc.diagnostics.wording import name_members
from ensemblemcmc.reporting import warn

__all__ = ["AutocorrError", "ShortChainWarning", "function_1d", "integrated_time"]

logger = logging.getLogger("emcee.autocorr")  # the name that scripts configure

_TRUSTED_LENGTH = 50  # in autocorrelation times


class AutocorrError(Exception):
    """The chain does not support an estimate. `tau` holds the estimate nonetheless."""

    def __init__(self, tau: Any, *args: Any) -> None:
        super().__init__(*args)
        self.tau = tau

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tau, *self.args)


class ShortChainWarning(RuntimeWarning):
    """A low `tol` let through an autocorrelation time that is probably too small."""


def function_1d(x: ArrayLike) -> np.ndarray:
    """The normalized autocorrelation of a series, at every lag."""
    return autocorrelation_function(_near_zero(np.atleast_1d(np.asarray(x))))


def integrated_time(
    x: ArrayLike, c: float = 5, tol: float = 50, quiet: bool = False, has_walkers: bool = True
) -> np.ndarray:
    """The integrated autocorrelation time of each parameter, in steps.

    `x` has shape (steps,), (steps, walkers, ndim), or (steps, walkers); without `has_walkers` the
    last is read as (steps, ndim). The sum ends at the first lag that is `c` times its value.
    A chain shorter than `tol` times the estimate, or with a walker that never moves, raises
    AutocorrError. With `quiet` that is logged instead.
    """
    chain = np.atleast_1d(np.asarray(x))
    if chain.ndim == 2 and not has_walkers:
        chain = chain[:, None]
    if chain.ndim > 3:
        raise ValueError(f"x must have shape (steps, walkers, ndim) or less, not {chain.shape}")
    chain = _near_zero(chain.reshape(chain.shape + (1,) * (3 - chain.ndim)))
    tau = autocorrelation_time(chain, c)
    # On a few steps the estimate falls to zero, which any length would pass.
    lengths = len(chain) / np.maximum(tau, 1)
    if (lengths < tol).any():
        if not quiet:
            raise AutocorrError(tau, _explain(chain, tau, tol))
        logger.warning(_explain(chain, tau, tol))
    elif np.isfinite(tau).all() and (lengths < _TRUSTED_LENGTH).any():
        # The text never changes, so that a loop which polls the estimate shows it once.
        warn(
            f"the chain is shorter than {_TRUSTED_LENGTH} autocorrelation times, so their "
            "estimates are probably too low. Run until they stop growing",
            ShortChainWarning,
        )
    return tau


def next_pow_two(n: int) -> int:
    return 1 << (max(int(n), 1) - 1).bit_length()


def auto_window(taus: np.ndarray, c: float) -> int:
    """The first lag that is at least `c` times the running sum `taus`, or else the last."""
    wide_enough = np.flatnonzero(np.arange(len(taus)) >= c * taus)
    return int(wide_enough[0]) if len(wide_enough) else len(taus) - 1


def _near_zero(values: np.ndarray) -> np.ndarray:
    """The estimators work in float64, where long doubles may differ only once centred."""
    return values - values[:1] if values.dtype == np.longdouble else values


def _explain(chain: np.ndarray, tau: np.ndarray, tol: float) -> str:
    frozen = np.flatnonzero((chain == chain[0]).all(axis=0).any(axis=1)).tolist()
    if frozen:
        return (
            f"{name_members(frozen)} never moved in some parameter, so tau is infinite: {tau}. "
            "Run longer, or restart them near walkers that do move"
        )
    return (
        f"The chain is shorter than {tol} times the integrated autocorrelation time: it has "
        f"{len(chain):,} steps, and tau is at least {tau}. Run for more than "
        f"{tol * max(tau.max(), 1):,.0f} steps"
    )
