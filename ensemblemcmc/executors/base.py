"""The executor interface, and the executor that does everything in the calling thread."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ensemblemcmc.targets.base import Batch, Evaluator, Target

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor:
    """Decides where work runs, and never what it gives.

    Coupled walkers need `evaluator`, which shares out the rows of one batch. Independent chains
    need `map`. Arrays that work touches come from `array_module`.
    """

    @property
    def array_module(self) -> ModuleType:
        return np

    @property
    def shares_memory(self) -> bool:
        """If not, workers have their own copies of imported modules, which may hold other data."""
        return True

    def to_host(self, values: Any) -> Any:
        """An array of `array_module` as a NumPy array. Anything else passes through."""
        return values

    def evaluator(self, target: Target, batch: Batch) -> Evaluator:
        return target.evaluator(batch)

    def checking_calls(self, target: Target) -> int:
        """How often this has called `target` to check its workers, beyond the rows of batches."""
        return 0

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item, in order. An exception arrives as itself."""
        return [function(item) for item in items]

    def map_target(
        self, function: Callable[[Target, Item], Result], target: Target, items: Iterable[Item]
    ) -> list[Result]:
        """`function(target, item)` for each item, before there is a batch to evaluate."""
        return [function(target, item) for item in items]


@dataclass(frozen=True)
class SerialExecutor(Executor):
    """Runs everything in the calling thread."""


def require_executor(executor: object) -> None:
    if not isinstance(executor, Executor):
        raise TypeError(f"executor must be one such as ThreadedExecutor(), not {executor!r}")
