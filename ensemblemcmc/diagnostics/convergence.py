"""The convergence gate: whether a run can be trusted, and if not, why and for how much longer."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number
from ensemblemcmc.diagnostics.inputs import as_positions, parameter_names
from ensemblemcmc.diagnostics.marginal import Marginal, marginals
from ensemblemcmc.diagnostics.stuck import StuckWalkers, stuck_walkers
from ensemblemcmc.diagnostics.wording import listing

RHAT_LIMIT = 1.01
FEWEST_TIMES = 20  # autocorrelation times for each walker
_HOPELESS_TIMES = 3  # an estimate this close to the length of the run is only a lower bound


class Verdict(NamedTuple):
    """What `check_convergence` found. The arrays have one entry for each parameter."""

    converged: bool
    reasons: tuple[str, ...]  # one for each failed condition, with its mend
    more_draws: int  # for each walker: an estimate, 0 once converged
    rhat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    stuck: StuckWalkers


class _Measures(NamedTuple):
    rhat: np.ndarray
    bulk: np.ndarray
    tail: np.ndarray
    times: np.ndarray  # the length of the run, in autocorrelation times
    usable: np.ndarray
    varies: np.ndarray


class _Failure(NamedTuple):
    reason: str
    growth: float = 2.0  # by what factor the run should grow before it is checked again


def check_convergence(
    positions: ArrayLike,
    logdensities: ArrayLike | None = None,
    *,
    coupled: bool,
    ess: float = 400,
    names: Iterable[str] | None = None,
) -> Verdict:
    """Judge draws from which the warm-up has been removed.

    The run has converged if no walker is stuck and every parameter has R-hat below 1.01, bulk and
    tail effective sample sizes of at least `ess`, and 20 autocorrelation times for each walker.
    No check can notice a mode that no walker has visited.
    """
    positions = as_positions(positions)
    finite_number("ess", ess, at_least=0)
    draws, walkers, dim = positions.shape
    names = parameter_names(names, dim)
    noun = "walker" if coupled else "chain"
    stuck = stuck_walkers(positions, logdensities)
    rows = [_measure(marginal, walkers, coupled) for marginal in marginals(positions, coupled)]
    measures = _Measures(*map(np.array, zip(*rows, strict=True)))

    failures = [_Failure(stuck.describe(noun))] if stuck else []
    if draws < FEWEST_TIMES:
        reason = f"{draws} draws for each {noun} are too few to judge. Run longer."
        failures.append(_Failure(reason, max(FEWEST_TIMES, ess / walkers) / max(draws, 1)))
    else:
        failures += _defects(measures, names)
        failures += _shortcomings(measures, names, ess, noun)
    growth = max((failure.growth for failure in failures), default=1.0)
    return Verdict(
        converged=not failures,
        reasons=tuple(failure.reason for failure in failures),
        more_draws=max(1, math.ceil(max(draws, 1) * growth) - draws) if failures else 0,
        rhat=measures.rhat,
        ess_bulk=measures.bulk,
        ess_tail=measures.tail,
        stuck=stuck,
    )


def _measure(marginal: Marginal, walkers: int, coupled: bool) -> tuple[float, ...]:
    # In this order, each set of normal scores is worked out once.
    tail, bulk, rhat = marginal.ess_tail(), marginal.ess_bulk(), marginal.rhat()
    # Pooling walkers for R-hat hides those that differ in spread; their slow mixing shows here.
    slowest = min(bulk, tail, marginal.ess_folded()) if coupled else min(bulk, tail)
    return rhat, bulk, tail, slowest / walkers, marginal.is_usable, marginal.varies


def _defects(measures: _Measures, names: Sequence[str]) -> Iterator[_Failure]:
    """Faults that running longer will not mend."""
    if broken := list(compress(names, ~measures.usable)):
        yield _Failure(
            f"Some draws of {listing(broken, limit=3)} are NaN or infinite. "
            "Check that the target is a proper density, and bound the parameter if it is not."
        )
    if fixed := list(compress(names, measures.usable & ~measures.varies)):
        yield _Failure(
            f"Every draw of {listing(fixed, limit=3)} has the same value. "
            "Spread out the starting points, or take a fixed value out of the parameters."
        )


def _shortcomings(
    measures: _Measures, names: Sequence[str], ess: float, noun: str
) -> Iterator[_Failure]:
    def worst(failing: np.ndarray, values: np.ndarray, style: str, sign: int = 1) -> str:
        order = [index for index in np.argsort(sign * values) if failing[index]]
        return listing((f"{names[index]} ({values[index]:{style}})" for index in order), limit=3)

    if (failing := measures.rhat >= RHAT_LIMIT).any():
        excess = (measures.rhat[failing].max() ** 2 - 1) / (RHAT_LIMIT**2 - 1)
        yield _Failure(
            f"R-hat is not below {RHAT_LIMIT} for {worst(failing, measures.rhat, '.3f', -1)}: the "
            f"{noun}s, or the two halves of the run, disagree. Run longer or discard more warm-up.",
            min(excess, 100.0),
        )
    for kind, sizes in (("bulk", measures.bulk), ("tail", measures.tail)):
        if (failing := measures.varies & (sizes < ess)).any():
            yield _Failure(
                f"The {kind} effective sample size is below {ess:,.0f} for "
                f"{worst(failing, np.floor(sizes), ',.0f')}. Run longer.",
                ess / sizes[failing].min(),
            )
    if (failing := measures.varies & (measures.times < FEWEST_TIMES)).any():
        fewest = measures.times[failing].min()
        mend = "Run longer."
        if fewest < _HOPELESS_TIMES:
            mend += (
                f" If this number does not grow, the {noun}s are in separate modes or the target "
                "needs other coordinates: look at the traces."
            )
        yield _Failure(
            f"Each {noun} has run for fewer than {FEWEST_TIMES} autocorrelation times of "
            f"{worst(failing, np.floor(10 * measures.times) / 10, '.1f')}, too few to trust the "
            f"estimates. {mend}",
            FEWEST_TIMES / fewest,
        )
