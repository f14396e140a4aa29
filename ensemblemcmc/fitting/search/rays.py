"""Rays from a peak. Where the density rises again along one, another hill is near.

A ray costs a small part of a climb, and can meet a narrow mode from which no slope leads far.
"""

import numpy as np

from ensemblemcmc.fitting.search.survey import Site
from ensemblemcmc.fitting.search.tasks import Task
from ensemblemcmc.targets.bounds import Bounds, from_free, to_free

_RADII = 3 * 1.6 ** np.arange(10)  # in widths
# Of the way to a goal. Halfway to a mirror image is zero exactly, where many models divide by it.
_FRACTIONS = np.array([0.1, 0.2, 0.35, 0.48, 0.65, 0.8, 1.0, 1.3, 1.7, 2.5])
_RANDOM_RAYS = 24
_LONGEST_BOUNDED_STEP = 5.0  # the free coordinate of a bounded parameter is a logarithm
_LEAST_RISE = 1.0


def cast_rays(
    top: Site, bounds: Bounds, rng: np.random.Generator
) -> Task[tuple[np.ndarray, np.ndarray]]:
    """The points at which the density had risen again, and their heights."""
    dim = len(top.point)
    rays = min(_RANDOM_RAYS, 8 * (dim - 1))
    axes = np.vstack([np.eye(dim), np.ones((min(dim - 1, 1), dim))])
    steps = np.vstack([axes, rng.normal(size=(rays // 2, dim)) @ top.frame.T])
    steps /= np.linalg.norm(steps @ top.whitening, axis=1, keepdims=True)
    goals = _mirror_images(top.point, bounds)
    if is_boxed(bounds).any():
        goals = np.vstack([goals, within_box(np.tile(top.point, (2 * rays, 1)), bounds, rng)])
    goals = goals - top.point
    goals = goals[np.linalg.norm(goals @ top.whitening, axis=1) > _RADII[0]]
    offsets = np.concatenate(
        [
            np.vstack([steps, -steps])[:, None] * _RADII[:, None],
            goals[:, None] * _FRACTIONS[:, None],
        ]
    )
    points = top.point + moderated(offsets, bounds)
    heights = (yield points.reshape(-1, dim)).reshape(points.shape[:2])
    rises = heights - np.minimum.accumulate(heights, axis=1)
    has_risen = rises > _LEAST_RISE + 1e-6 * np.abs(heights)  # beyond rounding
    best = np.arange(len(points)), np.where(has_risen, heights, -np.inf).argmax(axis=1)
    return points[best][has_risen[best]], heights[best][has_risen[best]]


def _mirror_images(point: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The point with the sign of each parameter changed, and of all: the commonest symmetries."""
    position, dim = from_free(bounds, point)[0], len(point)
    images = to_free(bounds, position * np.vstack([1 - 2 * np.eye(dim), -np.ones(dim)]))[0]
    return np.unique(np.where(np.isfinite(images), images, point), axis=0)


def moderated(offsets: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Offsets that take no bounded parameter through many orders of magnitude."""
    has_limit = np.isfinite(bounds.lower) | np.isfinite(bounds.upper)
    longest = np.where(has_limit, _LONGEST_BOUNDED_STEP, np.inf)
    return np.clip(offsets, -longest, longest)


def within_box(points: np.ndarray, bounds: Bounds, rng: np.random.Generator) -> np.ndarray:
    """`points` with a uniform draw for each parameter that has two bounds."""
    share = rng.uniform(size=points.shape)
    uniform = to_free(bounds, bounds.lower * (1 - share) + bounds.upper * share)[0]
    return np.where(is_boxed(bounds), uniform, points)


def is_boxed(bounds: Bounds) -> np.ndarray:
    return np.isfinite(bounds.lower) & np.isfinite(bounds.upper)
