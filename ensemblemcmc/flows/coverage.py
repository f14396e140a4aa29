"""Looking for probability that a proposal hardly reaches, which no statistic of its draws shows.

Chains mix so fast where a flow fits that they look converged without having entered where it does
not, such as the neck of a funnel. So importance sampling goes further out than the proposal does,
and then gathers around the points where the target exceeds it most.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.scales import SHALLOW_FUNNEL, height_spread
from ensemblemcmc.flows.flow import Flow, realnvp
from ensemblemcmc.flows.jumps import Evaluate
from ensemblemcmc.flows.proposal import FlowProposal, Proposer
from ensemblemcmc.flows.standardization import untilted
from ensemblemcmc.targets.bounds import from_free, to_free

#: More probability than this out of reach would shift the 1% quantiles.
MOST_MISSED = 0.002
#: A heavy tail on a logarithm gives numbers like 1e-200, at which users' arithmetic fails.
WILDEST_LOG = 50.0

_DRAWS_PER_DIMENSION, _FEWEST_DRAWS = 200, 600  # in each round
_ROUNDS, _FUNNEL_ROUNDS = 7, 13
_WIDE_SCALE, _FURTHEST = 2.0, 200.0  # of a Cauchy distribution
_KERNEL_WIDTHS = np.geomspace(0.05, 1.0, 30)
_FEWEST_VISITS, _HARMLESS_EXCESS = 5000, 8.0  # of the target over the proposal
_TAIL, _FURTHER_EXCESS = 0.01, 12.0


class Survey(NamedTuple):
    positions: np.ndarray
    logdensities: np.ndarray
    masses: np.ndarray  # the share of the probability that each position stands for
    missed: float


class _Round(NamedTuple):
    """Draws in the flow's latent space, and the log density that they came from."""

    latents: np.ndarray
    log_density: Callable[[np.ndarray], np.ndarray]


@np.errstate(all="ignore")
def survey(
    proposal: FlowProposal, evaluate: Evaluate, draws: int, generator: np.random.Generator
) -> Survey:
    """Estimate the probability where the target so exceeds `proposal` that `draws` seldom enter."""
    count = max(_FEWEST_DRAWS, _DRAWS_PER_DIMENSION * proposal.dim)
    remote = math.log(max(draws / _FEWEST_VISITS, _HARMLESS_EXCESS))
    rounds = [make(count, proposal.dim, generator) for make in (_wide_round, _radial_round)]
    rounds += [_plain_round(count, proposal.flow, generator) for _ in range(2)]
    parts = [_measure(proposal, evaluate, each.latents) for each in rounds]
    while True:
        latents, positions, values, heights, excesses = map(
            np.concatenate, zip(*parts, strict=True)
        )
        if not len(values):
            return Survey(positions, values, np.empty(0), 1.0)
        # All rounds together are one sample from the mixture of their densities.
        pooled = np.logaddexp.reduce([each.log_density(latents) for each in rounds])
        log_masses = np.where(pooled > -np.inf, heights - pooled - math.log(count), -np.inf)
        log_evidence = np.logaddexp.reduce(log_masses)
        log_masses, excesses = log_masses - log_evidence, excesses - log_evidence
        masses = np.exp(log_masses)
        free_values = values + to_free(proposal.bounds, positions)[1]
        is_funnel = height_spread(free_values, proposal.dim, masses) > SHALLOW_FUNNEL
        if len(rounds) >= (_FUNNEL_ROUNDS if is_funnel else _ROUNDS):
            return Survey(positions, values, masses, _missed(positions, masses, excesses - remote))
        appeal = log_masses / 2 + 2 * np.minimum(excesses, remote + 1)
        if is_funnel and len(rounds) % 2:  # the highest points are at the mouth of any neck
            appeal = log_masses + free_values
        picks = np.argsort(appeal + generator.gumbel(size=len(appeal)))[-len(_KERNEL_WIDTHS) :]
        centres = generator.permutation(np.resize(picks, len(_KERNEL_WIDTHS)))
        rounds.append(_near_round(count, latents[centres], generator))
        parts.append(_measure(proposal, evaluate, rounds[-1].latents))


def _missed(positions: np.ndarray, masses: np.ndarray, remoteness: np.ndarray) -> float:
    """Remote points that are scattered among the rest bias little, so they must be further off."""
    ends = np.quantile(positions, [_TAIL, 1 - _TAIL], axis=0, weights=masses, method="inverted_cdf")
    in_tails = np.hstack([positions <= ends[0], positions >= ends[1]])
    by_tail = np.einsum("n,nk->k", masses * (remoteness > 0), in_tails)
    return float(max(by_tail.max(), masses[remoteness > math.log(_FURTHER_EXCESS)].sum()))


