"""The one-call form of NeuTra: fit a flow, then run a gradient kernel in its latent space."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.flows import variational
from ensemblemcmc.flows.flow import Flow, realnvp, require_flow
from ensemblemcmc.flows.standardization import cholesky, untilted
from ensemblemcmc.flows.transformation import NeuTra
from ensemblemcmc.gradient.chains import Chains
from ensemblemcmc.gradient.kernels.base import Kernel, require_kernel
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.run import Run
from ensemblemcmc.gradient.warmup import WarmUp
from ensemblemcmc.results.progress import LimitReached, Progress
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import stopped_by
from ensemblemcmc.rng.keys import Seed

_DEFAULT_KERNEL, _PILOT_KERNEL = NUTS(), NUTS(max_depth=6)
_CAUTIOUS_KERNEL, _MOST_DIVERGING = NUTS(target_acceptance=0.99), 1e-3
_PILOT_STEPS = 120
_HIDDEN = (8,)


def sample_neutra(
    logdensity: Any,
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    rng: Seed = None,
    *,
    kernel: Kernel = _DEFAULT_KERNEL,
    gradient: Any = None,
    bounds: Any = None,
    names: Iterable[str] | None = None,
    flow: Flow | None = None,
    fit_steps: int = variational.STEPS,
    warmup: int = 300,
    draws: int = 2000,
    thin: int = 1,
    executor: Executor = SerialExecutor(),
    max_time: float | None = None,
    progress: bool = False,
) -> Result:
    """Draw from `logdensity(position, *args)`, with one chain from each row of `initial`.

    A short run of NUTS finds the target's location and scale, a `realnvp` is fitted from there,
    and `kernel` samples in its latent space. It suits funnels and curved ridges, and does not move
    between separate modes. Other arguments are those of `gradient.sample`.

    Args:
        flow: one to start the fit from, with its own location and scale.
        fit_steps: of the variational fit. With 0, `flow` is used as it is.

    The result's metadata hold the fit's "losses", and the "flow" for `Flow.from_record`.
    """
    meter = Progress(progress, max_time)
    require_kernel(kernel)
    fit_steps, warmup = whole_number("fit_steps", fit_steps), whole_number("warmup", warmup)
    draws, thin = whole_number("draws", draws), whole_number("thin", thin, minimum=1)
    settings = {"gradient": gradient, "bounds": bounds, "names": names, "rng": rng}
    chains = Chains(logdensity, initial, args, executor=executor, **settings)
    chains.require_room(draws)
    start = realnvp(chains.dim, hidden=_HIDDEN, autoregressive=True) if flow is None else flow
    require_flow(start, chains.dim)
    run = _NeuTraRun(chains, start, meter)

    def complete() -> Result:
        run.learn(fit_steps, executor, needs_pilot=flow is None)
        result = run.sample(kernel, warmup, draws, thin)
        diverging = result.statistics["diverging"]
        may_repeat = kernel == _DEFAULT_KERNEL and warmup and len(diverging) == draws
        if not (may_repeat and diverging.sum() > _MOST_DIVERGING * diverging.size):
            return result
        run.notes.append("Transitions diverged, so the draws were made again with shorter steps.")
        try:  # the first draws stand if this is stopped
            again = run.sample(_CAUTIOUS_KERNEL, warmup, draws, thin)
        except (Exception, KeyboardInterrupt) as error:
            return stopped_by(error, result.replace(evaluations=chains.evaluations), draws)
        return again if len(again.positions) else result.replace(evaluations=again.evaluations)

    return meter.follow(complete, "sample_neutra")


class _NeuTraRun:
    def __init__(self, chains: Chains, flow: Flow, meter: Progress) -> None:
        self._chains, self._meter, self._deadline = chains, meter, meter.deadline
        self._flow, self._losses = flow, np.empty(0)
        self.notes: list[str] = []

    def learn(self, steps: int, executor: Executor, needs_pilot: bool) -> None:
        try:
            if needs_pilot:
                self._run_pilot()
            if steps:
                self._fit(steps, executor)
        except LimitReached:
            self._deadline = -math.inf  # so `sample` only reports
        self._chains.transformation = NeuTra(self._flow)

    def sample(self, kernel: Kernel, warmup: int, draws: int, thin: int) -> Result:
        chains = self._chains
        first, spent = chains.steps, chains.evaluations

        def show(steps: int) -> None:
            cost = (chains.evaluations - spent) / (steps - first)
            stage = "sampling" if steps - first > warmup else "warming up"
            self._meter.announce(stage, spent + cost * (warmup + draws * thin))
            self._meter.count(chains.evaluations)

        run = Run(WarmUp(chains, kernel, warmup), draws, thin)
        run.notes += self.notes
        run.metadata |= {"flow": self._flow.to_record(), "losses": self._losses}
        return run.complete(deadline=self._deadline, progress=show)

    def _run_pilot(self) -> None:
        """Give the flow the location and scale of the Gaussian that a short warm-up finds."""
        chains = self._chains
        for _ in WarmUp(chains, _PILOT_KERNEL, _PILOT_STEPS).blocks():
            self._meter.pause(chains.evaluations)
        linear = chains.preconditioner
        columns = linear.stretch(np.eye(chains.dim))
        self._flow = self._flow.replace(
            location=linear.forward(np.zeros((1, chains.dim)))[0][0],
            scale=untilted(cholesky(np.einsum("ki,kj->ij", columns, columns))),
        )

    def _fit(self, steps: int, executor: Executor) -> None:
        chains = self._chains
        scores = variational.Scores(chains.model, chains.bounds, executor)

        def counted_scores(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self._meter.pause(chains.evaluations)
            chains.count_evaluations(len(points))
            return scores(points)

        self._meter.announce("fitting", chains.evaluations + steps * variational.BATCH_SIZE)
        flow, self._losses, _ = variational.descend(
            self._flow, counted_scores, chains.generator(), steps
        )
        if _has_worsened(self._losses):
            self.notes.append(
                "The variational fit made the flow worse, so it was left as it began."
            )
        else:
            self._flow = flow


def _has_worsened(losses: np.ndarray) -> bool:
    """Whether the last losses clearly exceed the first, which the rising pace barely affects."""
    count = max(len(losses) // 50, 1)
    losses = np.where(np.isnan(losses), np.inf, losses)
    return bool(np.median(losses[-count:]) > np.median(losses[:count]) + 1)
