"""The peaks found so far, grouped into hills that no valley divides."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ensemblemcmc.fitting.search.climbing import Ascent, climb
from ensemblemcmc.fitting.search.survey import Site
from ensemblemcmc.fitting.search.tasks import Task, value_at

TEMPERATURE = 4.0  # divides log masses, so that peaks that may be underrated get a larger share
VALLEY_DEPTH = 1.0
_VALLEY_PLACES = 0.5, 0.25, 0.75, 0.1, 0.9
_NEIGHBOURS = 3
_SHOULDER_MARGIN = 3.0  # in log mass


class Peak(NamedTuple):
    """A Gaussian in free coordinates that stands for part of the target."""

    mean: np.ndarray
    cholesky: np.ndarray
    log_mass: float
    is_top: bool  # otherwise a much wider or narrower part of a hill, as a slab is to a spike
    mode: int = 0  # the same for the tops along one ridge


@dataclass(eq=False)
class Hill:
    top: Site
    shoulders: list[Site] = field(default_factory=list)
    visits: int = 1
    uphill: "Hill | None" = None  # a higher hill, to which a curved path leads without a dip
    tried: list["Hill"] = field(default_factory=list)  # to which such a path has been sought

    def move_top(self, site: Site) -> None:
        self.top, self.uphill, self.tried = site, None, []

    @property
    def log_mass(self) -> float:
        return self.top.log_mass

    @property
    def summit(self) -> "Hill":
        return self.uphill.summit if self.uphill else self

    def distance(self, point: np.ndarray) -> float:
        """In widths."""
        return float(np.linalg.norm((point - self.top.point) @ self.top.whitening))

    def explains(self, point: np.ndarray, height: float) -> bool:
        """Whether a point is in the bulk of this hill, at about the height to be expected."""
        radius = self.distance(point)
        fall = radius * radius / 2
        return (
            radius < len(point) ** 0.5 + 2 and abs(self.top.height - fall - height) < 2 + fall / 2
        )

    def peaks(self) -> list[Peak]:
        """The top, and the heaviest shoulder of each size."""
        dim, sites = len(self.top.point), [self.top]
        for site in sorted(self.shoulders, key=lambda site: -site.log_mass):
            gap = min(abs(site.log_volume - other.log_volume) for other in sites)
            if site.log_mass > self.log_mass - _SHOULDER_MARGIN and gap > 1.5 + dim / 2:
                sites.append(site)
        return [_peak(site, site is self.top) for site in sites]


class Atlas:
    def __init__(self, first: Site) -> None:
        self.hills = [Hill(first)]
        #: A hill this far below the best in log mass is left out. It allows for poor estimates.
        self.margin = 12 + len(first.point) / 2

    @property
    def best(self) -> Hill:
        return max(self.hills, key=lambda hill: hill.log_mass)

    def weighty(self) -> list[Hill]:
        """The hills that may hold real mass, heaviest first."""
        hills = sorted(self.hills, key=lambda hill: -hill.log_mass)
        return [hill for hill in hills if hill.log_mass >= hills[0].log_mass - self.margin]

    def modes(self) -> list[list[Hill]]:
        """The weighty hills, grouped by the ridges that join them, heaviest first."""
        groups: dict[Hill, list[Hill]] = {}
        for hill in self.weighty():
            groups.setdefault(hill.summit, []).append(hill)
        return list(groups.values())

    def explaining(self, point: np.ndarray, height: float) -> Hill | None:
        return next((hill for hill in self.hills if hill.explains(point, height)), None)

    def hill_under(self, point: np.ndarray, height: float) -> Task[Hill | None]:
        """A hill whose top can be reached from `point` in a straight line without descending."""
        if known := self.explaining(point, height):
            return known
        for hill in sorted(self.hills, key=lambda hill: hill.distance(point))[:_NEIGHBOURS]:
            floor = min(height, hill.top.height) - VALLEY_DEPTH
            if (yield from stays_above(floor, point, hill.top.point)):
                return hill
        return None

    def enter(self, ascent: Ascent) -> Task[None]:
        """Record where a scout got to, and finish its climb if that may be new and weighty."""
        site = ascent.heaviest
        hill = yield from self.hill_under(site.point, site.height)
        rival = hill.log_mass + 1 if hill else self.best.log_mass - 2 * self.margin
        if site.log_mass > rival:
            site = yield from climb(site)
            hill = yield from self.hill_under(site.point, site.height)
        elif not (hill or ascent.is_finished):
            return
        if not hill:
            self.hills.append(Hill(site))
            return
        hill.visits += 1
        hill.shoulders += [*ascent.path, hill.top]
        if site.log_mass > hill.log_mass + 1:
            hill.move_top(site)


def stays_above(floor: float, start: np.ndarray, end: np.ndarray) -> Task[bool]:
    """Whether the density does, at a few places on a straight line."""
    for place in _VALLEY_PLACES:
        if (yield from value_at(start + place * (end - start))) < floor:
            return False
    return True


def _peak(site: Site, is_top: bool) -> Peak:
    mean = site.point + site.frame @ site.inward / 2
    return Peak(mean, site.cholesky, site.log_mass, is_top)
