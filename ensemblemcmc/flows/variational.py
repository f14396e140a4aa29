"""Fitting a flow to a log density, by minimising the reverse Kullback-Leibler divergence."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor, require_executor
from ensemblemcmc.flows.adam import Adam, settling
from ensemblemcmc.flows.architecture import HIDDEN, INNER
from ensemblemcmc.flows.flow import Fit, Flow, require_flow
from ensemblemcmc.flows.objectives import add_path_gradient
from ensemblemcmc.flows.passes import FORWARD
from ensemblemcmc.flows.tiles import carry_rows, log_normal
from ensemblemcmc.gradient.drivers.compiled import CompiledDriver
from ensemblemcmc.gradient.model import Model
from ensemblemcmc.gradient.transformations.bounded import Bounded
from ensemblemcmc.rng.keys import Seed, derive_key, substream
from ensemblemcmc.targets.bounds import Bounds, as_bounds, from_free
from ensemblemcmc.targets.outside import Outside

STEPS, BATCH_SIZE, RATE = 1500, 32, 7e-3
# Noise in weights that should be zero ruins the tails, which the flow's own draws rarely test. So
# weights shrink to zero unless they matter, and hidden units get only what the direct ones leave.
_SHRINKAGE, _DIRECT_SHARE = 0.05, 0.4
_SHARING_SECONDS = 0.01  # a batch that takes longer than this is worth an executor's overhead


def fit_variational(
    flow: Flow,
    logdensity: Any,
    args: tuple[Any, ...] = (),
    *,
    gradient: Any = None,
    bounds: Any = None,
    steps: int = STEPS,
    batch_size: int = BATCH_SIZE,
    rate: float = RATE,
    rng: Seed = None,
    executor: Executor = SerialExecutor(),
) -> Fit:
    """Fit `flow` to `logdensity(position, *args)`, with `steps * batch_size` of its gradients.

    The flow must start at about the target's location and scale. With `bounds` it is a flow on the
    free coordinates. Each loss estimates KL(q || p) - log Z. The fit tends to be too narrow, and
    to keep one mode: use it as a transformation or a proposal, and not as the answer.
    """
    require_flow(flow)
    require_executor(executor)
    box, generator = as_bounds(bounds, flow.dim), substream(rng)
    examples = from_free(box, flow.sample(4, generator))[0]
    model = Model(logdensity, args, gradient, examples, derive_key(rng), executor)
    return descend(flow, Scores(model, box, executor), generator, steps, batch_size, rate)


class Scores:
    """The log density of free coordinates and its gradient, for rows of points."""

    def __init__(self, model: Model, bounds: Bounds, executor: Executor) -> None:
        dim, driver = len(bounds.lower), model.driver(needs_gradient=True, runs_in_lockstep=True)
        if isinstance(driver, CompiledDriver):  # one without the executor can be sent to workers
            driver = CompiledDriver(model.differentiable, dim, derive_key(0), SerialExecutor())
        self._is_divisible = isinstance(driver, CompiledDriver)
        self._evaluate = partial(driver.evaluate, (Bounded(bounds),), outside=Outside(dim))
        self._executor, self._slow_batches = executor, 0

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._is_divisible and self._slow_batches >= 3:
            values, gradients = zip(
                *self._executor.map(self._evaluate, points[:, None]), strict=True
            )
            return np.concatenate(values), np.concatenate(gradients)
        started = perf_counter()
        result = self._evaluate(points)
        is_slow = perf_counter() - started > _SHARING_SECONDS
        self._slow_batches = self._slow_batches + 1 if is_slow else 0
        return result


@np.errstate(all="ignore")
def descend(
    flow: Flow,
    scores: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    generator: np.random.Generator,
    steps: int = STEPS,
    batch_size: int = BATCH_SIZE,
    rate: float = RATE,
) -> Fit:
    steps = whole_number("steps", steps)
    batch_size = whole_number("batch_size", batch_size, minimum=1)
    roles = flow.architecture.roles()
    adam, is_direct = Adam(flow.parameters, rate, _SHRINKAGE * (roles != INNER)), roles != HIDDEN
    workspace, log_dets = flow.workspace(adam.parameters), np.empty(batch_size)
    direct_steps = 0 if flow.parameters[~is_direct].any() else _DIRECT_SHARE * steps
    losses, misses = np.empty(steps), 0
    for step, pace in enumerate(settling(np.arange(steps), steps).tolist()):
        latents = generator.standard_normal((batch_size, flow.dim))
        points = latents.copy()
        carry_rows(workspace.tile, FORWARD, points, log_dets)
        values, gradients = scores(points)
        gaps = log_normal(np.einsum("ni,ni->n", latents, latents), flow.dim) - log_dets - values
        usable = np.isfinite(gaps + gradients.sum(axis=1))
        gradients[~usable] = np.nan
        losses[step] = gaps.sum(where=usable) / np.count_nonzero(usable)
        misses = 0 if usable.any() else misses + batch_size
        if misses >= min(1000, steps * batch_size):
            raise ValueError(
                f"the log density or its gradient was not finite at {misses} draws of the flow in "
                "a row. Give `bounds`, and start the flow at the target's location and scale"
            )
        workspace.gradient.fill(0.0)
        add_path_gradient(workspace.tile, latents, gradients)
        if step < direct_steps:
            workspace.gradient *= is_direct
        adam.step(workspace.gradient, pace)
    return Fit(flow.replace(parameters=adam.average), losses, steps * batch_size)
