"""The slope, widths and shape of a density around a point, from probes about a width apart.

Probes that large pass over noise, kinks and single precision, where small differences fail.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemblemcmc.factors import inverse, triangular
from ensemblemcmc.fitting.search.tasks import Task

_REACH = 0.5  # in widths
_ROUNDING = 1e-11  # of a log density, with a wide margin
_TOLERANCE = 6.0  # a width that is right within this factor is not probed again
_WIDEST = 1e120  # for a flat direction; its square is still finite
_LEAST_CURVATURE = 1e-4


@dataclass(frozen=True, eq=False)
class Site:
    """A point in free coordinates, and the Gaussian that fits the density there."""

    point: np.ndarray
    height: float  # the log density
    frame: np.ndarray  # its columns are directions one width long, ideally independent
    slope: np.ndarray  # along each column
    inward: np.ndarray  # for each column, 1 or -1 to point away from an edge of the support, or 0

    @cached_property
    def cholesky(self) -> np.ndarray:
        return triangular(self.frame)

    @cached_property
    def log_volume(self) -> float:
        return float(np.log(self.cholesky.diagonal()).sum())

    @cached_property
    def whitening(self) -> np.ndarray:
        """Right-multiplying offsets by it gives them lengths in widths."""
        return inverse(self.cholesky).T

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    @property
    def gain(self) -> float:
        """How much higher the Gaussian's top is."""
        return float(self.slope @ self.slope / 2)


def survey(
    point: np.ndarray, height: float, frame: np.ndarray, rounds: int = 4
) -> Task[tuple[Site, np.ndarray]]:
    """Stretch each column of `frame` to the width along it. Also returns those factors."""
    dim, reach = len(point), _reach(height)
    stretch, slope, inward = np.ones(dim), np.zeros(dim), np.zeros(dim)
    short, long = np.zeros(dim), np.full(dim, np.inf)  # stretches known to be too much so
    open_ = np.arange(dim)
    for _ in range(rounds):
        tried = stretch[open_]
        steps = reach * (frame[:, open_] * tried).T
        ahead, behind = (yield np.concatenate([point + steps, point - steps])).reshape(2, -1)
        rise, bend, inward[open_] = _differences(ahead - height, behind - height)
        slope[open_] = np.where(bend < np.inf, rise / (reach * tried), slope[open_])
        factor = np.where(bend < np.inf, np.clip(reach / np.sqrt(bend), 1e-3, 1e2), 0.1)
        short[open_] = low = np.where(factor > 1, tried, short[open_])
        long[open_] = high = np.where(factor < 1, tried, long[open_])
        wanted = tried * factor
        stretch[open_] = np.where((low <= wanted) & (wanted <= high), wanted, np.sqrt(low * high))
        open_ = open_[(np.abs(np.log(factor)) > math.log(_TOLERANCE)) & (high > 4 * low)]
        if not len(open_):
            break
    stretch = np.minimum(stretch, _WIDEST / np.abs(frame).max(axis=0))
    return Site(point, height, frame * stretch, slope * stretch, inward), stretch


def reshape(site: Site) -> Task[Site]:
    """Turn the frame to the axes of the curvature, which takes dim**2 evaluations."""
    steps, dim = _reach(site.height) * site.frame.T, len(site.point)
    if dim == 1:
        return site
    curvature = np.eye(dim)
    axes = yield from _bends(site, steps)
    for i in range(1, dim):
        pairs = yield from _bends(site, steps[i] + steps[:i])
        curvature[i, :i] = (pairs - axes[i] - axes[:i]) / 2
    curvature[np.diag_indices(dim)] = axes
    curvature = np.where(np.isfinite(curvature), curvature, np.eye(dim))
    sizes, directions = np.linalg.eigh(curvature)
    # The symmetric root leaves alone the columns that need no change, such as those at an edge.
    turn = directions / np.sqrt(np.maximum(np.abs(sizes), _LEAST_CURVATURE))
    if site.inward.any():
        turn = turn @ directions.T
    return (yield from survey(site.point, site.height, site.frame @ turn))[0]


def _bends(site: Site, steps: np.ndarray) -> Task[np.ndarray]:
    values = yield np.concatenate([site.point + steps, site.point - steps])
    return (site.height - values).reshape(2, -1).sum(axis=0) / _reach(site.height) ** 2


def _reach(height: float) -> float:
    return max(_REACH, math.sqrt(_ROUNDING * abs(height)))


def _differences(ahead: np.ndarray, behind: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rise over one step, the size of the second difference, and the way off an edge."""
    inward = np.isfinite(ahead) * 1.0 - np.isfinite(behind)
    inside = np.maximum(ahead, behind)
    # A rise towards an edge cannot be followed.
    rise = np.where(inward, inward * np.maximum(inside, 0), (ahead - behind) / 2)
    return rise, np.abs(np.where(inward, 2 * inside, ahead + behind)), inward
