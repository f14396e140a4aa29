"""The ensemble slice move."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.checks import finite_number, whole_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble import update
from ensemblemcmc.ensemble.moves.base import BaseMove
from ensemblemcmc.ensemble.moves.geometry import displace
from ensemblemcmc.ensemble.stages import (
    Stages,
    bind_stage,
    move_to_candidate,
    receive,
    submit,
    walker_at,
)
from ensemblemcmc.ensemble.update import Walker, member, unsigned
from ensemblemcmc.ensemble.workspace import Workspace, address_of, running_transition
from ensemblemcmc.rng.streams import integer, integer_pair, uniform
from ensemblemcmc.targets.bounds import Bounds, as_bounds, contains

_COMPANIONS_DRAW, _LEVEL_DRAW, _PLACE_DRAW, _SPLIT_DRAW, _FIRST_SHRINK_DRAW = range(5)
# By then the interval is about e**-100 of what it was. The limit holds in both directions alike.
_LAST_DRAW = _FIRST_SHRINK_DRAW + 200

#: One walker's progress along the line position + t * (first companion - second companion).
LINE = np.dtype(
    [
        ("first", np.int64),
        ("second", np.int64),
        ("drop", np.float64),  # of the slice's level below the walker's log density
        ("left", np.float64),
        ("right", np.float64),
        ("left_steps", np.int64),  # how often that end may still step out
        ("right_steps", np.int64),
        ("trial", np.float64),
        ("draw", np.int64),
    ],
    align=True,
)


class Slicing(NamedTuple):
    width: float
    max_steps: int
    bounds: Bounds
    lines: np.ndarray


@dataclass(frozen=True)
class SliceMove(BaseMove):
    """Slice-sample along the difference of two companions: about five target calls, no rejection.

    The first interval is `scale` times that difference, by default 2.5 / sqrt(dim), and grows to
    at most `max_steps` times that. The target is not called outside `bounds`. Karamanis and
    Beutler (2021), "Ensemble slice sampling", with the stepping out of Neal (2003).
    """

    scale: float | None = None
    max_steps: int = 100
    bounds: Any = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            finite_number("scale", self.scale, above=0)
        whole_number("max_steps", self.max_steps, minimum=1)

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        as_bounds(self.bounds, dim)
        super().require_fit(walkers, dim, dtype)

    def stages(self, work: Workspace) -> Stages:
        walkers, dim = work.walkers.positions.shape
        width, bounds = float(self.scale or 2.5 / math.sqrt(dim)), as_bounds(self.bounds, dim)
        slicing = Slicing(width, int(self.max_steps), bounds, np.zeros(walkers, LINE))
        stage = bind_stage(next_round, work, slicing)
        return Stages(stage, stage)


@jitable
def next_round(group: int, length: int, work: Workspace, slicing: Slicing) -> int:
    """Take in a batch of `length`, or begin the group if that is 0, and fill the next batch."""
    sweep, walkers = work.sweep, work.walkers
    address, transition = address_of(sweep), running_transition(work)
    complement = update.complement_of(walkers.positions, sweep.order, sweep.edges, group)
    waiting = 0
    for entry in range(length if length else complement.gap_size):
        if length:
            row = receive(work, transition, entry)
        else:
            row = unsigned(sweep.order[complement.gap_start + entry])
        walker, line = walker_at(work, transition, address, row), slicing.lines[row]
        if not length:
            _begin(line, walker, complement, slicing)
        elif _take_in(line, transition.logdensities[row] - walkers.logdensities[row], slicing):
            transition.accepted[row], transition.probabilities[row] = True, 1
            move_to_candidate(work, transition, row)
            continue
        is_found = _find_trial(line, walker, walkers.positions, slicing)
        waiting = submit(work, transition, row, 0.0 if is_found else update.DEGENERATE, waiting)
    return waiting


@jitable
def _begin(line: Any, walker: Walker, complement: update.Complement, slicing: Slicing) -> None:
    random = walker.random
    first, second = integer_pair(random, _COMPANIONS_DRAW, complement.size, complement.size - 1)
    line["first"] = member(complement, first)
    line["second"] = member(complement, second + (second >= first))
    line["drop"] = math.log(1 - uniform(random, _LEVEL_DRAW))
    line["left"] = -slicing.width * uniform(random, _PLACE_DRAW)
    line["right"] = line["left"] + slicing.width
    line["left_steps"] = integer(random, _SPLIT_DRAW, slicing.max_steps)
    line["right_steps"] = slicing.max_steps - 1 - line["left_steps"]
    line["draw"] = _FIRST_SHRINK_DRAW


@jitable
def _find_trial(line: Any, walker: Walker, positions: np.ndarray, slicing: Slicing) -> bool:
    """Set the candidate to the next point that needs the target. False if the search is over."""
    while line["draw"] < _LAST_DRAW:
        if line["left_steps"]:
            line["trial"] = line["left"]
        elif line["right_steps"]:
            line["trial"] = line["right"]
        else:
            share = uniform(walker.random, line["draw"])
            line["trial"] = line["left"] + share * (line["right"] - line["left"])
            line["draw"] += 1
        first, second = positions[line["first"]], positions[line["second"]]
        displace(walker.candidate, walker.position, line["trial"], first, second)
        if contains(slicing.bounds, walker.candidate):
            return True
        _take_in(line, -math.inf, slicing)
    return False


@jitable
def _take_in(line: Any, gain: float, slicing: Slicing) -> bool:
    """Step out or shrink, given the trial's gain in log density. True if the walker goes there."""
    is_inside = gain >= line["drop"]
    if line["left_steps"]:
        line["left"] -= slicing.width * is_inside
        line["left_steps"] = (line["left_steps"] - 1) * is_inside
    elif line["right_steps"]:
        line["right"] += slicing.width * is_inside
        line["right_steps"] = (line["right_steps"] - 1) * is_inside
    elif is_inside:
        return True
    elif line["trial"] < 0:
        line["left"] = line["trial"]
    else:
        line["right"] = line["trial"]
    return False