def _measure(proposal: FlowProposal, evaluate: Evaluate, latents: np.ndarray) -> list[np.ndarray]:
    """Inside the support: latents, positions, log p, log p of the latents, and log p - log q."""
    points, log_dets = proposal.flow.forward(latents)
    positions, log_jacobians = from_free(proposal.bounds, points)
    usual = from_free(proposal.bounds, proposal.flow.location[None])[1]
    reaches, values = Proposer(proposal).measure(positions), np.full(len(points), -np.inf)
    tame = (reaches > -np.inf) & (abs(log_jacobians - usual) < WILDEST_LOG)
    values[tame] = evaluate(positions[tame])
    heights = values + log_jacobians + log_dets
    columns = latents, positions, values, heights, values - reaches
    return [column[np.isfinite(heights)] for column in columns]


def _wide_round(count: int, dim: int, generator: np.random.Generator) -> _Round:
    """A tail lies along few coordinates, so only a few of each point's are drawn widely."""
    share, angle, shape = min(1.5 / dim, 0.7), math.atan(_FURTHEST / _WIDE_SCALE), (count, dim)
    cauchy = _WIDE_SCALE * np.tan(generator.uniform(-angle, angle, shape))
    latents = np.where(generator.random(shape) < share, cauchy, generator.standard_normal(shape))

    def log_density(points: np.ndarray) -> np.ndarray:
        narrow = math.log((1 - share) / math.sqrt(2 * math.pi)) - points**2 / 2
        wide = math.log(share / (2 * angle * _WIDE_SCALE)) - np.log1p((points / _WIDE_SCALE) ** 2)
        return np.logaddexp(narrow, np.where(abs(points) <= _FURTHEST, wide, -np.inf)).sum(axis=1)

    return _Round(latents, log_density)


def _radial_round(count: int, dim: int, generator: np.random.Generator) -> _Round:
    """For tails in all coordinates at once. The logarithm of the radius is uniform."""
    nearest, furthest = math.log(dim) / 2, math.log(_FURTHEST * math.sqrt(dim))
    latents = generator.standard_normal((count, dim))
    radii = np.exp(generator.uniform(nearest, furthest, count))
    latents *= (radii / np.linalg.norm(latents, axis=1))[:, None]
    log_sphere = math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)

    def log_density(points: np.ndarray) -> np.ndarray:
        log_radii = np.log(np.linalg.norm(points, axis=1))
        heights = -dim * log_radii - log_sphere - math.log(furthest - nearest)
        return np.where((nearest <= log_radii) & (log_radii <= furthest), heights, -np.inf)

    return _Round(latents, log_density)


def _plain_round(count: int, flow: Flow, generator: np.random.Generator) -> _Round:
    """A wide round in unbent coordinates, because a flow can be wild beyond what it was taught."""
    frame = realnvp(flow.dim, 0, location=flow.location, scale=untilted(flow.scale))
    white = frame.inverse(np.nan_to_num(flow.sample(count, generator)))[0]
    low, middle, high = np.quantile(white, [0.16, 0.5, 0.84], axis=0)
    frame = frame.replace(location=frame.forward(middle)[0], scale=frame.scale * (high - low) / 2)
    wide = _wide_round(count, flow.dim, generator)
    latents = flow.inverse(frame.forward(wide.latents)[0])[0]

    def log_density(points: np.ndarray) -> np.ndarray:
        free, outward = flow.forward(points)
        plain, inward = frame.inverse(free)
        return wide.log_density(plain) + inward + outward

    return _Round(latents[np.isfinite(latents).all(axis=1)], log_density)


def _near_round(count: int, centres: np.ndarray, generator: np.random.Generator) -> _Round:
    """Gaussians of many sizes around `centres`, longer along the coordinates that are far out."""
    widths = _KERNEL_WIDTHS[:, None] * np.maximum(abs(centres) / 2, 1)
    picks = generator.integers(len(centres), size=count)
    latents = centres[picks] + widths[picks] * generator.standard_normal((count, centres.shape[1]))
    return _Round(latents, partial(_log_kernels, centres, widths))


def _log_kernels(centres: np.ndarray, widths: np.ndarray, points: np.ndarray) -> np.ndarray:
    terms = [
        -np.square((points - centre) / width).sum(axis=1) / 2 - np.log(width).sum()
        for centre, width in zip(centres, widths, strict=True)
    ]
    normalizer = math.log(len(centres)) + centres.shape[1] / 2 * math.log(2 * math.pi)
    return np.logaddexp.reduce(terms) - normalizer
