"""The one-call form of NeuTra: fit a flow, then run a gradient kernel in its latent space."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.flows import variational
from ensemblemcmc.flows.flow import Fit, Flow, realnvp, require_flow
from ensemblemcmc.flows.standardization import cholesky, untilted
from ensemblemcmc.flows.transformation import NeuTra
from ensemblemcmc.gradient.chains import Chains
from ensemblemcmc.gradient.kernels.base import Kernel, require_kernel
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.run import Run
from ensemblemcmc.gradient.warmup import WarmUp, warm_up
from ensemblemcmc.results.result import Result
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
    executor: Executor = SerialExecutor(),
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
    require_kernel(kernel)
    fit_steps = whole_number("fit_steps", fit_steps)
    warmup, draws = whole_number("warmup", warmup), whole_number("draws", draws)
    chains = Chains(
        logdensity,
        initial,
        args,
        gradient=gradient,
        bounds=bounds,
        names=names,
        rng=rng,
        executor=executor,
    )
    chains.require_room(draws)
    start = _pilot_flow(chains) if flow is None else flow
    require_flow(start, chains.dim)
    fit, notes = Fit(start, np.empty(0), 0), []
    if fit_steps:
        scores = variational.Scores(chains.model, chains.bounds, executor)
        fit = variational.descend(start, scores, chains.generator(), fit_steps)
        if _has_worsened(fit.losses):
            fit = fit._replace(flow=start)
            notes.append("The variational fit made the flow worse, so it was left as it began.")
    chains.transformation = NeuTra(fit.flow)
    result = Run(WarmUp(chains, kernel, warmup), draws).complete()
    diverging = result.statistics["diverging"]
    may_repeat = kernel is _DEFAULT_KERNEL and warmup and len(diverging) == draws
    if may_repeat and diverging.sum() > _MOST_DIVERGING * diverging.size:
        result = Run(WarmUp(chains, _CAUTIOUS_KERNEL, warmup), draws).complete()
        notes.append("Transitions diverged, so the draws were made again with shorter steps.")
    return result.replace(
        evaluations=result.evaluations + fit.evaluations,
        notes=(*result.notes, *notes),
        metadata=result.metadata | {"flow": fit.flow.to_record(), "losses": fit.losses},
    )


def _pilot_flow(chains: Chains) -> Flow:
    """The Gaussian that a short warm-up finds, as a flow that is ready to be fitted."""
    flow = realnvp(chains.dim, hidden=_HIDDEN, autoregressive=True)  # first: it may be refused
    warm_up(chains, _PILOT_KERNEL, _PILOT_STEPS)
    linear = chains.preconditioner
    columns = linear.stretch(np.eye(chains.dim))
    scale = untilted(cholesky(np.einsum("ki,kj->ij", columns, columns)))
    return flow.replace(location=linear.forward(np.zeros((1, chains.dim)))[0][0], scale=scale)


def _has_worsened(losses: np.ndarray) -> bool:
    """Whether the last losses clearly exceed the first, which the rising pace barely affects."""
    count = max(len(losses) // 50, 1)
    losses = np.where(np.isnan(losses), np.inf, losses)
    return bool(np.median(losses[-count:]) > np.median(losses[:count]) + 1)
