"""Looking for every mode: climbs from the start, from far around it, and from within the bounds."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ensemblemcmc.fitting.search.atlas import Atlas, Hill
from ensemblemcmc.fitting.search.climbing import Ascent, ascend, climb
from ensemblemcmc.fitting.search.rays import cast_rays, is_boxed, moderated, within_box
from ensemblemcmc.fitting.search.ridges import join_ridges, territory
from ensemblemcmc.fitting.search.survey import survey
from ensemblemcmc.fitting.search.tasks import Task, together, value_at
from ensemblemcmc.targets.bounds import Bounds

_PARTY = 8  # scouts that climb side by side
_LEAST_SCOUTS, _SCOUTS_FOR_EACH_HILL, _MOST_SCOUTS = 8, 12, 320
_MOST_WALKER_SCOUTS, _MOST_LEAD_PARTIES, _MOST_LOOKOUTS = 16, 8, 8
_MOST_JOINED_HILLS = 3  # that earn unhurried scouts, as separate ones all do
_SCATTERS = 6.0, 20.0, 100.0  # in widths of the best peak
_BOX_CANDIDATES = 16
_FIRST_ROUNDS = 25
_LEAST_PACE = 0.5


class Start(NamedTuple):
    """The user's points in free coordinates, and their log densities there."""

    points: np.ndarray
    heights: np.ndarray


class Scouting(NamedTuple):
    atlas: Atlas
    is_thorough: bool  # new hills had stopped turning up


def scout(start: Start, bounds: Bounds, rng: np.random.Generator) -> Task[Scouting]:
    point, height = yield from _foothold(start, bounds, rng)
    spread = start.points.std(axis=0)
    frame = np.diag(np.where(spread > 1e-9 * np.abs(point), spread, _magnitudes(point) / 10))
    site, _ = yield from survey(point, height, frame, _FIRST_ROUNDS)
    atlas = Atlas((yield from climb(site)))
    yield from _follow_walkers(atlas, start, point)
    outposts, lookouts = _outposts(atlas, start, bounds, rng), list[Hill]()
    is_thorough = False
    for sent in range(_PARTY, _MOST_SCOUTS + 1, _PARTY):
        # If only a ridge's many tops prolong the search, it goes on for modes away from the ridge.
        is_shunned = territory(atlas) if is_thorough else None
        yield from _send(atlas, list(itertools.islice(outposts, _PARTY)), is_shunned)
        while len(lookouts) < _MOST_LOOKOUTS:
            if not (hill := next((h for h in atlas.weighty() if h not in lookouts), None)):
                break
            lookouts.append(hill)
            yield from _follow_leads(atlas, *(yield from cast_rays(hill.top, bounds, rng)))
        if len(atlas.hills) > 1 + _MOST_JOINED_HILLS:  # with fewer, it would save no scout
            yield from join_ridges(atlas)
        joined = sum(hill.uphill is not None for hill in atlas.hills)
        counted = len(atlas.hills) - max(joined - _MOST_JOINED_HILLS, 0)
        is_thorough = sent >= _scouts_for(counted)
        if sent >= _scouts_for(len(atlas.hills)):
            break
    return Scouting(atlas, is_thorough)


def _scouts_for(hills: int) -> int:
    return _LEAST_SCOUTS + _SCOUTS_FOR_EACH_HILL * (hills - 1)


def _foothold(
    start: Start, bounds: Bounds, rng: np.random.Generator
) -> Task[tuple[np.ndarray, float]]:
    """The best point of the start or, if none is in the support, of a scatter around it."""
    points, heights = start
    for scale in np.logspace(-3, 3, 13):
        if heights.max() > -np.inf:
            break
        noise = scale * rng.normal(size=(64, points.shape[1]))
        points = start.points[0] + noise * _magnitudes(start.points[0])
        points[::2] = within_box(points[::2], bounds, rng)
        heights = yield points
    if heights.max() == -np.inf:
        raise ValueError(
            "the log density is -inf at the start, and everywhere that was tried around it. "
            "Start at a point where it is finite"
        )
    return points[heights.argmax()], float(heights.max())


def _follow_walkers(atlas: Atlas, start: Start, first: np.ndarray) -> Task[None]:
    """Climb from the most scattered walkers, then from any that a valley cuts off."""
    points, heights = (array[start.heights > -np.inf] for array in start)
    away = points[[not atlas.explaining(*pair) for pair in zip(points, heights, strict=True)]]
    yield from _send(atlas, [_first_inside(away[[i]]) for i in _scattered(atlas, away, first)])
    yield from _follow_leads(atlas, points, heights)


