"""Judging a window: whether it is the answer, how far it is from that, and who needs rescue."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from ensemblemcmc import diagnostics
from ensemblemcmc.diagnostics.improper import FEWEST_ROUNDINGS, impropriety
from ensemblemcmc.diagnostics.wording import listing
from ensemblemcmc.factors import spread_of
from ensemblemcmc.fitting.arrivals import find_arrivals
from ensemblemcmc.fitting.problem import Problem
from ensemblemcmc.results.result import Result

_SETTLED_TIMES = 4  # autocorrelation times, after which a start is forgotten
_LOG_DENSITY_SHARE = 0.5  # of the effective sample size that a parameter needs
_LONGEST_STAY = 12  # in effective samples' worth of draws


class Hopeless(Exception):
    """No longer run could converge. The message says why."""


class Review(NamedTuple):
    objections: list[str]  # beyond the gate's
    done: float  # the share of the draws needed
    ess: float
    time: float  # a typical parameter's autocorrelation time, in draws
    is_settled: bool
    is_level: bool  # the log density has stopped rising
    stranded: list[int]


def review(result: Result, problem: Problem) -> Review:
    verdict, heights = result.verdict, result.logdensities
    draws, walkers = heights.shape
    sizes = np.nan_to_num([verdict.ess_bulk, verdict.ess_tail], nan=1.0)
    level_bulk, level_tail = (
        float(measure(heights[..., None], coupled=True)[0])
        for measure in (diagnostics.ess_bulk, diagnostics.ess_tail)
    )
    level_done = min(level_bulk, level_tail) / (_LOG_DENSITY_SHARE * problem.needed_ess)
    stay = int(find_arrivals(result.positions).stays.max())
    stay_done = _LONGEST_STAY * heights.size / (stay * problem.needed_ess)
    objections = []
    if level_done < 1:
        objections.append(
            f"The log density has only {min(level_bulk, level_tail):,.0f} effective samples, so "
            "the walkers are slow to cross between its high and low regions. Run longer."
        )
    if stay_done < 1:
        objections.append(
            f"A walker stayed at one point for {stay:,} of {draws:,} draws, so there is a region "
            "that walkers seldom enter or leave. Run longer, or use other parameters."
        )
    rises = heights[draws // 2 :].mean(axis=0) - heights[: draws // 2].mean(axis=0)
    stranded = _stranded(result)
    return Review(
        objections=objections,
        done=min(sizes.min() / problem.needed_ess, level_done, stay_done),
        ess=float(sizes.min()),
        time=heights.size / float(np.median(sizes[0])),
        is_settled=not stranded and min(sizes[0].min(), level_bulk) > _SETTLED_TIMES * walkers,
        is_level=bool(rises.mean() <= 2 * rises.std() / walkers**0.5),
        stranded=stranded,
    )


def require_resolved(positions: np.ndarray, problem: Problem) -> None:
    """Raise `Hopeless` if only time or rounding holds the walkers back."""
    if reason := impropriety(positions, problem.bounds, problem.names):
        raise Hopeless(reason)
    rounding = np.spacing(np.median(np.abs(positions[-1]), axis=0))
    is_thin = spread_of(positions[-1]).diagonal() < FEWEST_ROUNDINGS * rounding
    if thin := list(compress(problem.names, is_thin)):
        raise Hopeless(
            f"Given the other parameters, {listing(thin, limit=3)} is fixed to within rounding. "
            "If the data fix only a combination of parameters, give each a proper prior; otherwise "
            "measure it from a nearby origin."
        )


def _stranded(result: Result) -> list[int]:
    """A walker frozen at a fair density stays: it is the evidence of a region that mixes badly."""
    stuck, heights = result.verdict.stuck, result.logdensities[-1]
    floor = np.median(heights) - 2 * len(result.names) - 30
    return sorted([*stuck.stranded, *(row for row in stuck.frozen if heights[row] < floor)])
