"""The one-call form of neural independence Metropolis-Hastings."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.diagnostics.improper import impropriety
from ensemblemcmc.diagnostics.scales import DEEP_FUNNEL, height_spread
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.flows.chains import FlowChains
from ensemblemcmc.flows.coverage import MOST_MISSED, survey
from ensemblemcmc.flows.exploration import explore
from ensemblemcmc.flows.flow import Flow, require_flow, spline_flow
from ensemblemcmc.flows.proposal import FlowProposal
from ensemblemcmc.flows.standardization import as_frame, cholesky
from ensemblemcmc.flows.training import Trainer
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.gradient.run import bare_result
from ensemblemcmc.results.progress import LimitReached, Progress
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import stopped_by
from ensemblemcmc.rng.keys import Seed
from ensemblemcmc.targets.bounds import to_free
from ensemblemcmc.targets.factory import Compile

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
    thin: int = 1,
    executor: Executor = SerialExecutor(),
    max_time: float | None = None,
    progress: bool = False,
    compile: Compile = "auto",
) -> Result:
    """Draw from `logdensity(position, *args)`, with one chain from each row of `initial`.

    Tempered broad draws find the modes, the chains train one spline flow, and it is then frozen
    as their proposal. It needs no gradient, and suits separate modes in up to about ten dimensions.
    A run that is stopped keeps its draws, as in `gradient.sample`.

    Args:
        scale: how far from the starts other modes may lie: a number, or one for each parameter.
            For a bounded parameter it is in the free coordinate, a logarithm or a logit.
        flow: one that already covers the target, such as a fit to pilot draws. It replaces the
            search for modes.
        warmup: steps for each chain that train the flow. By default the chains share 8,000, or
            2,500 for each parameter if that is more.
        draws: kept for each chain, one every `thin` steps.
        max_time: in seconds. It is checked every few hundred evaluations.
        compile: as for `initialize`.

    The result's metadata hold the "acceptances" of the warm-up's blocks, and the "flow" for
    `Flow.from_record`.
    """
    meter = Progress(progress, max_time)
    draws, thin = whole_number("draws", draws), whole_number("thin", thin, minimum=1)
    settings = {"bounds": bounds, "names": names, "rng": rng, "compile": compile}
    chains = FlowChains(logdensity, initial, args, executor=executor, **settings)
    if chains.dim > MOST_DIMENSIONS:
        raise ValueError(
            f"independence proposals are hardly ever accepted in {chains.dim} dimensions, and the "
            f"limit is {MOST_DIMENSIONS}. Use gradient.sample or sample_neutra"
        )
    chains.require_room(draws)
    shared = max(_LEAST_WARMUP, _WARMUP_PER_DIMENSION * chains.dim)
    warmup = -(-shared // chains.count) if warmup is None else whole_number("warmup", warmup)
    run = _Run(chains, _first_proposal(chains, scale, flow), draws, thin, meter)
    return meter.follow(lambda: run.complete(warmup, explores=flow is None), "sample_imh")


class _Run:
    def __init__(
        self, chains: FlowChains, proposal: FlowProposal, draws: int, thin: int, meter: Progress
    ) -> None:
        self._chains, self._draws, self._thin, self._meter = chains, draws, thin, meter
        self._proposal, self._missed = proposal, 0.0
        self._acceptances: list[float] = []
        self._blocks: list[Draws] = []
        self._warmup_evaluations: int | None = None
        chains.on_pause = meter.pause

    def complete(self, warmup: int, explores: bool) -> Result:
        try:
            self._warm_up(warmup, explores)
            self._sample()
            return self._result(is_whole=True)
        except LimitReached:
            return stopped_by("max_time", self._result(), self._draws)
        except (Exception, KeyboardInterrupt) as error:
            if not self._blocks:
                raise
            return stopped_by(error, self._result(), self._draws)

    def _warm_up(self, steps: int, explores: bool) -> None:
        chains = self._chains
        if explores:
            self._proposal = explore(self._proposal, chains.logdensities_at, chains.generator())
        self._meter.announce("warming up", None)
        capacity = max(2 * steps * chains.count // 3, 1) + chains.count
        trainer = Trainer(self._proposal, capacity=capacity, rng=chains.generator())
        chains.learn(trainer, steps, fit_steps=_FIT_STEPS)
        self._missed = _cover(chains, trainer, self._proposals, _MOST_REPAIRS if steps else 0)
        self._proposal, self._acceptances = trainer.proposal, trainer.acceptances
        self._warmup_evaluations = chains.evaluations

    def _sample(self) -> None:
        size = max(_BLOCK // self._thin, 1)
        self._meter.announce("sampling", self._chains.evaluations + self._proposals)
        for done in range(0, self._draws, size):
            self._blocks.append(self._jump(min(size, self._draws - done)))

    def _jump(self, draws: int) -> Draws:
        """However large `thin` is, only a block of steps is held at once."""
        chains, thin = self._chains, self._thin
        rates = np.zeros((draws, chains.count))
        for left in range(draws * thin, 0, -_BLOCK):
            steps = chains.jump(self._proposal, min(_BLOCK, left))
            rates += (
                steps.statistics["acceptance_rate"].reshape(draws, -1, chains.count).sum(axis=1)
            )
        positions, logdensities = (array[::-thin][::-1].copy() for array in steps[:2])
        return Draws(positions, logdensities, {"acceptance_rate": rates / thin})

    @property
    def _proposals(self) -> int:
        return self._draws * self._thin * self._chains.count

    def _result(self, is_whole: bool = False) -> Result:
        chains = self._chains
        kept = Draws.concatenate(self._blocks or [chains.jump(self._proposal, 0)])
        result = bare_result(chains, kept, may_probe=is_whole)
        objections = _objections(chains, kept, self._missed) if self._blocks else ()
        return result.replace(
            objections=(*result.objections, *objections),
            statistics={"acceptance_rate": kept.statistics["acceptance_rate"]},
            metadata={
                "sampler": "IMH",
                "warmup_evaluations": self._warmup_evaluations or chains.evaluations,
                "thin": self._thin,
                "flow": self._proposal.flow.to_record(),
                "acceptances": np.array(self._acceptances),
            },
        )


def _objections(chains: FlowChains, kept: Draws, missed: float) -> Iterator[str]:
    if reason := impropriety(kept.positions, chains.bounds, chains.names):
        yield reason
    elif (acceptance := kept.statistics["acceptance_rate"].mean()) < _POOR_ACCEPTANCE:
        yield (
            f"Only {acceptance:.1%} of the proposals were accepted, so the flow misses part "
            "of the posterior. Raise `warmup`, set `scale` to the posterior's size, or use `fit`."
        )
    elif missed > MOST_MISSED:
        yield (
            f"About {missed:.1%} of the probability is out of the flow's reach, as in the neck of "
            "a funnel or a long tail. Raise `draws`, or use `fit` or `sample_neutra`."
        )
    elif _is_deep_funnel(chains, kept):
        yield (
            "The posterior is far narrower in some places than in others, as a funnel is, and "
            "independent proposals can miss its neck unnoticed. Use `sample_neutra` or `fit`."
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
    return height_spread(kept.logdensities.ravel() + log_jacobians, chains.dim) > DEEP_FUNNEL


def _first_proposal(chains: FlowChains, scale: ArrayLike, flow: Flow | None) -> FlowProposal:
    """Its broad part reaches `scale` beyond the scatter of the starts."""
    starts = to_free(chains.bounds, chains.positions)[0]
    location, reach = as_frame(chains.dim, starts.mean(axis=0), scale)
    reach = cholesky(np.einsum("ik,jk->ij", reach, reach) + np.diag(starts.var(axis=0)))
    if flow is None:
        flow = spline_flow(chains.dim, bins=16, autoregressive=True, location=location, scale=reach)
    require_flow(flow, chains.dim)
    return FlowProposal(flow, location=location, scale=reach, bounds=chains.bounds)
