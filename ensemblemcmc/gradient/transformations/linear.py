"""Preconditioners: position = location + L latent, so that L L^T is the inverse mass matrix."""

import copy as copying
import inspect
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.compiling.callbacks import Callback, bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.executors.base import Executor
from ensemblemcmc.gradient.transformations.base import FORWARD, Link, Transformation
from ensemblemcmc.gradient.vectors import add_scaled, copy, dot, matvec, multiply


class Linear(Transformation):
    """A subclass gives the products of rows with L, its transpose and their inverses."""

    def __init__(self, dim: int, location: ArrayLike, log_determinant: float) -> None:
        self.dim, self.log_determinant = dim, float(log_determinant)
        if np.shape(location) not in ((), (dim,)):
            raise ValueError(f"location must have shape ({dim},), not {np.shape(location)}")
        self.location = _finite("location", location) + np.zeros(dim)

    @abstractmethod
    def stretch(self, vectors: Any) -> Any:
        """L times each row."""

    @abstractmethod
    def shrink(self, vectors: Any) -> Any:
        """The inverse of `stretch`."""

    @abstractmethod
    def push_forward(self, latent_gradients: Any) -> Any:
        """The inverse of `pull_back`."""

    @property
    def covariance(self) -> np.ndarray:
        """L L^T: the covariance of the normal that this whitens."""
        columns = self.stretch(np.eye(self.dim))
        return columns.T @ columns

    @property
    def is_identity(self) -> bool:
        return isinstance(self, Diagonal) and bool((self.scale == 1).all())

    def forward(self, latent: Any) -> tuple[Any, Any]:
        log_jacobians = np.zeros_like(latent[..., 0]) + self.log_determinant
        return self.stretch(latent) + self.location, log_jacobians

    def inverse(self, positions: Any) -> Any:
        return self.shrink(positions - self.location)

    def to_record(self) -> tuple[str, dict[str, Any]]:
        """Its class's name and arguments."""
        arguments = inspect.signature(type(self)).parameters
        return type(self).__name__, {name: getattr(self, name) for name in arguments}

    @staticmethod
    def from_record(kind: str, arguments: dict[str, Any]) -> "Linear":
        return {"Diagonal": Diagonal, "LowRank": LowRank, "Dense": Dense}[kind](**arguments)

    def on(self, executor: Executor) -> Self:
        moved = copying.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(moved, name, executor.array_module.asarray(value))
        return moved


class Diagonal(Linear):
    """L = diag(`scale`): a standard deviation for each parameter."""

    def __init__(self, scale: ArrayLike, location: ArrayLike = 0.0) -> None:
        self.scale = _positive_vector("scale", scale)
        super().__init__(len(self.scale), location, np.log(self.scale).sum())

    def stretch(self, vectors: Any) -> Any:
        return vectors * self.scale

    def shrink(self, vectors: Any) -> Any:
        return vectors / self.scale

    def pull_back(self, latent: Any, gradients: Any) -> Any:
        return self.stretch(gradients)

    def push_forward(self, latent_gradients: Any) -> Any:
        return self.shrink(latent_gradients)

    def callback(self, link: Link) -> Callback:
        return bind(_diagonal, link, self.location, self.log_determinant, self.scale)


@jitable
def _diagonal(
    direction: int, _: int, link: Link, location: Any, log_determinant: float, scale: Any
) -> int:
    if direction == FORWARD:
        add_scaled(link.position, location, scale, link.latent)
        link.log_jacobian[0] += log_determinant
    else:
        multiply(link.latent_gradient, scale, link.position_gradient)
    return 0