def _follow_leads(atlas: Atlas, points: np.ndarray, heights: np.ndarray) -> Task[None]:
    """Climb from points that are on no known hill, highest first, while that finds new ones."""
    waiting = np.argsort(-heights, kind="stable").tolist()
    for party in range(_MOST_LEAD_PARTIES):
        hills = yield from together(atlas.hill_under(points[i], heights[i]) for i in waiting)
        waiting = [i for i, hill in zip(waiting, hills, strict=True) if not hill]
        known, size = len(atlas.hills), 2 ** min(party + 1, 3)
        yield from _send(atlas, [_first_inside(points[[i]]) for i in waiting[:size]])
        waiting = waiting[size:]
        if party and len(atlas.hills) == known:
            return


def _scattered(atlas: Atlas, points: np.ndarray, used: np.ndarray) -> list[int]:
    """Points far from each other and from the one `used`. A tight cluster needs one climb."""
    whitening, top = atlas.best.top.whitening, atlas.best.top.point
    white, chosen = (points - top) @ whitening, list[int]()
    gaps = np.linalg.norm(white - (used - top) @ whitening, axis=1)
    least = 0.3 * np.linalg.norm(white, axis=1)
    while len(chosen) < _MOST_WALKER_SCOUTS and (gaps > least).any():
        chosen.append(int(np.argmax(gaps * (gaps > least))))
        gaps = np.minimum(gaps, np.linalg.norm(white - white[chosen[-1]], axis=1))
    return chosen


def _outposts(
    atlas: Atlas, start: Start, bounds: Bounds, rng: np.random.Generator
) -> Iterator[Task[tuple[np.ndarray, float]]]:
    """Where scouts set out from. They come in opposite pairs, which see more than two at random."""
    for scatter in itertools.cycle([None, *_SCATTERS]):
        weighty = atlas.weighty()
        top = weighty[rng.integers(len(weighty))].top
        noise = rng.normal(size=len(top.point))
        if scatter:
            offset = scatter * top.frame @ noise
        else:  # as far as the parameters are large, which reaches modes of the other sign
            offset = 2 * noise * (np.abs(top.point) + np.abs(start.points - top.point).mean(axis=0))
            offset += _SCATTERS[1] * top.frame @ noise
        offset = moderated(offset, bounds)
        for sign in 1, -1:
            yield _first_inside(top.point + sign * np.outer([1, 0.5, 0.2, 0.05], offset))
        if is_boxed(bounds).any():
            candidates = top.point + np.outer(rng.uniform(-1, 1, _BOX_CANDIDATES), offset)
            yield _highest(within_box(candidates, bounds, rng))


def _send(
    atlas: Atlas,
    outposts: list[Task[tuple[np.ndarray, float]]],
    is_shunned: Callable[[np.ndarray], bool] | None = None,
) -> Task[None]:
    scouts = (_scout_from(atlas, outpost, is_shunned) for outpost in outposts)
    for ascent in (yield from together(scouts)):
        if ascent:
            yield from atlas.enter(ascent)


def _scout_from(
    atlas: Atlas,
    outpost: Task[tuple[np.ndarray, float]],
    is_shunned: Callable[[np.ndarray], bool] | None,
) -> Task[Ascent | None]:
    """With `is_shunned`, the scout is hurried: it gives up at such a place, or if it crawls."""
    point, height = yield from outpost
    if height == -np.inf or (is_shunned and is_shunned(point)):
        return None
    site, _ = yield from survey(point, height, atlas.best.top.frame)
    if not np.isfinite(site.log_mass):
        return None

    heights, has_given_up = [height], False
    goal = atlas.best.top.height - atlas.margin

    def should_stop(there: np.ndarray, height: float) -> bool:
        nonlocal has_given_up
        heights.append(height)
        if is_shunned:
            has_given_up = is_shunned(there) or _is_crawling(heights, goal)
        return has_given_up or bool(atlas.explaining(there, height))

    ascent = yield from ascend(site, 25 + len(point), should_stop)
    return None if has_given_up else ascent


def _is_crawling(heights: list[float], goal: float) -> bool:
    """Whether the last three steps covered little of the way up, as in a ridge's far tail."""
    return len(heights) > 3 and heights[-1] - heights[-4] < _LEAST_PACE * (goal - heights[-1])


def _first_inside(points: np.ndarray) -> Task[tuple[np.ndarray, float]]:
    for point in points:
        if (height := (yield from value_at(point))) > -np.inf:
            break
    return point, height


def _highest(points: np.ndarray) -> Task[tuple[np.ndarray, float]]:
    heights = yield points
    return points[heights.argmax()], float(heights.max())


def _magnitudes(point: np.ndarray) -> np.ndarray:
    return np.where(point == 0, 1, np.abs(point))
