"""The kernel density move."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves import gaussian_fit
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.moves.gaussian_fit import GaussianFit
from ensemblemcmc.ensemble.update import DEGENERATE, Complement, Walker, member
from ensemblemcmc.rng.streams import fill_normal, integer


@dataclass(frozen=True)
class KDEMove(KernelMove):
    """Replace a walker by an independent draw from a kernel density estimate of the complement.

    The kernels are Gaussian, with the complement's covariance times the square of `bandwidth`: a
    number, or the name of a rule. It needs many walkers. After Farr and Farr (2015), "kombine".
    """

    bandwidth: float | Literal["scott", "silverman"] = "scott"

    def __post_init__(self) -> None:
        if not isinstance(self.bandwidth, str):
            finite_number("the bandwidth", self.bandwidth, above=0)
        elif self.bandwidth not in ("scott", "silverman"):
            raise ValueError(
                f'the bandwidth must be "scott", "silverman" or a number, not {self.bandwidth!r}'
            )

    def minimum_walkers(self, dim: int) -> int:
        return 2 * (dim + 1)

    def kernel(self, layout: Layout) -> Kernel:
        fit = gaussian_fit.allocate(layout, shrinkage=0)
        centres = layout.xp.zeros_like(fit.scratch)
        if not isinstance(self.bandwidth, str):
            return Kernel(propose, Estimate(fit, centres, float(self.bandwidth), 0.0), PHASES)
        power = -1 / (layout.dim + 4)
        factor = ((layout.dim + 2) / 4) ** power if self.bandwidth == "silverman" else 1.0
        return Kernel(propose, Estimate(fit, centres, factor, power), PHASES)


class Estimate(NamedTuple):
    fit: GaussianFit
    centres: np.ndarray  # the whitened companions
    # The bandwidth for n companions is factor * n**power.
    factor: float
    power: float


@jitable
def whiten_companions(estimate: Estimate, complement: Complement, lane: int, lanes: int) -> None:
    if lane > 0:
        return
    gaussian_fit.centre(estimate.fit, complement, 0, 1)
    gaussian_fit.covary(estimate.fit, complement, 0, 1)
    gaussian_fit.factorize(estimate.fit, complement, 0, 1)
    for k in range(complement.size):
        companion = complement.positions[member(complement, k)]
        gaussian_fit.squared_radius(estimate.fit, companion, estimate.centres[k])


PHASES = (whiten_companions,)


@jitable
def propose(estimate: Estimate, walker: Walker, complement: Complement) -> float:
    fit, count = estimate.fit, complement.size
    if not fit.succeeded[0]:
        return DEGENERATE
    white, bandwidth = fit.scratch[walker.row], estimate.factor * count**estimate.power
    centre = estimate.centres[integer(walker.random, 0, count)]
    fill_normal(walker.random, 1, white)
    for i in range(len(white)):
        white[i] = centre[i] + bandwidth * white[i]
    gaussian_fit.colour(fit, white, walker.candidate)
    there = _log_density(estimate, count, bandwidth, walker.candidate, white)
    return _log_density(estimate, count, bandwidth, walker.position, white) - there


@jitable
def _log_density(
    estimate: Estimate, count: int, bandwidth: float, point: np.ndarray, white: np.ndarray
) -> float:
    """Up to a constant. The sum is kept relative to its largest term, so it cannot underflow."""
    gaussian_fit.squared_radius(estimate.fit, point, white)
    largest, total = -math.inf, 0.0
    for k in range(count):
        squares = 0.0
        for i in range(len(white)):
            squares += (white[i] - estimate.centres[k, i]) ** 2
        exponent = -squares / (2 * bandwidth**2)
        if exponent > largest:
            largest, total = exponent, total * math.exp(largest - exponent) + 1
        else:
            total += math.exp(exponent - largest)
    return largest + math.log(total)
