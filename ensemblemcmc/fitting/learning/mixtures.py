"""Fitting a mixture of Student t distributions to weighted points, by expectation-maximization."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ensemblemcmc.ensemble.moves.student_density import log_height
from ensemblemcmc.factors import inverse

FEW_DIMENSIONS = 20
_DOFS = 1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0, 40.0, 70.0, 140.0, 300.0
_TOLERANCE = 2e-3  # in mean log density
_NOISE_SHARE = 0.02  # of the gain that fitting noise alone would bring


class Mixture(NamedTuple):
    """Arrays with one row for each component."""

    weights: np.ndarray
    means: np.ndarray
    choleskys: np.ndarray
    priors: np.ndarray  # the Cholesky factors of the shapes to keep where the points say little
    dof: float

    def whitened(self, points: np.ndarray) -> np.ndarray:
        """Of shape (components, dim, points)."""
        return inverse(self.choleskys) @ (np.ascontiguousarray(points.T) - self.means[..., None])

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
        return self.explain(_squares(self.whitened(points)))[0]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        picks = rng.choice(len(self.weights), count, p=self.weights)
        white = rng.normal(size=(count, self.means.shape[1], 1))
        sizes = np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        return self.means[picks] + sizes * (self.choleskys[picks] @ white)[..., 0]


def enclosing(points: np.ndarray, worth: np.ndarray, prior: np.ndarray) -> Mixture:
    """One heavy-tailed component around a few points."""
    guess = Mixture(np.ones(1), points[:1], prior[None], prior[None], 7.5)
    return _refitted(guess, guess.whitened(points), worth[None], worth.sum(keepdims=True))


def outpost(mixture: Mixture, points: np.ndarray, row: int) -> Mixture:
    """One heavy-tailed component at a point, shaped to reach its neighbours and as far beyond.

    As in the incremental mixture importance sampling of Raftery and Bao (2010).
    """
    centre, count = points[[row]], min(10 + 3 * points.shape[1], len(points))
    priors = mixture.choleskys[mixture.explain(_squares(mixture.whitened(centre)))[1].argmax(0)]
    patch = Mixture(np.ones(1), centre, priors, priors, 3.3)
    white = patch.whitened(points)
    near = white[..., np.argsort(_squares(white)[0], kind="stable")[:count]]
    roots = _denoised_roots(np.nan_to_num(near @ near.mT / count), np.array([count]))
    return patch._replace(choleskys=np.tril(priors @ roots))


def weak_spots(heights: np.ndarray, log_weights: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows that a proposal serves worst: among high densities (necks), and low ones (tails)."""
    halves = np.array_split(np.argsort(heights, kind="stable"), 2)
    return [half[np.argsort(log_weights[half], kind="stable")[-count:]] for half in halves]


def refine(mixture: Mixture, points: np.ndarray, worth: np.ndarray, steps: int) -> Mixture:
    """Improve the fit. `worth` is in independent draws. A component with too few is dropped."""
    points, dim, score = np.asfortranarray(points), points.shape[1], -np.inf
    chance_gain = len(mixture.weights) * dim * (dim + 3) / 4 / worth.sum()
    tolerance = _TOLERANCE if dim <= FEW_DIMENSIONS else max(_TOLERANCE, _NOISE_SHARE * chance_gain)
    for step in range(steps):
        radii = _squares(white := mixture.whitened(points))
        log_densities, shares = mixture.explain(radii)
        before, score = score, np.average(log_densities, weights=worth)
        if step > 4 and abs(score - before) < tolerance:
            break
        if step % 2:
            own = np.take_along_axis(radii, shares.argmax(axis=0)[None], axis=0)[0]
            mixture = mixture._replace(dof=_best_dof(mixture.dof, own, worth, dim))
        shares *= worth
        sizes = shares.sum(axis=1)
        alive = sizes**2 > (4 + dim / 2) * np.vecdot(shares, shares)
        if not alive.any():
            break
        pulls = shares / (mixture.dof + radii)
        if not alive.all():
            arrays = (array[alive] for array in (*mixture[:-1], white, pulls, sizes))
            weights, means, choleskys, priors, white, pulls, sizes = arrays
            mixture = Mixture(weights, means, choleskys, priors, mixture.dof)
        mixture = _refitted(mixture, white, pulls, sizes)
    return mixture


def splits(mixture: Mixture, points: np.ndarray, worth: np.ndarray) -> Iterator[Mixture]:
    """Two ways to cut each component in two.

    Across the direction of the most unusual kurtosis, which suits modes and curved ridges; and
    across that in which the spread grows, which suits a hierarchy.
    """
    radii = _squares(white := mixture.whitened(points))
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


def _refitted(mixture: Mixture, white: np.ndarray, pulls: np.ndarray, sizes: np.ndarray) -> Mixture:
    """Each component from its row of `pulls` on its `white` points, which are spoiled."""
    # Dividing by their own sum speeds the scale's convergence (Kent, Tyler and Vardi 1994).
    pulls = pulls / pulls.sum(axis=1, keepdims=True)
    shifts = white @ pulls[..., None]
    white -= shifts
    white *= np.sqrt(pulls)[:, None]
    turns = inverse(mixture.priors) @ mixture.choleskys
    scatters = np.nan_to_num(turns @ (white @ white.mT) @ turns.mT, posinf=0, neginf=0)
    return mixture._replace(
        weights=sizes / sizes.sum(),
        means=mixture.means + (mixture.choleskys @ shifts)[..., 0],
        choleskys=np.tril(mixture.priors @ _denoised_roots(scatters, sizes)),
    )


def _squares(white: np.ndarray) -> np.ndarray:
    return np.einsum("kin,kin->kn", white, white)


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
