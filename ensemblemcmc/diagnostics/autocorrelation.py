"""The autocorrelation function and Sokal's estimate of the integrated autocorrelation time."""

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number
from ensemblemcmc.diagnostics.inputs import as_positions
from ensemblemcmc.diagnostics.lags import all_lag_products, growing_lag_products
from ensemblemcmc.diagnostics.stuck import StuckWalkerWarning
from ensemblemcmc.diagnostics.wording import listing, name_members
from ensemblemcmc.reporting import warn

_LARGEST_SQUARES = 1e200


def autocorrelation_function(series: ArrayLike) -> np.ndarray:
    """The autocorrelation of a 1-D series at every lag; NaN, with a warning, if it is constant."""
    values = np.asarray(series, dtype=np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"series must be 1-D and not empty, but its shape is {values.shape}.")
    if values.min() == values.max():
        warn("The series never changes, so it has no autocorrelation function.", StuckWalkerWarning)
        return np.full(len(values), np.nan)
    return all_lag_products(_standardize(values[:, None].copy())[:, 0])


def autocorrelation_time(positions: ArrayLike, window_factor: float = 5.0) -> np.ndarray:
    """Each parameter's integrated autocorrelation time, in draws, as emcee defines it.

    The walkers' autocorrelation functions are averaged, then summed up to the first lag that is
    `window_factor` times the sum (Sokal 1997). The estimate is too low on runs shorter than about
    50 times itself. A walker that never moves makes it infinite, and a warning names the walker.
    """
    positions = as_positions(positions)
    if not len(positions):
        raise ValueError("positions holds no draws: run the sampler first, or discard fewer.")
    finite_number("window_factor", window_factor, above=0)
    draws, walkers, dim = positions.shape
    times, columns = np.empty(dim), np.empty((draws, walkers))
    frozen = np.zeros((walkers, dim), dtype=bool)
    for parameter in range(dim):
        columns[:] = positions[:, :, parameter]
        if not (finite := np.isfinite(columns)).all():
            broken = np.flatnonzero(~finite.all(axis=0)).tolist()
            raise ValueError(
                f"{name_members(broken)} had NaN or infinite values in parameter {parameter}. "
                "Discard those draws or walkers first."
            )
        for walker in np.flatnonzero(columns[0] == columns[-1]):
            frozen[walker, parameter] = (columns[:, walker] == columns[0, walker]).all()
        is_frozen = frozen[:, parameter].any()
        times[parameter] = np.inf if is_frozen else _windowed_sum(columns, window_factor)
    if frozen.any():
        warn(_describe_frozen(frozen), StuckWalkerWarning)
    return times


def _standardize(columns: np.ndarray) -> np.ndarray:
    """Centre each column and scale it to unit length, in place."""
    columns -= np.einsum("ij->j", columns) / len(columns)
    squares = np.einsum("ij,ij->j", columns, columns)
    if not 1 / _LARGEST_SQUARES < squares.min() <= squares.max() < _LARGEST_SQUARES:
        columns /= np.ptp(columns, axis=0)
        squares = np.einsum("ij,ij->j", columns, columns)
    columns *= squares**-0.5
    return columns


def _windowed_sum(columns: np.ndarray, window_factor: float) -> float:
    walkers = columns.shape[1]
    for products in growing_lag_products(_standardize(columns), np.zeros((1, walkers))):
        sums = np.cumsum(products) * (2 / walkers) - 1
        if (wide_enough := np.arange(len(sums)) >= window_factor * sums).any():
            return sums[wide_enough.argmax()]
    return sums[-1]


def _describe_frozen(frozen: np.ndarray) -> str:
    walkers, parameters = (np.flatnonzero(frozen.any(axis=axis)).tolist() for axis in (1, 0))
    return (
        f"{name_members(walkers)} never moved in parameter {listing(parameters, limit=5)}, so the "
        "autocorrelation time is infinite. Run longer, or restart them near walkers that do move."
    )
