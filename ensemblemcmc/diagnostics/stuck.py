"""Finding walkers that do not move, or that sit where there is next to no probability."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.diagnostics.inputs import as_per_draw, as_positions
from ensemblemcmc.diagnostics.wording import name_members

_FEWEST_MOVES = 20  # by a typical walker, before any other is compared with it
_FEWEST_STILL_DRAWS = 50  # before an ensemble that mostly stands still is reported
_NEGLIGIBLE_WALKERS = 0.01  # a region is negligible if fewer than this many belong in it
_LEVEL_MARGIN = 3.0  # in standard deviations of the log density
_SAMPLED_DRAWS = 1000
_LARGEST_LEVEL = 1e150  # users write -1e300 for "impossible", whose square overflows


class StuckWalkerWarning(RuntimeWarning):
    """A walker is not exploring the target, so results that include it are wrong."""


class StuckWalkers(NamedTuple):
    """Indices of walkers, by what was wrong in the second half of the run. False if none."""

    frozen: tuple[int, ...] = ()
    stranded: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.frozen or self.stranded)

    @property
    def indices(self) -> list[int]:
        return sorted(self.frozen + self.stranded)

    def describe(self, noun: str = "walker") -> str:
        """Which are stuck, how, and what to do about it. Empty if none is."""
        sentences = []
        if self.frozen:
            sentences.append(
                f"{name_members(self.frozen, noun)} did not move in the second half of the run."
            )
        if self.stranded:
            sentences.append(
                f"{name_members(self.stranded, noun)} stayed far below the others' log density, "
                "in a region of negligible probability."
            )
        if self:
            sentences.append(
                f"Stuck {noun}s distort every estimate: start again with all {noun}s near the "
                "best point found, and check the log density where they stuck."
            )
        return " ".join(sentences)


def stuck_walkers(positions: ArrayLike, logdensities: ArrayLike | None = None) -> StuckWalkers:
    """The walkers that were stuck throughout the second half of the run.

    A frozen walker did not move while the others did. A stranded one, found only if
    `logdensities` is given, stayed at a density so low that even the volume it covers leaves its
    region negligible. A run too short to tell reports none.
    """
    positions = as_positions(positions)
    half = len(positions) // 2
    if logdensities is not None:
        logdensities = as_per_draw(logdensities, positions, "logdensities")
    if half < 2:
        return StuckWalkers()
    # Evenly spaced draws, ending at the last, keep the cost independent of the length of the run.
    sampled = slice(None, -half - 1, -math.ceil(half / _SAMPLED_DRAWS))
    recent = positions[sampled][::-1]
    frozen = _frozen(recent)
    if logdensities is None:
        return StuckWalkers(tuple(frozen))
    stranded = _stranded(recent, logdensities[sampled][::-1].astype(np.float64))
    return StuckWalkers(tuple(frozen), tuple(sorted(set(stranded) - set(frozen))))


def _typical_moves(positions: np.ndarray) -> float:
    return float(np.median((positions[1:] != positions[:-1]).any(axis=2).sum(axis=0)))


def _frozen(positions: np.ndarray) -> list[int]:
    suspects = np.flatnonzero((positions[0] == positions[-1]).all(axis=1)).tolist()
    still = [walker for walker in suspects if (positions[:, walker] == positions[0, walker]).all()]
    if 2 * len(still) >= positions.shape[1] and len(positions) >= _FEWEST_STILL_DRAWS:
        return still
    return still if still and _typical_moves(positions) >= _FEWEST_MOVES else []


@np.errstate(over="ignore", invalid="ignore")  # a volume may be zero or infinite
def _stranded(positions: np.ndarray, logdensities: np.ndarray) -> list[int]:
    outside = np.flatnonzero(~np.isfinite(logdensities[-1])).tolist()
    inside = np.flatnonzero(np.isfinite(logdensities).all(axis=0))
    if len(inside) < 2:
        return outside
    levels = logdensities[:, inside].clip(-_LARGEST_LEVEL, _LARGEST_LEVEL)
    shortfalls, leaders = _shortfalls(levels, dim=positions.shape[2])
    suspects = np.flatnonzero(shortfalls > 0)
    if not len(suspects) or _typical_moves(positions) < _FEWEST_MOVES:
        return outside
    usual = np.median([_log_volumes(positions[:, walker]) for walker in inside[leaders]], axis=0)
    for walker, shortfall in zip(inside[suspects].tolist(), shortfalls[suspects], strict=True):
        if not (_log_volumes(positions[:, walker]) - usual >= shortfall).any():
            outside.append(walker)
    return outside


def _shortfalls(logdensities: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The extra log volume that each walker needs for its region to matter; and the best walkers.

    A walker that is climbing is credited with the level it would reach in as long a run again.
    """
    draws, walkers = logdensities.shape
    early, late = logdensities[: draws // 2].mean(axis=0), logdensities[draws // 2 :].mean(axis=0)
    leaders = np.argsort(late)[-math.ceil(walkers / 4) :]
    scatter = max(math.sqrt(dim / 2), float(logdensities[:, leaders].std()))
    floor = late[leaders].min() - _LEVEL_MARGIN * scatter + math.log(_NEGLIGIBLE_WALKERS / walkers)
    prospects = np.maximum(early, late) + 4 * np.maximum(late - early, 0)
    return floor - np.maximum(prospects, logdensities[-1] - _LEVEL_MARGIN * scatter), leaders


def _log_volumes(path: np.ndarray) -> np.ndarray:
    """Two measures of what a walker covers: a box, and an ellipsoid, which needs more moves."""
    covariance = np.atleast_2d(np.cov(path.astype(np.float64), rowvar=False))
    variances = covariance.diagonal()
    return np.array([np.log(variances[variances > 0]).sum(), np.linalg.slogdet(covariance)[1]]) / 2
