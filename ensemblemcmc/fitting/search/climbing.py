"""Climbing a density by a quasi-Newton method that needs no gradient and no hint of scale.

A climb seeks mass, not height: the highest point of a hierarchical model lies in a neck that holds
no probability. Of the sites that it passes, it keeps the one with the most height plus log volume.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ensemblemcmc.fitting.search.survey import Site, reshape, survey
from ensemblemcmc.fitting.search.tasks import Task, value_at

_NEGLIGIBLE_GAIN = 0.1
_MOST_RESHAPES = 12
_MOST_LINE_STEPS = 15


class Ascent(NamedTuple):
    path: list[Site]
    is_finished: bool  # it can rise no further

    @property
    def heaviest(self) -> Site:
        return max(self.path, key=lambda site: site.log_mass)


def climb(site: Site) -> Task[Site]:
    """Go to a peak, and measure its shape."""
    for _ in range(_MOST_RESHAPES):
        # By then the steps have cost as much as measuring the whole curvature.
        ascent = yield from ascend(site, steps=10 + len(site.point) // 2)
        before, site = site, (yield from reshape(ascent.path[-1]))
        if ascent.heaviest.log_mass > site.log_mass + 1:
            passed = yield from reshape(ascent.heaviest)
            if passed.log_mass > site.log_mass + 1:
                return passed
        has_stalled = site.height < before.height + _NEGLIGIBLE_GAIN
        was_in_shape = abs(site.log_volume - ascent.path[-1].log_volume) < 2
        if was_in_shape and (site.gain < _NEGLIGIBLE_GAIN or has_stalled):
            break
    return site


def ascend(
    site: Site, steps: int, is_known: Callable[[np.ndarray, float], bool] | None = None
) -> Task[Ascent]:
    """Take up to `steps` steps, and stop before a point that `is_known`."""
    path, most_mass = [site], site.log_mass
    for _ in range(steps):
        if not site.gain > _NEGLIGIBLE_GAIN:
            return Ascent(path, True)
        length, point, height = yield from _line_search(site)
        if not length:
            return Ascent(path, True)
        if is_known and is_known(point, height):
            break
        there, stretch = yield from survey(point, height, site.frame)
        site = _learn_curvature(there, length * site.slope / stretch, site.slope * stretch)
        log_mass = site.log_mass
        if not math.isfinite(log_mass):
            break
        path.append(site)
        most_mass = max(most_mass, log_mass)
        if log_mass < most_mass - 10 - len(point):
            break
    return Ascent(path, False)


def _line_search(site: Site) -> Task[tuple[float, np.ndarray, float]]:
    """A multiple of the Newton step that leads higher, or zero; and its point and height."""
    direction, length = site.frame @ site.slope, 1.0
    for _ in range(_MOST_LINE_STEPS):
        height = yield from value_at(site.point + length * direction)
        if height > site.height + 0.1 * length * site.gain:
            break
        length /= 4
    else:
        return 0.0, site.point, site.height
    while length >= 1 and height > site.height + 1.3 * length * site.gain:  # still nearly straight
        further = yield from value_at(site.point + 3 * length * direction)
        if not further > height:
            break
        length, height = 3 * length, further
    return length, site.point + length * direction, height


def _learn_curvature(site: Site, step: np.ndarray, earlier_slope: np.ndarray) -> Site:
    """The BFGS update in the product form of Powell (1987). All vectors are in the frame."""
    change = earlier_slope - site.slope
    curvature = step @ change
    if site.inward.any() or not curvature > 1e-3 * np.linalg.norm(step) * np.linalg.norm(change):
        return site
    turn = np.eye(len(step)) + np.outer(step, step / np.sqrt(curvature * (step @ step)))
    turn -= np.outer(step, change / curvature)
    return replace(site, frame=site.frame @ turn, slope=site.slope @ turn)
