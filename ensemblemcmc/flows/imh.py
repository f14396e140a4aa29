"""The one-call form of neural independence Metropolis-Hastings."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.scales import spans_many_scales
from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.flows.chains import FlowChains
from ensemblemcmc.flows.coverage import MOST_MISSED, survey
from ensemblemcmc.flows.exploration import explore
from ensemblemcmc.flows.flow import Flow, require_flow, spline_flow
from ensemblemcmc.flows.proposal import FlowProposal
from ensemblemcmc.flows.standardization import as_frame, cholesky
from ensemblemcmc.flows.training import Trainer
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import stopped_by
from ensemblemcmc.rng.keys import Seed
from ensemblemcmc.targets.bounds import to_free

MOST_DIMENSIONS = 50
_WARMUP_PER_DIMENSION, _LEAST_WARMUP = 2500, 8000  # proposals, of all chains together
_FIT_STEPS = 150
_BLOCK = 250  # the most steps that Ctrl-C loses
_POOR_ACCEPTANCE = 0.1
_MOST_REPAIRS, _REPAIR_STEPS, _FLATTENING = 6, 300, 0.3


def sample_imh(
    logdensity: Any,
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    scale: ArrayLike = 1.0,
    rng: Seed = None,
    *,
    bounds: Any = None,
    names: Iterable[str] | None = None,
    flow: Flow | None = None,
    warmup: int | None = None,
    draws: int = 2000,
    executor: Executor = SerialExecutor(),
) -> Result:
    """Draw from `logdensity(position, *args)`, with one chain from each row of `initial`.

    Tempered broad draws find the modes, the chains train one spline flow, and it is then frozen
    as their proposal. It needs no gradient, and suits separate modes in up to about ten dimensions.

    Args:
        scale: how far from the starts other modes may lie: a number, or one for each parameter.
            For a bounded parameter it is in the free coordinate, a logarithm or a logit.
        flow: one that already covers the target, such as a fit to pilot draws. It replaces the
            search for modes.
        warmup: steps for each chain that train the flow. By default the chains share 8,000, or
            2,500 for each parameter if that is more.
        draws: kept for each chain.

    The result's metadata hold the "acceptances" of the warm-up's blocks, and the "flow" for
    `Flow.from_record`.
    """
    draws = whole_number("draws", draws)
    chains = FlowChains(
        logdensity, initial, args, bounds=bounds, names=names, rng=rng, executor=executor
    )
    if chains.dim > MOST_DIMENSIONS:
        raise ValueError(
            f"independence proposals are hardly ever accepted in {chains.dim} dimensions, and the "
            f"limit is {MOST_DIMENSIONS}. Use gradient.sample or sample_neutra"
        )
    chains.require_room(draws)
    shared = max(_LEAST_WARMUP, _WARMUP_PER_DIMENSION * chains.dim)
    warmup = -(-shared // chains.count) if warmup is None else whole_number("warmup", warmup)
    proposal = _first_proposal(chains, scale, flow)
    if flow is None:
        proposal = explore(proposal, chains.logdensities_at, chains.generator())
    capacity = max(2 * warmup * chains.count // 3, 1) + chains.count
    trainer = Trainer(proposal, capacity=capacity, rng=chains.generator())
    chains.learn(trainer, warmup, fit_steps=_FIT_STEPS)
    missed = _cover(chains, trainer, draws * chains.count, _MOST_REPAIRS if warmup else 0)
    blocks: list[Draws] = []
    try:
        for done in range(0, max(draws, 1), _BLOCK):
            blocks.append(chains.jump(trainer.proposal, min(_BLOCK, draws - done)))
    except (Exception, KeyboardInterrupt) as error:
        if not blocks:
            raise
        return stopped_by(error, _judge(chains, trainer, Draws.concatenate(blocks), missed), draws)
    return _judge(chains, trainer, Draws.concatenate(blocks), missed)


def _judge(chains: FlowChains, trainer: Trainer, kept: Draws, missed: float) -> Result:
    proposal, draws = trainer.proposal, len(kept.positions)
    acceptance = kept.statistics["acceptance_rate"]
    notes, objections = [], []
    if chains.undefined:
        notes.append(
            f"The log density was NaN at {counted(chains.undefined, 'proposal')}, which were "
            "rejected as if it were -inf."
        )
    if draws and acceptance.mean() < _POOR_ACCEPTANCE:
        objections.append(
            f"Only {acceptance.mean():.1%} of the proposals were accepted, so the flow misses part "
            "of the posterior. Raise `warmup`, set `scale` to the posterior's size, or use `fit`."
        )
    elif missed > MOST_MISSED:
        objections.append(
            f"About {missed:.1%} of the probability is out of the flow's reach, as in the neck of "
            "a funnel or a long tail. Raise `draws`, or use `fit` or `sample_neutra`."
        )
    elif draws and _is_deep_funnel(chains, kept):
        objections.append(
            "The posterior is far narrower in some places than in others, as a funnel is, and "
            "independent proposals can miss its neck unnoticed. Use `sample_neutra` or `fit`."
        )
    metadata = {"flow": proposal.flow.to_record(), "acceptances": np.array(trainer.acceptances)}
    return Result(
        kept.positions,
        kept.logdensities,
        coupled=False,
        evaluations=chains.evaluations,
        names=chains.names,
        notes=notes,
        objections=objections,
        statistics={"acceptance_rate": acceptance},
        metadata={"sampler": "IMH"} | metadata,
    )


def _cover(chains: FlowChains, trainer: Trainer, draws: int, repairs: int) -> float:
    """Teach the flow the regions that it misses, and return the probability still out of reach."""
    for left in range(repairs, -1, -1):
        found = survey(trainer.proposal, chains.logdensities_at, draws, chains.generator())
        # One survey after another would pass by chance in the end, so repairs aim well below.
        if found.missed < MOST_MISSED / 2 or not left or not len(found.masses):
            break
        # Flattened weights make the flow learn beyond the edge of the probability.
        weights = np.minimum(found.masses * len(found.masses), 1) ** _FLATTENING
        trainer.add(found.positions, found.logdensities, weights)
        trainer.train(_REPAIR_STEPS, pace=0.5)
    return found.missed


def _is_deep_funnel(chains: FlowChains, kept: Draws) -> bool:
    """Even a survey can overlook the neck of one."""
    log_jacobians = to_free(chains.bounds, kept.positions.reshape(-1, chains.dim))[1]
    return spans_many_scales(kept.logdensities.ravel() + log_jacobians, chains.dim)


def _first_proposal(chains: FlowChains, scale: ArrayLike, flow: Flow | None) -> FlowProposal:
    """Its broad part reaches `scale` beyond the scatter of the starts."""
    starts = to_free(chains.bounds, chains.positions)[0]
    location, reach = as_frame(chains.dim, starts.mean(axis=0), scale)
    reach = cholesky(np.einsum("ik,jk->ij", reach, reach) + np.diag(starts.var(axis=0)))
    if flow is None:
        flow = spline_flow(chains.dim, bins=16, autoregressive=True, location=location, scale=reach)
    require_flow(flow, chains.dim)
    return FlowProposal(flow, location=location, scale=reach, bounds=chains.bounds)
