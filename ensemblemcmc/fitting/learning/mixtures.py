"""Fitting a mixture of Student t distributions to weighted points, by expectation-maximization."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ensemblemcmc.ensemble.moves.student_density import log_height
from ensemblemcmc.fitting.factors import inverse

_DOFS = 1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0, 40.0, 70.0, 140.0, 300.0
_TOLERANCE = 2e-3  # in mean log density


class Mixture(NamedTuple):
    """Arrays with one row for each component."""

    weights: np.ndarray
    means: np.ndarray
    choleskys: np.ndarray
    priors: np.ndarray  # the Cholesky factors of the shapes to keep where the points say little
    dof: float

    def squared_radii(self, points: np.ndarray) -> np.ndarray:
        white = _whitened(points, self.means, self.choleskys)
        return np.einsum("kin,kin->kn", white, white)

    def explain(self, squared_radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of each point, and each component's share of it."""
        dim, dof = self.means.shape[1], self.dof
        heights = np.log(self.weights) - np.log(self.choleskys.diagonal(0, 1, 2)).sum(axis=1)
        terms = heights[:, None] + _log_t(squared_radii, dof, dim)
        largest = terms.max(axis=0)
        shares = np.exp(terms - largest)
        total = shares.sum(axis=0)
        return largest + np.log(total), shares / total

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.explain(self.squared_radii(points))[0]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        picks = rng.choice(len(self.weights), count, p=self.weights)
        white = rng.normal(size=(count, self.means.shape[1], 1))
        sizes = np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        return self.means[picks] + sizes * (self.choleskys[picks] @ white)[..., 0]


def enclosing(points: np.ndarray, worth: np.ndarray, prior: np.ndarray) -> Mixture:
    """One heavy-tailed component around a few points."""
    pulls, priors = worth[None] / worth.sum(), prior[None]
    means, choleskys = _moments(points, pulls, priors, worth.sum(keepdims=True))
    return Mixture(np.ones(1), means, choleskys, priors, 7.5)


def outpost(mixture: Mixture, points: np.ndarray, row: int) -> Mixture:
    """One heavy-tailed component at a point, shaped to reach its neighbours and as far beyond.

    As in the incremental mixture importance sampling of Raftery and Bao (2010).
    """
    centre, count = points[[row]], min(10 + 3 * points.shape[1], len(points))
    priors = mixture.choleskys[mixture.explain(mixture.squared_radii(centre))[1].argmax(axis=0)]
    white = _whitened(points, centre, priors)[0]
    near = white[:, np.argsort(np.vecdot(white.T, white.T), kind="stable")[:count]]
    roots = _denoised_roots(np.nan_to_num(near @ near.T / count)[None], np.array([count]))
    return Mixture(np.ones(1), centre, np.tril(priors @ roots), priors, 3.3)


