"""Preconditioners that minimise the Fisher divergence from a standard normal.

This is the estimator of nutpie (arXiv:2603.18845). Draws and their gradients together fix a normal
target exactly, even before the chains have reached it, so the windows can be very short.
"""

from dataclasses import dataclass

import numpy as np

from ensemblemcmc.checks import finite_number
from ensemblemcmc.gradient.adaptation.base import Adaptation, StepSizeOnly, Window, doubling
from ensemblemcmc.gradient.transformations.linear import Dense, Diagonal, Linear, LowRank

_SHORT_WINDOW, _EXPLORING_WINDOWS = 8, 4
_CLOSING_SHARE = 0.25
_FEWEST_STEPS = 20
_SMALL_DIM = 40  # up to which a whole matrix costs about as much as a few directions
_AMPLE_DRAWS = 10  # for each parameter: enough to trust a whole matrix
_MOST_DRAWS = 256  # used where there are more parameters than that, since the cost is cubic
_RIDGE = 1e-8  # its square must survive rounding
_MOST_PASSES = 3


@dataclass(frozen=True)
class FisherDiagonal(Adaptation):
    """Scale each parameter by (its variance / the variance of its gradient) ** (1 / 4)."""

    needs_gradient = True

    def windows(self, steps: int) -> list[Window]:
        if steps < _FEWEST_STEPS:
            return StepSizeOnly().windows(steps)
        closing = int(_CLOSING_SHARE * steps)
        short = min(_EXPLORING_WINDOWS, (steps - closing) // _SHORT_WINDOW - 1)
        lengths = doubling(2 * _SHORT_WINDOW, steps - closing - short * _SHORT_WINDOW)
        return [
            *[Window(_SHORT_WINDOW, True, explores=True)] * short,
            *(Window(length, True) for length in lengths),
            Window(closing, False),
        ]

    def first_guess(self, gradients: np.ndarray, previous: Linear) -> Linear:
        size = np.abs(previous.push_forward(gradients)).mean(axis=0)
        return Diagonal(np.where(size > 0, size, 1.0) ** -0.5)

    def estimate(self, latent: np.ndarray, gradients: np.ndarray, previous: Linear) -> Linear:
        centres = latent.mean(axis=0)
        location = previous.forward(centres.mean(axis=0)[None])[0][0]
        offsets, forces = latent - centres, gradients - gradients.mean(axis=0)
        with np.errstate(all="ignore"):
            # Each chain gets an equal say, however far out it still is.
            weights = (_squares(offsets, "j") + _squares(forces, "j"))[:, None] ** -0.5
            weights[~np.isfinite(weights)] = 0
            offsets *= weights  # in place here and below, as fresh memory costs more than the sums
            forces *= weights
            offsets = previous.stretch(offsets.reshape(-1, previous.dim))
            forces = previous.push_forward(forces.reshape(-1, previous.dim))
            scale = np.sqrt(np.sqrt(_squares(offsets)) / np.sqrt(_squares(forces)))
        if not (known := (scale > 0) & (scale < np.inf)).all():
            # No chain moved, or the log density is flat or linear along a parameter.
            spread = previous.stretch(latent - centres).reshape(-1, previous.dim).std(axis=0)
            # Steps that rounding swallows show no spread, and only the slope hints at a scale.
            slopes = np.abs(previous.push_forward(gradients.reshape(-1, previous.dim))).mean(axis=0)
            is_lost = known.any() & (spread < np.spacing(np.abs(location))) & (slopes > 0)
            scale = np.where(known, scale, np.divide(1, slopes, out=spread, where=is_lost))
            if not 0 < scale.min() <= scale.max() < np.inf:
                return previous
            forces[:, ~known] = -offsets[:, ~known] / scale[~known] ** 2
        offsets /= scale
        forces *= scale
        return self._refine(offsets, forces, scale, location)

    def _refine(
        self, offsets: np.ndarray, forces: np.ndarray, scale: np.ndarray, location: np.ndarray
    ) -> Linear:
        return Diagonal(scale, location)


@dataclass(frozen=True)
class FisherLowRank(FisherDiagonal):
    """After `FisherDiagonal`, mend the directions whose variance is off by more than `cutoff`.

    The result is diagonal if there are none, and dense if there are few parameters.
    """

    cutoff: float = 1.5

    def __post_init__(self) -> None:
        finite_number("cutoff", self.cutoff, at_least=1)

    def _refine(
        self, offsets: np.ndarray, forces: np.ndarray, scale: np.ndarray, location: np.ndarray
    ) -> Linear:
        draws, dim = offsets.shape
        # A direction of variance v adds v + 1 / v - 2 to this, so most targets need no matrices.
        size = np.vdot(offsets, offsets) / dim
        misfit = dim * size + 2 * np.vdot(offsets, forces) + np.vdot(forces, forces)
        if dim == 1 or misfit <= size * (self.cutoff + 1 / self.cutoff - 2):
            return Diagonal(scale, location)
        is_ample = draws >= _AMPLE_DRAWS * dim and dim <= _MOST_DRAWS
        if is_ample:
            variances, directions = _principal_axes(offsets, forces)
            guesses = variances
        else:
            # With few draws, chance makes directions look off. Keep those that others confirm.
            half = draws // 2
            rows = slice(0, half, -(-half // _MOST_DRAWS))
            guesses, directions = _principal_axes(offsets[rows], forces[rows])
            with np.errstate(all="ignore"):
                spreads = (_squares(each[half:] @ directions.T) for each in (offsets, forces))
                variances = np.sqrt(np.divide(*spreads))
        # One wide direction inflates every scale, which would make all the others look narrow.
        usual = np.median(variances) if dim > _SMALL_DIM else 1.0
        usual = usual if 0 < usual < np.inf else 1.0
        wanted = self._is_off(guesses / usual) & self._is_off(variances / usual)
        if not wanted.any():
            return Diagonal(scale * usual**0.5, location)
        if is_ample and (dim <= _SMALL_DIM or 2 * wanted.sum() > dim):
            factor = _whitening(offsets, forces, variances, directions)
            return Dense(scale[:, None] * factor, location)
        factors = np.sqrt(variances[wanted] / usual)
        return LowRank(scale * usual**0.5, directions[wanted], factors, location)

    def _is_off(self, variances: np.ndarray) -> np.ndarray:
        usable = (variances > 0) & (variances < np.inf)
        return usable & ((variances > self.cutoff) | (variances < 1 / self.cutoff))


def _principal_axes(offsets: np.ndarray, forces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors, as rows, of the S with S cov(forces) S = cov(offsets)."""
    if 2 * len(offsets) < offsets.shape[1]:
        span = np.linalg.qr(np.concatenate([offsets, forces]).T)[0]
        variances, directions = _principal_axes(offsets @ span, forces @ span)
        return variances, directions @ span.T
    spread, stiffness = offsets.T @ offsets, forces.T @ forces
    ridge = _RIDGE * (spread.trace() + stiffness.trace()) * np.eye(len(spread))
    # With cov(offsets) = A A^T and A^T cov(forces) A = V D V^T, S = A V D^(-1/2) V^T A^T.
    root = np.linalg.cholesky(spread + ridge)
    products, axes = _eigen(root.T @ (stiffness + ridge) @ root)
    factor = root @ axes / products**0.25
    variances, axes = _eigen(factor @ factor.T)
    return variances, axes.T


def _whitening(
    offsets: np.ndarray, forces: np.ndarray, variances: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """A square root of S. What the ridge hid of a very thin target shows in a further pass."""
    factor = step = directions.T * np.sqrt(variances)
    for _ in range(_MOST_PASSES - 1):
        if (variances.min() / variances.max()) > 100 * _RIDGE:
            break
        offsets, forces = offsets @ directions.T / np.sqrt(variances), forces @ step
        variances, directions = _principal_axes(offsets, forces)
        step = directions.T * np.sqrt(variances)
        factor = factor @ step
    return factor


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a matrix that is positive definite but for rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, _RIDGE**2 * values[-1]), vectors


def _squares(values: np.ndarray, kept: str = "k") -> np.ndarray:
    """Sums of squares over all axes but one: k for the parameters, or j for the chains."""
    axes = "ijk"[-values.ndim :]
    return np.einsum(f"{axes},{axes}->{kept}", values, values)
