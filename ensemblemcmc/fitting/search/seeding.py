"""The whole search: from the user's start to peaks, walkers around them, and what to report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.fitting.search.atlas import TEMPERATURE, Hill, Peak
from ensemblemcmc.fitting.search.scouting import Scouting, Start, scout
from ensemblemcmc.fitting.search.tasks import Task, together
from ensemblemcmc.targets.bounds import Bounds

_MOST_HILLS = 64
_CANDIDATES_FOR_EACH_WALKER = 3


class Findings(NamedTuple):
    peaks: list[Peak]
    notes: list[str]
    objections: list[str]

    def adding(self, note: str, peaks: Sequence[Peak] = ()) -> "Findings":
        notes = list(dict.fromkeys([*self.notes, note]))
        return Findings([*self.peaks, *peaks], notes, self.objections)


class Seeds(NamedTuple):
    findings: Findings
    points: np.ndarray  # (walkers, dim), in free coordinates


def search(start: Start, bounds: Bounds, walkers: int, rng: np.random.Generator) -> Task[Seeds]:
    scouting = yield from scout(start, bounds, rng)
    modes = scouting.atlas.modes()
    # Each mode has a hill before any has two, so that a long ridge crowds out none.
    places = sorted(
        (rank, number) for number, mode in enumerate(modes) for rank in range(len(mode))
    )
    numbers = {modes[number][rank]: number for rank, number in places[:_MOST_HILLS]}
    hills = list(numbers)
    sources = [(peak._replace(mode=numbers[hill]), hill) for hill in hills for peak in hill.peaks()]
    peaks = [peak._replace(log_mass=peak.log_mass - hills[0].log_mass) for peak, _ in sources]
    shares = np.exp(np.array([peak.log_mass for peak in peaks]) / TEMPERATURE)
    counts = np.diff(np.round(walkers * np.cumsum(shares) / shares.sum()), prepend=0).astype(int)
    groups = yield from together(
        _walkers_around(peak, hill.top.point, count, rng)
        for (peak, hill), count in zip(sources, counts, strict=True)
        if count
    )
    findings = Findings(peaks, _notes(start, hills), _objections(scouting))
    return Seeds(findings, rng.permutation(np.concatenate(groups)))


def _walkers_around(
    peak: Peak, refuge: np.ndarray, count: int, rng: np.random.Generator
) -> Task[np.ndarray]:
    """Importance-resample the peak's Gaussian, closing in on `refuge` while too few are inside."""
    points, scores = np.empty((0, len(refuge))), np.empty(0)
    for shrinkage in 0.7 ** np.arange(100):
        white = rng.normal(size=(_CANDIDATES_FOR_EACH_WALKER * count, len(refuge)))
        centre = points.mean(axis=0) if len(points) else refuge + shrinkage * (peak.mean - refuge)
        candidates = centre + shrinkage * white @ peak.cholesky.T
        heights = yield candidates
        log_weights = heights + np.vecdot(white, white) / 2 + rng.gumbel(size=len(white))
        points = np.concatenate([points, candidates[heights > -np.inf]])
        scores = np.concatenate([scores, log_weights[heights > -np.inf]])
        if len(points) >= count:
            return points[np.argsort(-scores)[:count]]
    raise ValueError(
        "the log density is -inf almost everywhere around its best point, so its support seems to "
        "have no volume. Remove any parameter that the others determine, and pass bounds"
    )


def _notes(start: Start, hills: list[Hill]) -> list[str]:
    walkers, dim = start.points.shape
    # Far beyond the fall of dim / 2, give or take its root, that a typical draw has.
    floor = min(hill.top.height for hill in hills) - dim - 15
    stranded = int((start.heights < floor).sum())
    if not stranded:
        return []
    if stranded == walkers:
        return ["The start was far below the typical set, and the walkers were brought there."]
    return [
        f"Brought back {stranded} of {counted(walkers, 'starting walker')}, "
        "stranded far below the typical set."
    ]


def _objections(scouting: Scouting) -> list[str]:
    modes, most = scouting.atlas.modes(), scouting.atlas.best.log_mass
    masses = np.array([sum(np.exp(hill.log_mass - most) for hill in mode) for mode in modes])
    visits = np.array([sum(hill.visits for hill in mode) for mode in modes])
    # Good and Turing: modes found once stand for about as much again that was never found.
    unseen = 0 if scouting.is_thorough else masses[visits == 1].sum()
    if unseen + masses[_MOST_HILLS:].sum() < 0.05 * masses.sum():
        return []
    separate = sum(hill.uphill is None for hill in scouting.atlas.hills)
    return [
        f"The search found {separate} separate peaks, too many to be sure of "
        "covering all that matter. Narrow the bounds, or break the model's symmetries."
    ]
