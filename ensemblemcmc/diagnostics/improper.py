"""Recognising a posterior that is improper."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.targets.bounds import Bounds, to_free

_LARGEST, _NEAREST = 1e130, 1e-200
FEWEST_ROUNDINGS = 20  # across anything that is resolved
_MOST_DRAWS = 4000  # that are looked at for their orders of magnitude
# No proper power law has this share of its mass in each of more than 1 / (e share) decades.
_DECADE_SHARE, _MOST_DECADES = 0.05, 8
_PRESSED_SHARE, _PRESSED_VISITS = 0.002, 5


def impropriety(positions: np.ndarray, bounds: Bounds, names: Sequence[str]) -> str | None:
    """Why only time or rounding holds back draws of shape (draws, walkers, dim), if it does."""
    for test, reason in _SYMPTOMS.items():
        if faulty := list(compress(names, test(positions, bounds))):
            return reason.format(listing(faulty, limit=3))
    return None


def _has_run_away(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    lowest, highest = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
    gap = np.minimum(lowest - bounds.lower, bounds.upper - highest)
    return (np.maximum(-lowest, highest) > _LARGEST) | (gap < _NEAREST)


def _is_scale_free(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    """As under 1 / x, where a sampler gains only a decade or so each time that the run doubles."""
    draws, walkers, dim = positions.shape
    rows = positions[:: 1 + draws * walkers // _MOST_DRAWS].reshape(-1, dim)
    decades = np.zeros(dim)
    for i, column in enumerate(to_free(bounds, rows)[0].T):
        distinct = np.unique(column)
        marks = distinct[:: 1 + len(distinct) // 100]
        densest = marks[np.diff(marks, append=np.inf).argmin()]
        orders = np.floor(np.log10(np.abs(column[column != densest] - densest)))
        decades[i] = np.sum(np.unique_counts(orders).counts > _DECADE_SHARE * len(column))
    return (decades > _MOST_DECADES) & (draws > 1)  # a single sweep has too few to count


def _is_pressed(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Rounding cuts off a pole at a bound other than zero, and so makes it look proper."""
    lower, upper = (FEWEST_ROUNDINGS * np.abs(np.spacing(limit)) for limit in bounds[:2])
    is_near = (positions < bounds.lower + lower) | (positions > bounds.upper - upper)
    visits = [len(np.unique(positions[is_near[..., i], i])) for i in range(len(lower))]
    return (np.array(visits) >= _PRESSED_VISITS) & (is_near.mean(axis=(0, 1)) > _PRESSED_SHARE)


_SYMPTOMS = {
    _has_run_away: (
        "The draws ran away along {}, so the posterior seems to be improper. Give every "
        "parameter a proper prior or finite bounds."
    ),
    _is_scale_free: (
        "The draws spread evenly over many orders of magnitude along {}, as under a density of "
        "1/x, so the posterior seems to be improper. Give it a proper prior or, if it has one, "
        "sample its logarithm."
    ),
    _is_pressed: (
        "Probability piles up within rounding of a bound of {}, so the posterior seems to be "
        "improper. Give it a proper prior or, if it has one, measure it from that bound."
    ),
}