class LowRank(Linear):
    """L = diag(`scale`) S, where S stretches each of a few orthonormal `directions` by a factor.

    `directions` has shape (rank, dim). A product costs rank x dim.
    """

    def __init__(
        self, scale: ArrayLike, directions: ArrayLike, factors: ArrayLike, location: ArrayLike = 0.0
    ) -> None:
        self.scale = _positive_vector("scale", scale)
        self.factors = _positive_vector("factors", factors)
        self.directions = _finite("directions", directions)
        rank, dim = shape = len(self.factors), len(self.scale)
        if self.directions.shape != shape:
            raise ValueError(f"directions must have shape {shape}, not {self.directions.shape}")
        if np.abs(self.directions @ self.directions.T - np.eye(rank)).max() > 1e-10:
            raise ValueError("the rows of directions must be orthonormal")
        super().__init__(dim, location, np.log(self.scale).sum() + np.log(self.factors).sum())

    def stretch(self, vectors: Any) -> Any:
        return self._along(vectors, self.factors) * self.scale

    def shrink(self, vectors: Any) -> Any:
        return self._along(vectors / self.scale, 1 / self.factors)

    def pull_back(self, latent: Any, gradients: Any) -> Any:
        return self._along(gradients * self.scale, self.factors)

    def push_forward(self, latent_gradients: Any) -> Any:
        return self._along(latent_gradients, 1 / self.factors) / self.scale

    def callback(self, link: Link) -> Callback:
        parts = self.scale, self.directions, self.factors, np.zeros(self.dim)
        return bind(_low_rank, link, self.location, self.log_determinant, *parts)

    def _along(self, vectors: Any, factors: Any) -> Any:
        return vectors + (vectors @ self.directions.T * (factors - 1)) @ self.directions


@jitable
def _low_rank(
    direction: int,
    _: int,
    link: Link,
    location: Any,
    log_determinant: float,
    scale: Any,
    directions: Any,
    factors: Any,
    scratch: Any,
) -> int:
    if direction == FORWARD:
        vector, result = link.latent, scratch
    else:
        vector, result = scratch, link.latent_gradient
        multiply(vector, scale, link.position_gradient)
    copy(result, vector)
    for k in range(len(factors)):
        add_scaled(result, result, (factors[k] - 1) * dot(directions[k], vector), directions[k])
    if direction == FORWARD:
        add_scaled(link.position, location, scale, result)
        link.log_jacobian[0] += log_determinant
    return 0


class Dense(Linear):
    """L = `factor`, any invertible matrix."""

    def __init__(self, factor: ArrayLike, location: ArrayLike = 0.0) -> None:
        self.factor = _square("factor", factor)
        sign, log_determinant = np.linalg.slogdet(self.factor)
        if sign == 0:
            raise ValueError("factor must be invertible")
        super().__init__(len(self.factor), location, log_determinant)

    @classmethod
    def from_covariance(cls, covariance: ArrayLike, location: ArrayLike = 0.0) -> Self:
        """The preconditioner that suits a target with this covariance."""
        return cls(cholesky("covariance", covariance), location)

    @cached_property
    def _inverse(self) -> Any:
        scale = np.abs(self.factor).max(axis=1)  # pivoting is blind to the units of rows
        return np.linalg.inv(self.factor / scale[:, None]) / scale

    def stretch(self, vectors: Any) -> Any:
        return vectors @ self.factor.T

    def shrink(self, vectors: Any) -> Any:
        return vectors @ self._inverse.T

    def pull_back(self, latent: Any, gradients: Any) -> Any:
        return gradients @ self.factor

    def push_forward(self, latent_gradients: Any) -> Any:
        return latent_gradients @ self._inverse

    def callback(self, link: Link) -> Callback:
        transpose = self.factor.T.copy()
        return bind(_dense, link, self.location, self.log_determinant, self.factor, transpose)


@jitable
def _dense(
    direction: int,
    _: int,
    link: Link,
    location: Any,
    log_determinant: float,
    rows: Any,
    columns: Any,
) -> int:
    if direction == FORWARD:
        matvec(link.position, rows, link.latent)
        add_scaled(link.position, link.position, 1.0, location)
        link.log_jacobian[0] += log_determinant
    else:
        matvec(link.latent_gradient, columns, link.position_gradient)
    return 0


def cholesky(name: str, matrix: ArrayLike) -> np.ndarray:
    """The lower factor of a matrix that a user gave as symmetric and positive definite."""
    square = _square(name, matrix)
    scale = np.sqrt(np.abs(square.diagonal()))
    if (np.abs(square - square.T) > 1e-6 * np.outer(scale, scale)).any():
        raise ValueError(f"{name} must be symmetric")
    try:
        return np.linalg.cholesky(square)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None


def _finite(name: str, values: ArrayLike) -> np.ndarray:
    array = np.array(values, float, order="C")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array


def _positive_vector(name: str, values: ArrayLike) -> np.ndarray:
    vector = _finite(name, values)
    if vector.ndim != 1 or not vector.size or vector.min() <= 0:
        raise ValueError(f"{name} must be a vector of positive numbers, not {vector!r:.80}")
    return vector


def _square(name: str, values: ArrayLike) -> np.ndarray:
    matrix = _finite(name, values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    return matrix
