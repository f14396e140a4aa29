"""Map a function over a pool whose workers receive it once.

A task names its function by a hash. A worker that lacks it says so, and the task is sent again
with the function attached. That needs nothing of a pool but `map`, and serves workers that join
late or are replaced.
"""

import pickle
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from ensemblemcmc.executors import worker
from ensemblemcmc.executors.channels import channel_to, is_familiar, shares_memory
from ensemblemcmc.executors.dealing import Dealer
from ensemblemcmc.executors.parcels import Parcel, keys_in_use, pack
from ensemblemcmc.executors.worker import Delivery, Reply, Task


class WorkerTraceback(Exception):
    """The cause of an exception from a worker: it shows where that was raised."""


class PoolMap:
    """`PoolMap(pool, function)(items)` is `[function(item) for item in items]`, run on `pool`.

    Workers get `function` as it is at the first call. Call `refresh()` before each run, so that
    they see data edited since. An exception arrives as itself.

    By default, whatever works with `pool.map(function, items)` works alike: a worker that has the
    script's functions runs them with its own globals, and a pool of an unknown kind gets exactly
    that call. With `exact`, every worker gets a copy of the caller's functions and globals.
    """

    def __init__(self, pool: Any, function: Callable[[Any], Any], exact: bool = False) -> None:
        self.pool, self.function = pool, function
        self.failed_index: int | None = None  # of the item that raised in the last call
        self._channel = channel_to(pool)
        self._untouched = not (exact or is_familiar(pool))
        self._local = shares_memory(pool)
        self._by_name = not exact
        self._parcel: Parcel | None = None
        self._fresh = False
        self._workers: int | None = None
        self._dealer = Dealer()

    def refresh(self) -> None:
        """Look at the function and its data again. They are sent only if they have changed."""
        self._fresh = False

    def __call__(self, items: Iterable[Any]) -> list[Any]:
        self.failed_index = None
        rows = items if isinstance(items, np.ndarray) else list(items)
        if self._untouched:
            return self._channel.map(self.function, list(rows))
        if not self._fresh:
            self._prepare()
        chunks = [rows[part] for part in self._dealer.cut(len(rows), self._workers)]
        if self._local:
            replies = self._channel.map(partial(worker.apply, self.function), chunks)
        else:
            replies = self._ship(chunks)
        results: list[Any] = []
        for reply in replies:
            results += reply.results
            if reply.error is not None:
                self.failed_index = len(results) if reply.opened else None
                if not self._local:
                    raise reply.error from WorkerTraceback("\n" + reply.trace)
                raise reply.error
        self._dealer.learn([taken for reply in replies for taken in reply.seconds])
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.pool, self.function, not self._by_name)

    def _prepare(self) -> None:
        self._workers = self._channel.workers
        if not self._local:
            self._parcel = pack(self.function, self._by_name)
        self._fresh = True

    def _ship(self, chunks: list[Any]) -> list[Reply]:
        waiting = dict(enumerate(map(cloudpickle.dumps, chunks)))
        replies: dict[int, Reply] = {}
        copies = 0
        while waiting:
            answers = self._channel.map(worker.serve, self._tasks(list(waiting.values()), copies))
            for index, answer in zip(list(waiting), answers[: len(waiting)], strict=True):
                if answer is None:
                    continue
                reply = Reply(*pickle.loads(answer))
                if not reply.opened and self._by_name:  # as for a function defined in a notebook
                    self._by_name = False
                    self._prepare()
                    return self._ship(chunks)
                replies[index] = reply
                del waiting[index]
            if waiting:
                self._workers = self._channel.workers
                copies = max(self._workers or 1, 2 * copies)
        return [replies[index] for index in range(len(chunks))]

    def _tasks(self, chunks: list[bytes], copies: int) -> list[Task]:
        """A task for each chunk. The first `copies` carry the function.

        All workers are idle at the start of a `map`, so each is likely to take one of those.
        """
        assert self._parcel
        key = self._parcel.key
        delivery = Delivery(self._parcel, keys_in_use()) if copies else None
        if copies and self._dealer.has_learned:  # a few tasks might miss a latecomer each time
            chunks = chunks + [pickle.dumps([])] * ((self._workers or 0) - len(chunks))
        return [
            Task(key, items, delivery if i < copies else None) for i, items in enumerate(chunks)
        ]
