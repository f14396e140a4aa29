"""Work on a pool that the user owns: processes, MPI ranks or a Dask cluster."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from ensemblemcmc.compiling.callbacks import Callback, bind_python
from ensemblemcmc.executors.base import Executor, Item, Result
from ensemblemcmc.executors.channels import require_pool, shares_memory
from ensemblemcmc.executors.shipping import PoolMap
from ensemblemcmc.targets.agreement import require_same_on_workers
from ensemblemcmc.targets.base import ENDLESS, Batch, Evaluator, Target

# A target's first evaluator may see only the user's guess, at which other data can give the same.
_ENOUGH_CHECKS = 2


@dataclass(frozen=True)
class PoolExecutor(Executor):
    """Evaluates the target on `pool`: a Dask client, or anything with `map(function, tasks)`.

    Each worker receives the target and its arguments once, and again if they were edited between
    runs. Results equal the serial ones bit for bit. The pool stays open.
    """

    pool: Any
    _checks: WeakKeyDictionary[Target, int] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        require_pool(self.pool)

    @property
    def shares_memory(self) -> bool:
        return shares_memory(self.pool)

    def evaluator(self, target: Target, batch: Batch) -> Evaluator:
        serial = target.evaluator(batch)  # this settles `target.is_compiled`
        if not target.divisible:
            return serial
        density = _Density(target, target.is_compiled, batch.values.dtype)
        is_trusted = self.shares_memory or self.checking_calls(target) >= _ENOUGH_CHECKS
        check = None if is_trusted else partial(self._require_agreement, target)
        return _PoolEvaluator(PoolMap(self.pool, density, exact=True), batch, serial.row, check)

    def checking_calls(self, target: Target) -> int:
        return self._checks.get(target, 0)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return PoolMap(self.pool, function, exact=True)(items)

    def map_target(
        self, function: Callable[[Target, Item], Result], target: Target, items: Iterable[Item]
    ) -> list[Result]:
        if not target.divisible:
            return super().map_target(function, target, items)
        # Most evaluators will send this very density, and find that the workers have it.
        density = _Density(target, target.is_compiled, np.float64)
        return self.map(density, [_Errand(function, item) for item in items])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pool,)

    def _require_agreement(self, target: Target, positions: np.ndarray, values: np.ndarray) -> None:
        calls = require_same_on_workers(target, positions, values)
        self._checks[target] = self.checking_calls(target) + calls


class _Errand(NamedTuple):
    function: Callable[[Target, Any], Any]
    item: Any


class _PoolEvaluator(Evaluator):
    def __init__(
        self,
        densities: PoolMap,
        batch: Batch,
        failed_row: np.ndarray,
        check: Callable[[np.ndarray, np.ndarray], None] | None,
    ) -> None:
        """`check` gets the first positions for which the workers give a finite value."""

        def evaluate(start: int, stop: int) -> int:
            nonlocal check
            try:
                batch.values[start:stop] = densities(batch.positions[start:stop])
            except Exception:
                if densities.failed_index is not None:
                    failed_row[0] = start + densities.failed_index
                raise
            if check and np.isfinite(batch.values[start:stop]).any():
                check(batch.positions[start:stop], batch.values[start:stop])
                check = None
            return 0

        super().__init__(bind_python(evaluate), failed_row)
        self._densities = densities
        self._steps_left = 0

    def run(self, work: Callable[[Callback, int], int], steps: int) -> int:
        if steps != self._steps_left:  # a new run, and not the rest of the last one
            self._densities.refresh()
        self._steps_left = 0
        done = work(self.callback, steps)
        self._steps_left = steps - done
        return done


class _Density:
    """The target as workers keep it. It runs an errand, or evaluates a position.

    A position takes the same route as in a serial run: through an evaluator.
    """

    def __init__(
        self, target: Target, is_compiled: bool, dtype: DTypeLike, is_copy: bool = False
    ) -> None:
        self._target, self._is_compiled, self._dtype = target, is_compiled, np.dtype(dtype)
        self._is_copy = is_copy
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._target, self._is_compiled, self._dtype.char, True)

    def __call__(self, item: np.ndarray | _Errand) -> Any:
        if isinstance(item, _Errand):
            return item.function(self._target, item.item)
        return self._evaluate(item)

    def _evaluate(self, position: np.ndarray) -> Any:
        # A worker keeps the target between runs, which may differ in dimension or precision.
        routes, kind = vars(self._thread), position.dtype.char + str(len(position))
        if kind not in routes:
            routes[kind] = self._new_route(position)
        batch, evaluate = routes[kind]
        batch.positions[0] = position
        evaluate(0, 1)
        return batch.values.item(0)

    def _new_route(self, position: np.ndarray) -> tuple[Batch, Callback]:
        batch = Batch(position[None].copy(), np.empty(1, self._dtype), np.zeros(1, np.int64))
        target = self._target
        if self._is_copy and self._is_compiled:
            target.prepare(ENDLESS, batch)
        evaluator = target.evaluator(batch)
        if self._is_copy and target.is_compiled != self._is_compiled:
            raise RuntimeError(
                f"a worker would round the log density differently, since there it is "
                f"{target.compilation}. Give it the same packages, or pass compile=False"
            )
        return batch, evaluator.callback
