"""From a broad guess to a flow that covers the target, by annealed importance sampling.

Each round draws from the proposal, and fits the flow to the target raised to as high a power as
the importance weights allow. All the modes that the broad draws reach are followed down together,
however narrow they are, and each round's weights mend the proportions that the last fit got wrong.
"""

from functools import partial

import numpy as np

from ensemblemcmc.flows.coverage import WILDEST_LOG
from ensemblemcmc.flows.flow import Flow
from ensemblemcmc.flows.jumps import Evaluate
from ensemblemcmc.flows.likelihood import fit_draws
from ensemblemcmc.flows.proposal import HULL_SCALE, FlowProposal, Proposer
from ensemblemcmc.flows.standardization import FlatDrawsError
from ensemblemcmc.targets.bounds import to_free

_DRAWS_PER_DIMENSION, _FEWEST_DRAWS = 400, 1000
_KEPT_EFFICIENCY = 0.6  # of the best that any power reaches
_LEAST_EFFICIENCY = 0.15
_MOST_ROUNDS, _PATIENCE = 100, 6
_FIT_STEPS, _DEFENCE = 200, 0.2
_SMALL_CHANGE = 0.2  # in standard deviations
_FACTORS = 2.0 ** np.arange(-4, 12, 0.25)


def explore(
    proposal: FlowProposal, evaluate: Evaluate, generator: np.random.Generator
) -> FlowProposal:
    """The first round draws from the broad part of `proposal` alone."""
    count, broad = max(_FEWEST_DRAWS, _DRAWS_PER_DIMENSION * proposal.dim), proposal.broad
    guard = partial(
        FlowProposal, location=broad.location, scale=broad.scale, bounds=proposal.bounds
    )
    source = guard(broad.replace(scale=broad.scale / HULL_SCALE), defence=1)
    highest, stalled = np.full(2, -np.inf), 0
    for _ in range(_MOST_ROUNDS):
        points, densities, values = _draw_round(source, evaluate, count, generator)
        if len(points) < 4 * (proposal.dim + 1):
            break
        # The first rises on the way up a slope, and the second as the flow widens to the target.
        heights, values = np.median([values, values - densities], axis=1), values - values.max()
        power = _next_power(values, densities)
        log_weights = power * values - densities
        log_weights -= log_weights.max()
        # Where even these weights are too uneven, go part of the way from the proposal.
        share = _safe_share(log_weights)
        log_weights *= share
        weights, goal = np.exp(log_weights), densities + log_weights
        try:
            fit = fit_draws(proposal.flow, points, weights, goal, steps=_FIT_STEPS, rng=generator)
        except FlatDrawsError:  # one wild draw outweighs the rest; later checks judge the flow
            break
        is_still = _is_near(proposal.flow, fit.flow)
        proposal = proposal.with_flow(fit.flow)
        source = guard(fit.flow, defence=_DEFENCE)
        # Both fall while the flow spreads out over a tempered target, which is progress too.
        is_spreading = power < 1 and not is_still
        stalled = 0 if (heights > highest).any() else stalled + (not is_spreading)
        highest = np.maximum(highest, heights)
        if (power == share == 1 and is_still) or stalled == _PATIENCE:
            break
    return proposal


def _draw_round(
    proposal: FlowProposal, evaluate: Evaluate, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws inside the support, with the proposal's and the target's log densities, all free."""
    proposer = Proposer(proposal)
    points = proposer.draw(count, generator)
    densities = proposer.measure(points)
    points, densities = points[densities > -np.inf], densities[densities > -np.inf]
    free, log_jacobians = to_free(proposal.bounds, points)
    tame = abs(log_jacobians - np.median(log_jacobians)) < WILDEST_LOG
    values = np.full(len(points), -np.inf)
    values[tame] = evaluate(points[tame])
    inside = values > -np.inf
    return free[inside], (densities + log_jacobians)[inside], (values + log_jacobians)[inside]


def _is_near(old: Flow, new: Flow) -> bool:
    """Weights can look even while the flow is still creeping along a ridge far longer than it."""
    units = old.scale.diagonal()  # pivoting is blind to the units of rows
    shift = np.linalg.solve(old.scale / units[:, None], (new.location - old.location) / units)
    growth = np.log(new.scale.diagonal() / old.scale.diagonal())
    return bool(max(abs(shift).max(), abs(growth).max()) < _SMALL_CHANGE)


def _next_power(values: np.ndarray, densities: np.ndarray) -> float:
    """`values` are at most 0. The powers tried start where the target looks flat over the draws."""
    powers = np.unique(np.minimum(_FACTORS / max(-np.median(values), _FACTORS[0]), 1))
    efficiencies = np.array([_efficiency(power * values - densities) for power in powers])
    return float(powers[efficiencies >= _KEPT_EFFICIENCY * efficiencies.max()][-1])


def _safe_share(log_weights: np.ndarray) -> float:
    share = 1.0
    while _efficiency(share * log_weights) < _LEAST_EFFICIENCY:
        share *= 0.9
    return share


def _efficiency(log_weights: np.ndarray) -> float:
    """The effective share of the draws."""
    weights = np.exp(log_weights - log_weights.max())
    return weights.mean() ** 2 / np.square(weights).mean()
