"""The Gaussian random walk, which looks at no other walker."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import finite_number
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.ensemble.moves.base import Kernel, KernelMove, Layout
from ensemblemcmc.ensemble.moves.geometry import dot
from ensemblemcmc.ensemble.update import Complement, Walker
from ensemblemcmc.rng.streams import fill_normal, integer, normal, uniform

MODES = "vector", "random", "sequential"
_VECTOR, _RANDOM, _SEQUENTIAL = range(len(MODES))
_ROUNDING = 1e-8  # that a correlation matrix may carry


@dataclass(frozen=True, eq=False)
class RandomWalkMove(KernelMove):
    """A Metropolis step with a fixed `covariance`: a number, a diagonal or a matrix.

    `mode` "vector" changes all coordinates, "random" one at random, and "sequential" one in turn.
    With a `factor`, each step is scaled by a log-uniform draw from 1/factor to factor.
    """

    covariance: ArrayLike = field(repr=False)
    mode: str = "vector"
    factor: float | None = None

    def __post_init__(self) -> None:
        covariance = np.array(self.covariance, np.float64)
        covariance.flags.writeable = False
        object.__setattr__(self, "covariance", covariance)
        _, root = self._decomposed
        if self.mode not in (modes := MODES[:1] if len(root) else MODES):
            raise ValueError(
                f"with this covariance, mode must be one of {modes}, not {self.mode!r}"
            )
        if self.factor is not None:
            finite_number("factor", self.factor, at_least=1)

    @property
    def dim(self) -> int | None:
        """The dimension that the covariance is for, or None if it is one number."""
        return None if np.size(self.covariance) == 1 else np.shape(self.covariance)[0]

    def minimum_walkers(self, dim: int) -> int:
        return 1

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        if self.dim not in (None, dim):
            raise ValueError(f"the covariance is for {self.dim} dimensions, not {dim}")
        super().require_fit(walkers, dim, dtype)

    def kernel(self, layout: Layout) -> Kernel:
        walkers, dim, _, xp = layout
        deviations, root = self._decomposed
        arrays = xp.asarray(np.resize(deviations, dim)), xp.asarray(root)
        settings = MODES.index(self.mode), math.log(self.factor or 1)
        return Kernel(propose, Steps(*arrays, *settings, xp.zeros((walkers, dim))))

    @cached_property
    def _decomposed(self) -> tuple[np.ndarray, np.ndarray]:
        return _decompose(np.asarray(self.covariance))


class Steps(NamedTuple):
    deviations: np.ndarray
    root: np.ndarray  # of the correlation matrix; empty if that is the identity
    mode: int
    log_factor: float
    normals: np.ndarray  # (walkers, dim)


def _decompose(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `deviations` and the `root` of `Steps`."""
    if covariance.ndim > 2 or covariance.size == 0 or len(set(covariance.shape)) > 1:
        raise ValueError(
            f"the covariance must be a number, a diagonal or a square matrix, not of shape "
            f"{covariance.shape}"
        )
    is_matrix = covariance.ndim == 2 and covariance.size > 1
    variances = covariance.diagonal() if is_matrix else covariance.ravel()
    if not (np.isfinite(covariance).all() and (variances >= 0).all()):
        raise ValueError(f"the covariance must be finite, with no negative variance: {covariance}")
    deviations = np.sqrt(variances)
    return deviations, _correlation_root(covariance, deviations) if is_matrix else np.zeros((0, 0))


def _correlation_root(covariance: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Unlike a Cholesky factor, this exists for a singular matrix too."""
    units = np.where(deviations > 0, deviations, 1)
    correlation = covariance / units / units[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_ROUNDING or not np.allclose(correlation, correlation.T, atol=1e3 * _ROUNDING):
        raise ValueError("the covariance matrix must be symmetric and positive semi-definite")
    return np.ascontiguousarray(vectors * np.sqrt(values.clip(0)))


@jitable
def propose(steps: Steps, walker: Walker, complement: Complement) -> float:
    x, y, random, dim = walker.position, walker.candidate, walker.random, len(walker.position)
    scale = math.exp(steps.log_factor * (2 * uniform(random, 0) - 1))
    if steps.mode == _VECTOR:
        normals = steps.normals[walker.row]
        fill_normal(random, 1, normals)
        for i in range(dim):
            standard = dot(steps.root[i], normals, dim) if len(steps.root) else normals[i]
            y[i] = x[i] + scale * steps.deviations[i] * standard
        return 0.0
    chosen = random.stream.step % dim if steps.mode == _SEQUENTIAL else integer(random, 2, dim)
    for i in range(dim):
        y[i] = x[i]
    y[chosen] += scale * steps.deviations[chosen] * normal(random, 1)
    return 0.0
