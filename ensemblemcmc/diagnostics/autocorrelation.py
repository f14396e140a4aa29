"""The autocorrelation function and Sokal's estimate of the integrated autocorrelation time."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics.inputs import as_positions, read_traces
from ensemblemcmc.diagnostics.lags import growing_lag_products, lag_products
from ensemblemcmc.diagnostics.stuck import StuckWalkerWarning
from ensemblemcmc.diagnostics.wording import listing, name_members


def autocorrelation_function(series: ArrayLike) -> np.ndarray:
    """The autocorrelation of a 1-D series at every lag; NaN, with a warning, if it is constant."""
    values = np.asarray(series, dtype=np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"series must be 1-D and not empty, but its shape is {values.shape}.")
    if values.min() == values.max():
        message = "The series never changes, so it has no autocorrelation function."
        warnings.warn(message, StuckWalkerWarning, stacklevel=2)
        return np.full(len(values), np.nan)
    return lag_products(_standardize(values[None].copy()), len(values))


def autocorrelation_time(positions: ArrayLike, window_factor: float = 5.0) -> np.ndarray:
    """Each parameter's integrated autocorrelation time, in draws, as emcee defines it.

    The walkers' autocorrelation functions are averaged, then summed up to the first lag that is
    `window_factor` times the sum (Sokal 1997). The estimate is too low on runs shorter than about
    50 times itself. A walker that never moves makes it infinite, and a warning names the walker.
    """
    positions = as_positions(positions)
    if not len(positions):
        raise ValueError("positions holds no draws: run the sampler first, or discard fewer.")
    if not window_factor > 0:
        raise ValueError(f"window_factor must be positive, not {window_factor}.")
    draws, walkers, dim = positions.shape
    times, traces = np.empty(dim), np.empty((walkers, draws))
    frozen = np.zeros((walkers, dim), dtype=bool)
    for parameter in range(dim):
        read_traces(positions, parameter, traces)
        lowest, highest = traces.min(axis=1), traces.max(axis=1)
        if not (finite := np.isfinite(lowest) & np.isfinite(highest)).all():
            raise ValueError(
                f"{name_members(np.flatnonzero(~finite).tolist())} had NaN or infinite values in "
                f"parameter {parameter}. Discard those draws or walkers first."
            )
        frozen[:, parameter] = lowest == highest
        is_frozen = frozen[:, parameter].any()
        times[parameter] = np.inf if is_frozen else _windowed_sum(traces, window_factor)
    if frozen.any():
        warnings.warn(_describe_frozen(frozen), StuckWalkerWarning, stacklevel=2)
    return times


def _standardize(traces: np.ndarray) -> np.ndarray:
    """Centre each row and scale it to unit length, in place."""
    traces -= traces.mean(axis=1, keepdims=True)
    traces /= np.ptp(traces, axis=1, keepdims=True)  # so that the squares stay within range
    traces /= np.sqrt(np.einsum("ij,ij->i", traces, traces))[:, None]
    return traces


def _windowed_sum(traces: np.ndarray, window_factor: float) -> float:
    for products in growing_lag_products(_standardize(traces)):
        sums = 2 * np.cumsum(products / len(traces)) - 1
        if (wide_enough := np.arange(len(sums)) >= window_factor * sums).any():
            return sums[wide_enough.argmax()]
    return sums[-1]


def _describe_frozen(frozen: np.ndarray) -> str:
    walkers, parameters = (np.flatnonzero(frozen.any(axis=axis)).tolist() for axis in (1, 0))
    return (
        f"{name_members(walkers)} never moved in parameter {listing(parameters, limit=5)}, so the "
        "autocorrelation time is infinite. Run longer, or restart them near walkers that do move."
    )
