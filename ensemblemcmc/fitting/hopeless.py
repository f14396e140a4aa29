"""Recognising a posterior that is improper, or that floating point cannot hold."""

from itertools import compress

import numpy as np

from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.fitting.factors import spread_of
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.targets.bounds import Bounds, to_free

_LARGEST, _NEAREST = 1e130, 1e-200
_FEWEST_ROUNDINGS = 20  # across the target
_MOST_DRAWS = 4000  # that are looked at for their orders of magnitude
# No proper power law has this share of its mass in each of more than 1 / (e share) decades.
_DECADE_SHARE, _MOST_DECADES = 0.05, 8
_PRESSED_SHARE, _PRESSED_WALKERS = 0.002, 5


class Hopeless(Exception):
    """No longer run could converge. The message says why."""


def require_resolved(positions: np.ndarray, problem: Problem) -> None:
    """Raise `Hopeless` if only time or rounding holds back draws of shape (draws, walkers, dim)."""
    for test, reason in _SYMPTOMS.items():
        if names := list(compress(problem.names, test(positions, problem.bounds))):
            raise Hopeless(reason.format(listing(names, limit=3)))


def _has_run_away(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    lowest, highest = positions.min(axis=(0, 1)), positions.max(axis=(0, 1))
    gap = np.minimum(lowest - bounds.lower, bounds.upper - highest)
    return (np.maximum(-lowest, highest) > _LARGEST) | (gap < _NEAREST)


def _is_scale_free(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    """As under 1 / x, where walkers gain only a decade or so each time that the run doubles."""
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
    lower, upper = (_FEWEST_ROUNDINGS * np.abs(np.spacing(limit)) for limit in bounds[:2])
    is_near = (positions < bounds.lower + lower) | (positions > bounds.upper - upper)
    visitors = is_near.any(axis=0).sum(axis=0)
    return (visitors >= _PRESSED_WALKERS) & (is_near.mean(axis=(0, 1)) > _PRESSED_SHARE)


def _is_thin(positions: np.ndarray, bounds: Bounds) -> np.ndarray:
    rounding = np.spacing(np.median(np.abs(positions[-1]), axis=0))
    return spread_of(positions[-1]).diagonal() < _FEWEST_ROUNDINGS * rounding


_SYMPTOMS = {
    _has_run_away: (
        "The walkers ran away along {}, so the posterior seems to be improper. Give every "
        "parameter a proper prior or finite bounds."
    ),
    _is_thin: (
        "Given the other parameters, {} is fixed to within rounding. If the data fix only a "
        "combination of parameters, give each a proper prior; otherwise measure it from a nearby "
        "origin."
    ),
    _is_scale_free: (
        "The walkers spread evenly over many orders of magnitude along {}, as under a density of "
        "1/x, so the posterior seems to be improper. Give it a proper prior or, if it has one, "
        "sample its logarithm."
    ),
    _is_pressed: (
        "Probability piles up within rounding of a bound of {}, so the posterior seems to be "
        "improper. Give it a proper prior or, if it has one, measure it from that bound."
    ),
}
