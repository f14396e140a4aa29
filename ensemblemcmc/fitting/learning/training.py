"""What a move is learned from, and what a learner offers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.fitting.search.atlas import Peak
from ensemblemcmc.targets.bounds import Bounds


class Sample(NamedTuple):
    """Warm-up draws, without the repeats that rejections leave."""

    positions: np.ndarray  # (rows, dim)
    logdensities: np.ndarray
    worth: np.ndarray  # how many independent draws each row counts for
    is_held_out: np.ndarray  # a third of the walkers, to compare fits on


class Training(NamedTuple):
    sample: Sample | None  # None before the first window
    peaks: list[Peak]
    bounds: Bounds
    may_jump: bool  # False while walkers must first settle in their own modes


class Offer(NamedTuple):
    """A move to try. It may ignore the bounds: proposals outside them are rejected for it."""

    name: str
    build: Callable[[float], BaseMove]  # from a step size, between 0 and 1
    has_step: bool = False  # whether that matters, and so is tuned
    least_share: float = 0.0  # of the evaluations, however poorly it does


#: Offers are taken one at a time, and only until one does well: yield them, cheapest first.
Learner: TypeAlias = Callable[[Training], Iterable[Offer]]
