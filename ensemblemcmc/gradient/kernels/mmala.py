"""MALA with a metric: the simplified manifold form of Girolami and Calderhead (2011)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.gradient.kernels.dynamics import energy
from ensemblemcmc.gradient.kernels.mala import MALA, kick
from ensemblemcmc.gradient.kernels.metric import (
    Metric,
    factorise,
    metric_callback,
    new_metric,
    solve,
    solve_transposed,
)
from ensemblemcmc.gradient.kernels.metropolis import accept_or_reject
from ensemblemcmc.gradient.transformations.linear import cholesky
from ensemblemcmc.gradient.vectors import add_scaled, copy, matvec
from ensemblemcmc.gradient.workspace import (
    DIVERGING,
    Workspace,
    draw_normals,
    draw_uniforms,
    evaluate,
)


@dataclass(frozen=True, kw_only=True)
class MMALA(MALA):
    """Propose x + e^2 C gradient / 2 + e C^(1/2) noise, where C is the inverse of `metric`.

    The drift is truncated as in `MALA`. The metric is a curvature, such as the Fisher information,
    and is one of:

    - None: the constant metric that the warm-up learns.
    - A matrix, in the free coordinates that `laplace` also reports in.
    - A function of the position that returns a matrix in the parameters themselves. It is called
      twice a step, from compiled code if it is a Numba function. Each bound adds the inverse
      square of the distance from it to the diagonal.
    """

    metric: ArrayLike | Callable[[np.ndarray], ArrayLike] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric is not None and not callable(self.metric):
            cholesky("metric", self.metric)
            object.__setattr__(self, "metric", tuple(map(tuple, np.array(self.metric, float))))

    @property
    def runs_in_lockstep(self) -> bool:
        return not callable(self.metric)

    @property
    def wants_preconditioner(self) -> bool:
        return self.metric is None

    def program(self, work: Workspace) -> tuple[Any, ...]:
        dim, scratch = work.noise.shape[-1], np.zeros_like(work.noise)
        if self.metric is None:
            return super().program(work)
        if callable(self.metric):
            metric = new_metric(work)
            return varying, metric, metric_callback(self.metric, work, metric), scratch
        if np.shape(self.metric) != (dim, dim):
            raise ValueError(f"metric must have shape {dim, dim}, not {np.shape(self.metric)}")
        inverse = np.linalg.inv(cholesky("metric", self.metric))
        roots = (np.asarray(root.copy(), like=work.noise) for root in (inverse.T, inverse))
        return constant, Roots(*roots), scratch


class Roots(NamedTuple):
    """C = `root` `transpose`."""

    root: Any
    transpose: Any


@jitable
def constant(density: Any, random: Any, work: Workspace, roots: Roots, scratch: Any) -> int:
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    current, trial, momentum, step = work.current, work.trial, work.noise, work.step_size[0]
    start = energy(current, momentum)
    matvec(scratch, roots.transpose, current.gradient)
    kick(momentum, step, scratch)
    matvec(scratch, roots.root, momentum)
    add_scaled(trial.position, current.position, step, scratch)
    evaluate(density)
    matvec(scratch, roots.transpose, trial.gradient)
    kick(momentum, step, scratch)
    accept_or_reject(work, start - energy(trial, momentum), work.uniforms[0])
    return 0


@jitable
def varying(
    density: int, random: int, work: Workspace, metric: Metric, fill: int, scratch: np.ndarray
) -> int:
    draw_normals(random, 0)
    draw_uniforms(random, 0)
    current, trial, noise, step = work.current, work.trial, work.noise, work.step_size[0]
    copy(trial.position, current.position)
    start = energy(current, noise) - factorise(density, fill, work.image, trial, metric)
    if not np.isfinite(start):
        raise ValueError("the metric must be finite and positive definite where the chains start")
    solve(scratch, metric.root, current.gradient)
    kick(noise, step, scratch)
    solve_transposed(scratch, metric.root, noise)
    add_scaled(trial.position, current.position, step, scratch)
    evaluate(density)
    log_ratio, log_determinant = -np.inf, 0.0
    if np.isfinite(trial.value[0]):
        log_determinant = factorise(density, fill, work.image, trial, metric)
        # Minus the noise that would propose the way back.
        matvec(noise, metric.transpose, scratch)
        solve(scratch, metric.root, trial.gradient)
        kick(noise, step, scratch)
        log_ratio = start - energy(trial, noise) + log_determinant
    accept_or_reject(work, log_ratio, work.uniforms[0])
    work.report[DIVERGING] += not np.isfinite(log_determinant)
    return 0
