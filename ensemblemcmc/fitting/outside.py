"""Where the target was -inf or failed, and whether a failure borders on real probability."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.ensemble.records import History
from ensemblemcmc.fitting.factors import inverse, spread_of
from ensemblemcmc.targets.base import Target
from ensemblemcmc.targets.bounds import Bounds, contains, from_free, to_free

DOMAIN_ERRORS = ArithmeticError, ValueError  # LinAlgError is one
_WITNESSES, _BISECTIONS = 16, 12
_NEGLIGIBLE = 30.0  # a fall in log density
# A probe lies as far beyond the first quantile as that does beyond the second, so it follows the
# weight of the tail: 3.7 deviations out for a Gaussian, and 1.9 times its quantile for a Cauchy.
_OUTER_SHARE, _INNER_SHARE = 0.002, 0.02


class Failure(NamedTuple):
    position: np.ndarray
    cause: str

    @classmethod
    def of(cls, position: np.ndarray, outcome: Exception | float) -> "Failure":
        if isinstance(outcome, Exception):
            return cls(position.copy(), f"raised {type(outcome).__name__} ({outcome})")
        return cls(position.copy(), "was NaN" if np.isnan(outcome) else "was +inf")

    def __str__(self) -> str:
        return f"{self.cause} at {np.array2string(self.position, separator=', ', threshold=12)}"


class Outside:
    """A run's memory of the points that it took to be outside the support."""

    def __init__(self, dim: int) -> None:
        self.witnesses = np.empty((0, dim))  # the latest, which show if the support has changed
        self.failure: Failure | None = None

    def witness(self, positions: np.ndarray) -> None:
        self.witnesses = np.concatenate([self.witnesses, positions])[-_WITNESSES:]

    def forgive(self, failure: Failure) -> None:
        """Keep the one nearest the origin, which depends on no executor's order of evaluation."""
        self.failure = min(
            failure, self.failure or failure, key=lambda f: np.sort(abs(f.position))[::-1].tolist()
        )

    def to_record(self) -> dict[str, Any]:
        return {"witnesses": self.witnesses, "failure": self.failure}

    def restore(self, record: dict[str, Any]) -> None:
        self.witnesses = record["witnesses"]
        self.failure = record["failure"] and Failure(*record["failure"])


def attempt(target: Target, position: np.ndarray) -> float | Failure:
    try:
        value = float(target(position.copy()))
    except DOMAIN_ERRORS as error:
        return Failure.of(position, error)
    return value if value < np.inf else Failure.of(position, value)


def cutting_failure(
    evaluate: Callable[[np.ndarray], float | Failure],
    draws: History,
    bounds: Bounds,
    known: Failure,
) -> Failure | None:
    """A failure just beyond the draws, or one towards which the density rises again."""
    samples, heights = draws.positions.reshape(-1, len(known.position)), draws.logdensities.ravel()
    for position in _fringe(samples, bounds, known):
        if isinstance(outcome := evaluate(position), Failure):
            return outcome
    inner = samples[heights.argmax()]
    before = height = float(heights.max())
    for _ in range(_BISECTIONS):
        outcome = evaluate(middle := (inner + known.position) / 2)
        if isinstance(outcome, Failure):
            known = outcome
        else:
            inner, before, height = middle, height, outcome
    floor = np.median(heights) - len(inner) - _NEGLIGIBLE
    return known if height > max(before, floor) else None


def _fringe(samples: np.ndarray, bounds: Bounds, failure: Failure) -> Iterator[np.ndarray]:
    """Positions just beyond the draws: along each parameter and axis, and towards `failure`."""
    points = to_free(bounds, samples[:: 1 + len(samples) // 50_000])[0]
    centre, frame = np.median(points, axis=0), spread_of(points)
    white = (points - centre) @ inverse(frame).T
    along = frame / np.linalg.norm(frame, axis=1, keepdims=True)
    towards = inverse(frame) @ (to_free(bounds, failure.position)[0] - centre)
    directions = np.vstack([along, np.linalg.svd(along)[2] if len(along) > 1 else along[:0]])
    for direction in [*directions, *-directions, towards / np.linalg.norm(towards)]:
        order = np.argsort(-(reach := white @ direction), kind="stable")
        outer, inner = (order[int(share * len(order))] for share in (_OUTER_SHARE, _INNER_SHARE))
        point = points[outer] + (reach[outer] - reach[inner]) * frame @ direction
        if contains(bounds, position := from_free(bounds, point)[0]):
            yield position