def weak_spots(heights: np.ndarray, log_weights: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows that a proposal serves worst: among high densities (necks), and low ones (tails)."""
    halves = np.array_split(np.argsort(heights, kind="stable"), 2)
    return [half[np.argsort(log_weights[half], kind="stable")[-count:]] for half in halves]


def refine(mixture: Mixture, points: np.ndarray, worth: np.ndarray, steps: int) -> Mixture:
    """Improve the fit. `worth` is in independent draws. A component with too few is dropped."""
    dim, score = points.shape[1], -np.inf
    for step in range(steps):
        radii = mixture.squared_radii(points)
        log_densities, shares = mixture.explain(radii)
        before, score = score, np.average(log_densities, weights=worth)
        if step > 4 and abs(score - before) < _TOLERANCE:
            break
        if step % 2:
            own = np.take_along_axis(radii, shares.argmax(axis=0)[None], axis=0)[0]
            mixture = mixture._replace(dof=_best_dof(mixture.dof, own, worth, dim))
        shares *= worth
        sizes = shares.sum(axis=1)
        alive = sizes**2 > (4 + dim / 2) * np.vecdot(shares, shares)
        if not alive.any():
            break
        # Dividing by their own sum speeds the scale's convergence (Kent, Tyler and Vardi 1994).
        pulls = (shares / (mixture.dof + radii))[alive]
        pulls /= pulls.sum(axis=1, keepdims=True)
        priors, sizes = mixture.priors[alive], sizes[alive]
        means, choleskys = _moments(points, pulls, priors, sizes)
        mixture = Mixture(sizes / sizes.sum(), means, choleskys, priors, mixture.dof)
    return mixture


def splits(mixture: Mixture, points: np.ndarray, worth: np.ndarray) -> Iterator[Mixture]:
    """Two ways to cut each component in two.

    Across the direction of the most unusual kurtosis, which suits modes and curved ridges; and
    across that in which the spread grows, which suits a hierarchy.
    """
    white = _whitened(points, mixture.means, mixture.choleskys)
    radii = np.einsum("kin,kin->kn", white, white)
    pulls = mixture.explain(radii)[1] * worth / (mixture.dof + radii)
    radii = np.minimum(radii, 4 * points.shape[1] + 10)
    sizes, directions = np.linalg.eigh(np.nan_to_num((white * (pulls * radii)[:, None]) @ white.mT))
    oddest = np.abs(sizes - np.median(sizes, axis=1, keepdims=True)).argmax(axis=1)
    yield _cut(mixture, directions[np.arange(len(sizes)), :, oddest, None])
    radii -= np.vecdot(pulls, radii)[:, None] / pulls.sum(axis=1, keepdims=True)
    growth = np.nan_to_num(white @ (pulls * radii)[..., None], posinf=0, neginf=0)
    yield _cut(mixture, growth / (np.linalg.norm(growth, axis=1, keepdims=True) + 1e-300))


def _cut(mixture: Mixture, across: np.ndarray) -> Mixture:
    """`across` holds a whitened unit column for each component."""
    shift = 0.75 * (mixture.choleskys @ across)[..., 0]
    narrowing = np.linalg.cholesky(np.eye(across.shape[1]) - 0.75**2 * across * across.mT)
    return Mixture(
        np.tile(mixture.weights, 2) / 2,
        np.concatenate([mixture.means + shift, mixture.means - shift]),
        np.tile(mixture.choleskys @ narrowing, (2, 1, 1)),
        np.tile(mixture.choleskys, (2, 1, 1)),
        mixture.dof,
    )


def _moments(
    points: np.ndarray, pulls: np.ndarray, priors: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mean and a Cholesky factor for each row of `pulls`, which sums to 1."""
    means = pulls @ points
    white = _whitened(points, means, priors)
    scatters = np.nan_to_num((white * pulls[:, None]) @ white.mT, posinf=0, neginf=0)
    return means, np.tril(priors @ _denoised_roots(scatters, sizes))


def _whitened(points: np.ndarray, means: np.ndarray, choleskys: np.ndarray) -> np.ndarray:
    """Of shape (components, dim, points)."""
    return inverse(choleskys) @ (np.ascontiguousarray(points.T) - means[..., None])


def _log_t(squared_radii: np.ndarray, dof: float, dim: int) -> np.ndarray:
    return log_height(dof, dim) - (dof + dim) / 2 * np.log1p(squared_radii / dof)


def _best_dof(dof: float, squared_radii: np.ndarray, worth: np.ndarray, dim: int) -> float:
    near = [rival for rival in _DOFS if dof / 4.5 < rival < 4.5 * dof]
    return max(near, key=lambda rival: worth @ _log_t(squared_radii, rival, dim))


def _denoised_roots(scatters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cholesky factors, after levelling the eigenvalues that noise alone would spread.

    From n draws of a sphere, their roots lie within 1 +- sqrt(dim / n) (Marchenko and Pastur).
    """
    values, vectors = np.linalg.eigh(scatters)
    values = np.maximum(values, 1e-12 * values[:, -1:] + 1e-200)
    noise = np.sqrt(values.shape[1] / sizes)[:, None]
    median = np.median(values, axis=1, keepdims=True) / (1 - np.minimum(noise, 1) ** 2 / 3)
    level = np.where(noise < 0.7, median, values.mean(axis=1, keepdims=True))
    excess = np.log(values / level)
    edge = 2 * np.where(excess > 0, np.log1p(noise), np.log1p(-np.minimum(noise, 1)))
    values = level * np.exp(np.sign(excess) * np.sqrt(np.maximum(excess**2 - edge**2, 0)))
    return np.linalg.cholesky((vectors * values[:, None]) @ vectors.mT)
