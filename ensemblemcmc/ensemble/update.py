"""One walker's update: what a move sees, and the Metropolis-Hastings decision.

This code runs compiled, in plain Python and on a GPU, in the dtype of its arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.rng.streams import Random

#: The log Hastings factor of a proposal that cannot be made: a rejection with no target call.
DEGENERATE = math.nan


class Walkers(NamedTuple):
    positions: np.ndarray
    logdensities: np.ndarray


class Transition(NamedTuple):
    """What one sweep proposed to each walker, and what came of it."""

    candidates: np.ndarray
    logdensities: np.ndarray
    accepted: np.ndarray
    probabilities: np.ndarray


class Walker(NamedTuple):
    """The walker that a move proposes for. The move fills `candidate`."""

    row: int
    position: np.ndarray
    candidate: np.ndarray
    random: Random


class Complement(NamedTuple):
    """The walkers outside the group being updated, which hold still meanwhile.

    Group g is the walkers `order[edges[g] : edges[g + 1]]`.
    """

    positions: np.ndarray
    order: np.ndarray
    edges: np.ndarray
    group: int
    gap_start: int
    gap_size: int
    size: int


@jitable
def complement_of(
    positions: np.ndarray, order: np.ndarray, edges: np.ndarray, group: int
) -> Complement:
    gap_size = edges[group + 1] - edges[group]
    return Complement(positions, order, edges, group, edges[group], gap_size, len(order) - gap_size)


@jitable
def member(complement: Complement, index: int) -> int:
    """The row of `positions` that holds the complement's walker `index`, of `size` in all."""
    slot = index + complement.gap_size * (index >= complement.gap_start)
    return unsigned(complement.order[unsigned(slot)])


@jitable
def other_group(complement: Complement, index: int) -> tuple[int, int]:
    """The first `member` index, and the size, of the complement's group number `index`."""
    is_later = index >= complement.group
    start, stop = complement.edges[index + is_later], complement.edges[index + is_later + 1]
    return start - complement.gap_size * is_later, stop - start


@jitable
def unsigned(index: int) -> Any:
    """Spares compiled code the test for a negative index."""
    return np.uint64(index)


@jitable
def is_finite(value: Any) -> bool:
    """Unlike `math.isfinite`, this keeps the range of a long double."""
    return abs(value) < math.inf


@jitable
def copy(source: np.ndarray, destination: np.ndarray) -> None:
    for i in range(len(source)):
        destination[i] = source[i]


@jitable
def is_proper(candidate: np.ndarray, log_hastings: float) -> bool:
    """Whether a proposal goes to the target."""
    proper = is_finite(log_hastings)
    for i in range(len(candidate)):
        proper &= is_finite(candidate[i])
    return proper


@jitable
def copy_if_proper(candidate: np.ndarray, log_hastings: float, out: np.ndarray) -> bool:
    proper = is_finite(log_hastings)
    for i in range(len(candidate)):
        value = candidate[i]
        out[i] = value
        proper &= is_finite(value)
    return proper


@jitable
def is_density(value: float) -> bool:
    """Anything but NaN and +inf."""
    return value < math.inf


@jitable
def stay(walkers: Walkers, transition: Transition, row: int) -> None:
    """Record a degenerate proposal."""
    copy(walkers.positions[row], transition.candidates[row])
    transition.logdensities[row] = walkers.logdensities[row]
    transition.accepted[row] = False
    transition.probabilities[row] = 0


@jitable
def decide(
    walkers: Walkers, transition: Transition, row: int, log_hastings: float, uniform: float
) -> bool:
    """Record whether the walker's candidate, whose density is in `transition`, is accepted."""
    # Subtracting first keeps the Hastings term when the densities carry a large constant.
    log_ratio = (transition.logdensities[row] - walkers.logdensities[row]) + log_hastings
    # Clipping at 0 instead would send `exp` down an unpredictable branch for that argument.
    probability = min(math.exp(min(log_ratio, 1.0)), 1.0)
    # NaN, from two densities of -inf, fails the comparison.
    transition.probabilities[row] = probability if log_ratio > -math.inf else 0.0
    accepted = np.float64(uniform) < transition.probabilities[row]
    transition.accepted[row] = accepted
    return accepted


@jitable
def take_candidate(walkers: Walkers, transition: Transition, row: int) -> None:
    copy(transition.candidates[row], walkers.positions[row])
    walkers.logdensities[row] = transition.logdensities[row]
