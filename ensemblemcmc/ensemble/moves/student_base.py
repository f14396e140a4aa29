"""The settings that the moves built on Student t distributions share, and their checks."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ensemblemcmc.ensemble.moves.base import KernelMove, Layout
from ensemblemcmc.ensemble.moves.chart import Chart, as_chart, charted
from ensemblemcmc.ensemble.moves.student_density import Students, log_height
from ensemblemcmc.targets.bounds import Bounds, limits


@dataclass(frozen=True, eq=False, repr=False)
class StudentBase(KernelMove):
    """A t distribution, or a mixture whose components are stacked along a first axis.

    `cholesky` is the lower root of the scale matrix. With `bounds` or `warp` the distribution is
    that of the free or warped coordinates. The arrays are copied and made read-only.
    """

    mean: Any
    cholesky: Any
    dof: Any = 7.0
    _: KW_ONLY
    weights: Any = None
    bounds: Any = None
    warp: Any = None

    def __post_init__(self) -> None:
        self._keep("mean", self.mean)
        if self.mean.ndim not in (1, 2) or not self.mean.size:
            raise ValueError(
                f"mean must have shape (dim,) or (components, dim), not {self.mean.shape}"
            )
        *stack, dim = self.mean.shape
        self._keep("cholesky", self.cholesky, (*stack, dim, dim))
        if np.triu(self.cholesky, 1).any() or self.cholesky.diagonal(0, -2, -1).min() <= 0:
            raise ValueError(
                "cholesky must be lower triangular with a positive diagonal: "
                "pass np.linalg.cholesky(covariance)"
            )
        for name, value in ("dof", self.dof), ("weights", self.weights):
            value = 1 if value is None else value
            self._keep(name, value if np.ndim(value) else np.full(stack, value), tuple(stack))
            if getattr(self, name).min() <= 0:
                raise ValueError(f"{name} must be positive, got {value}")
        chart = as_chart(self.bounds, self.warp, dim)
        object.__setattr__(self, "bounds", limits(chart.bounds))
        self.bounds.flags.writeable = False
        self._keep("warp", chart.warp)

    def _keep(self, name: str, value: Any, shape: tuple[int, ...] | None = None) -> None:
        array = np.array(value, np.float64, order="C")
        if shape is not None and array.shape != shape:
            raise ValueError(f"{name} must have shape {shape} to match mean, not {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite, got {value}")
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    def minimum_walkers(self, dim: int) -> int:
        return 2

    def require_fit(self, walkers: int, dim: int, dtype: np.dtype) -> None:
        if dim != self.mean.shape[-1]:
            raise ValueError(f"{self} cannot move walkers in {dim} dimensions")
        super().require_fit(walkers, dim, dtype)

    def students(self, layout: Layout) -> Students:
        walkers, dim, _, xp = layout
        chart, dofs = as_chart(self.bounds, self.warp, dim), self.dof.ravel()
        weights, choleskys = self.weights.ravel(), self.cholesky.reshape(-1, dim, dim)
        log_heights = np.log(weights) + [log_height(dof, dim) for dof in dofs]
        log_heights -= np.log(choleskys.diagonal(0, 1, 2)).sum(axis=1)
        components = weights, self.mean.reshape(-1, dim), choleskys, dofs, log_heights
        return Students(
            Chart(Bounds._make(map(xp.array, chart.bounds)), xp.array(chart.warp)),
            *map(xp.array, components),
            *(xp.zeros((walkers, length)) for length in (dim, dim, len(dofs))),
        )

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        """Of the distribution, at positions of shape (rows, dim) inside the bounds."""
        dim = self.mean.shape[-1]
        students = self.students(Layout(0, dim, self.mean.dtype))
        points, log_slopes = charted(students.chart, positions)
        total = np.full(len(points), -np.inf)
        parts = students.means, students.choleskys, students.dofs, students.log_heights
        for mean, cholesky, dof, height in zip(*parts, strict=True):
            white = (points - mean) @ np.linalg.inv(cholesky.T)
            decay = (dof + dim) / 2 * np.log1p(np.vecdot(white, white) / dof)
            total = np.logaddexp(total, height - decay)
        return total - log_slopes.sum(axis=1) - np.log(students.weights.sum())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.mean.shape[-1]}, components={self.dof.size})"
