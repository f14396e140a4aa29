"""How far apart two sets of samples are, parameter by parameter."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.inputs import as_real


def jensen_shannon_divergence(
    first: ArrayLike, second: ArrayLike, *, equal_bins: int | None = None
) -> np.ndarray:
    """The divergence in bits between the 1-D marginals: 0 if they agree, 1 if they are disjoint.

    The last axis of each set is the parameter; a 1-D set is one parameter. The bins follow the
    quantiles of both sets, so that outliers cannot hide a difference. `equal_bins` asks instead
    for that many bins of equal width over the pooled range. Sampling noise alone gives a value
    above 0: compare two halves of one set to see how much.
    """
    first, second = _as_samples(first, "first"), _as_samples(second, "second")
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(
            f"The sets must have the same parameters along their last axis, but their shapes are "
            f"{first.shape} and {second.shape}."
        )
    if equal_bins is not None:
        equal_bins = whole_number("equal_bins", equal_bins, minimum=2)
    pairs = zip(_sorted_marginals(first), _sorted_marginals(second), strict=True)
    return np.array([_divergence(*pair, equal_bins) for pair in pairs])


def jensen_shannon_distance(
    first: ArrayLike, second: ArrayLike, *, equal_bins: int | None = None
) -> np.ndarray:
    """The square root of `jensen_shannon_divergence`."""
    return np.sqrt(jensen_shannon_divergence(first, second, equal_bins=equal_bins))


def _as_samples(samples: ArrayLike, label: str) -> np.ndarray:
    array = as_real(samples, label)
    if not array.ndim or not array.size:
        raise ValueError(f"{label} must hold samples, but its shape is {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _sorted_marginals(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Each parameter in turn, in the same memory."""
    copy = np.empty(samples.shape[:-1])
    for parameter in range(samples.shape[-1]):
        copy[:], values = samples[..., parameter], copy.ravel()
        values.sort()
        if not np.isfinite(values[[0, -1]]).all():
            raise ValueError(
                f"Parameter {parameter} has NaN or infinite samples: remove them first."
            )
        yield values


def _divergence(first: np.ndarray, second: np.ndarray, equal_bins: int | None) -> float:
    if equal_bins is None:
        count = round(min(len(first), len(second)) ** (1 / 3))
        edges = np.union1d(_quantile_edges(first, count), _quantile_edges(second, count))
    else:
        edges = np.linspace(min(first[0], second[0]), max(first[-1], second[-1]), equal_bins + 1)
        edges = edges[1:-1]
    shares = np.array([_bin_shares(first, edges), _bin_shares(second, edges)])
    ratios = np.divide(shares, shares.mean(axis=0), out=np.ones_like(shares), where=shares > 0)
    return float(np.clip((shares * np.log2(ratios)).sum() / 2, 0, 1))


def _quantile_edges(ascending: np.ndarray, count: int) -> np.ndarray:
    return ascending[np.arange(count) * len(ascending) // count]


def _bin_shares(ascending: np.ndarray, edges: np.ndarray) -> np.ndarray:
    below = np.searchsorted(ascending, edges)
    return np.diff(below, prepend=0, append=len(ascending)) / len(ascending)
