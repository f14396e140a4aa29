"""Which hills are parts of one curved ridge or ring, where a straight line meets a false valley.

Joined hills all stay in the atlas. They only cease to count as separate modes.
"""

from collections.abc import Callable

import numpy as np

from ensemblemcmc.factors import inverse, triangular
from ensemblemcmc.fitting.search.atlas import VALLEY_DEPTH, Atlas, stays_above
from ensemblemcmc.fitting.search.climbing import ascend
from ensemblemcmc.fitting.search.survey import survey
from ensemblemcmc.fitting.search.tasks import Task, restricted, together, value_at

_NEIGHBOURS, _NEIGHBOURS_AMONG_RIDGES = 2, 6
_MOST_HALVINGS = 6


def join_ridges(atlas: Atlas) -> Task[None]:
    """Link each hill to one higher hill at most, so that a saddle cannot join two modes."""
    if len(atlas.best.top.point) == 1:
        return
    frame = _common_frame(atlas)
    whitening = inverse(frame).T
    hills = sorted(atlas.hills, key=lambda hill: -hill.top.height)
    origin = hills[0].top.point
    white = np.array([hill.top.point - origin for hill in hills]) @ whitening
    neighbours = _NEIGHBOURS_AMONG_RIDGES if any(hill.uphill for hill in hills) else _NEIGHBOURS

    def link(rank: int) -> Task[None]:
        hill, gaps = hills[rank], np.linalg.norm(white[:rank] - white[rank], axis=1)
        floor = hill.top.height - 2 * VALLEY_DEPTH
        for other in np.argsort(gaps)[:neighbours]:
            higher = hills[other]
            if hill.uphill or higher in hill.tried:
                continue
            hill.tried.append(higher)
            path = _has_path(white[rank], white[other], floor, _MOST_HALVINGS)
            # A top may have moved since earlier links were made, so rule out a loop.
            if (yield from restricted(path, origin, frame)) and higher.summit is not hill:
                hill.uphill = higher

    yield from together(map(link, range(1, len(hills))))


def territory(atlas: Atlas) -> Callable[[np.ndarray], bool]:
    """A test of whether a point is as near a ridge's tops as they usually are to each other."""
    links = np.array([(h.top.point, h.uphill.top.point) for h in atlas.hills if h.uphill])
    whitening = inverse(_common_frame(atlas)).T
    reach = np.median(np.linalg.norm((links[:, 0] - links[:, 1]) @ whitening, axis=1))
    return lambda point: bool(np.linalg.norm((links - point) @ whitening, axis=2).min() < reach)


def _common_frame(atlas: Atlas) -> np.ndarray:
    frames = [hill.top.frame for hill in atlas.weighty()]
    return triangular(np.hstack(frames)) / len(frames) ** 0.5


def _has_path(start: np.ndarray, end: np.ndarray, floor: float, halvings: int) -> Task[bool]:
    """Whether a chain of straight lines above `floor` is found. Any path crosses the bisector."""
    if (yield from stays_above(floor, start, end)):
        return True
    if not halvings:
        return False
    middle, across = (start + end) / 2, np.linalg.svd((end - start)[None])[2][1:].T
    offset, height = yield from restricted(_crest(len(start) - 1), middle, across)
    bend = middle + across @ offset
    return (
        height >= floor
        and (yield from _has_path(start, bend, floor, halvings - 1))
        and (yield from _has_path(bend, end, floor, halvings - 1))
    )


def _crest(dim: int) -> Task[tuple[np.ndarray, float]]:
    """Where a climb from the origin ends, and the height there."""
    origin = np.zeros(dim)
    if (height := (yield from value_at(origin))) == -np.inf:
        return origin, height
    site, _ = yield from survey(origin, height, np.eye(dim))
    if np.isfinite(site.log_mass):
        site = (yield from ascend(site, 10 + dim)).path[-1]
    return site.point, site.height
