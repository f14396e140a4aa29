"""Searches as generators that yield points and are sent their log densities.

Written so, a search is plain sequential code, and several can share each batch of evaluations.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

Outcome = TypeVar("Outcome")
Task: TypeAlias = Generator[np.ndarray, np.ndarray, Outcome]


def perform(task: Task[Outcome], evaluate: Callable[[np.ndarray], np.ndarray]) -> Outcome:
    values: Any = None
    while True:
        try:
            points = task.send(values)
        except StopIteration as end:
            return end.value
        values = evaluate(points)


def together(tasks: Iterable[Task[Outcome]]) -> Task[list[Outcome]]:
    """Run tasks side by side, and return their outcomes in order."""
    running = list(tasks)
    outcomes: list[Any] = [None] * len(running)
    replies: dict[int, Any] = dict.fromkeys(range(len(running)))
    while True:
        requests = {}
        for index, values in replies.items():
            try:
                requests[index] = running[index].send(values)
            except StopIteration as end:
                outcomes[index] = end.value
        if not requests:
            return outcomes
        values = yield np.concatenate(list(requests.values()))
        edges = np.cumsum([len(points) for points in requests.values()])
        replies = dict(zip(requests, np.split(values, edges[:-1]), strict=True))


def restricted(task: Task[Outcome], origin: np.ndarray, axes: np.ndarray) -> Task[Outcome]:
    """Run a task whose points are coordinates along the columns of `axes`, from `origin`."""
    values: Any = None
    while True:
        try:
            points = task.send(values)
        except StopIteration as end:
            return end.value
        values = yield origin + points @ axes.T


def value_at(point: np.ndarray) -> Task[float]:
    return float((yield point[None])[0])
