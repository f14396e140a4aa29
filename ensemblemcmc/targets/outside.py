"""Where the target was -inf or failed, and whether a failure borders on real probability."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.factors import inverse, spread_of
from ensemblemcmc.targets.bounds import Bounds, contains, from_free, to_free

# LinAlgError is a ValueError. An ODE solver that gives up, or a table that ends, is short of rows.
DOMAIN_ERRORS = ArithmeticError, IndexError, ValueError
_WITNESSES, _RECENT, _BISECTIONS = 16, 256, 12
_REMOTE = 0.75  # times the range of the middle 80%, beyond that: 3.2 deviations of a Gaussian
_FEWEST_SAMPLES, _MOST_DIMENSIONS = 100, 500  # for probing, whose cost grows as the cube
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

    @property
    def note(self) -> str:
        return (
            "The log density failed at some points far from the posterior, which were taken to be "
            f"outside its support: for one, it {self}. Pass bounds to keep it from them, or mend "
            "it if it should work there."
        )

    @property
    def objection(self) -> str:
        return (
            f"The log density {self}, so near real probability that some may have been cut off. "
            "Mend it there or, if that is outside its support, return -inf or pass bounds."
        )


Attempt = Callable[[np.ndarray], float | Failure]


class Judgement(NamedTuple):
    objections: list[str]
    notes: list[str]
    evaluations: int


class Outside:
    """A run's memory of the points that it took to be outside the support."""

    def __init__(self, dim: int) -> None:
        self.witnesses = np.empty((0, dim))  # the latest, which show if the support has changed
        self.failure: Failure | None = None
        self.recent: deque[Failure] = deque(maxlen=_RECENT)

    @property
    def failures(self) -> list[Failure]:
        """To `forgive` these in turn is to remember what this does."""
        return [self.failure, *self.recent] if self.failure else []

    def witness(self, positions: np.ndarray) -> None:
        self.witnesses = np.concatenate([self.witnesses, positions])[-_WITNESSES:]

    def forgive(self, failure: Failure) -> None:
        """Keep the one nearest the origin, which depends on no executor's order of evaluation."""
        self.recent.append(failure)
        self.failure = min(
            failure, self.failure or failure, key=lambda f: np.sort(abs(f.position))[::-1].tolist()
        )

    @np.errstate(all="ignore")
    def judge(
        self,
        density: Callable[[np.ndarray], Any] | None,
        positions: np.ndarray,
        logdensities: np.ndarray,
        bounds: Bounds,
    ) -> Judgement:
        """For a run that forgave every failure. One that was stopped has no `density` to probe."""
        if not self.failure:
            return Judgement([], [], 0)
        dim, calls = positions.shape[-1], 0
        samples, heights = positions.reshape(-1, dim), logdensities.ravel()
        has_shape = len(samples) > max(_FEWEST_SAMPLES, dim) and np.ptp(samples, axis=0).all()
        if density is None or not has_shape or dim > _MOST_DIMENSIONS:
            return Judgement([], [self.failure.note], 0)

        def evaluate(position: np.ndarray) -> float | Failure:
            nonlocal calls
            calls += 1
            return attempt(density, position)

        evidence = evaluate, samples, heights, bounds
        found = _hole(*evidence, list(self.recent)) or cutting_failure(*evidence, self.failure)
        if found:
            return Judgement([found.objection], [], calls)
        return Judgement([], [self.failure.note], calls)

    def to_record(self) -> dict[str, Any]:
        return {"witnesses": self.witnesses, "failure": self.failure}

    def restore(self, record: dict[str, Any]) -> None:
        self.witnesses = record["witnesses"]
        self.failure = record["failure"] and Failure(*record["failure"])


def attempt(target: Callable[[np.ndarray], Any], position: np.ndarray) -> float | Failure:
    try:
        value = float(target(position.copy()))
    except DOMAIN_ERRORS as error:
        return Failure.of(position, error)
    return value if value < np.inf else Failure.of(position, value)


def is_remote(position: np.ndarray, walkers: np.ndarray, bounds: Bounds) -> bool:
    """Whether it lies far outside the walkers, along a parameter or across their correlations."""
    points = to_free(bounds, np.vstack([walkers, position]))[0]
    white = (points - points[:-1].mean(axis=0)) @ inverse(spread_of(points[:-1])).T
    radii = np.linalg.norm(white, axis=1)
    low, high = np.quantile(points[:-1], [0.1, 0.9], axis=0)
    excess = np.maximum(low - points[-1], points[-1] - high)
    return bool((excess > _REMOTE * (high - low)).any() or radii[-1] > 2 * radii[:-1].max())


def cutting_failure(
    evaluate: Attempt, samples: np.ndarray, heights: np.ndarray, bounds: Bounds, known: Failure
) -> Failure | None:
    """A failure just beyond the draws, or one towards which the density rises again."""
    for position in _fringe(samples, bounds, known):
        if isinstance(outcome := evaluate(position), Failure):
            return outcome
    edge, before, height = _edge(evaluate, samples[heights.argmax()], heights.max(), known)
    floor = np.median(heights) - samples.shape[1] - _NEGLIGIBLE
    return edge if height > max(before, floor) else None


def _hole(
    evaluate: Attempt, samples: np.ndarray, heights: np.ndarray, bounds: Bounds, met: list[Failure]
) -> Failure | None:
    """A failure among the draws, beside which the density is as high as at some of them."""
    stride = 1 + len(samples) // 5000
    points = to_free(bounds, samples[::stride])[0]
    failed = to_free(bounds, np.array([failure.position for failure in met]))[0]
    centre, whitening = points.mean(axis=0), inverse(spread_of(points)).T
    ours, theirs = (points - centre) @ whitening, (failed - centre) @ whitening
    gaps = np.square(ours).sum(axis=1)[:, None] - 2 * ours @ theirs.T + np.square(theirs).sum(1)
    row, column = divmod(int(np.nan_to_num(gaps, nan=np.inf).argmin()), len(met))
    if not np.isfinite(gaps[row, column]) or is_remote(met[column].position, samples, bounds):
        return None
    edge, _, height = _edge(evaluate, samples[row * stride], heights[row * stride], met[column])
    return edge if height > np.quantile(heights, _OUTER_SHARE) else None


def _edge(
    evaluate: Attempt, inner: np.ndarray, height: float, failure: Failure
) -> tuple[Failure, float, float]:
    """Where failures begin on the way from `inner`, and the last two log densities before that."""
    before = height
    for _ in range(_BISECTIONS):
        outcome = evaluate(middle := (inner + failure.position) / 2)
        if isinstance(outcome, Failure):
            failure = outcome
        else:
            inner, before, height = middle, height, outcome
    return failure, before, height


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
