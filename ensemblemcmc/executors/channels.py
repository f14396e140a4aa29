"""One way to hand tasks to any kind of pool. No pool's library is imported."""

import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any

_PATIENCE = 0.1  # seconds between two looks for dead workers
_LOCK_PATIENCE = 1.0  # seconds in which a living worker would have read a waiting task
# A multiprocessing pool forgets its dead at once, so here are its workers as of the last `map`.
_last_seen = weakref.WeakKeyDictionary[Any, set[Any]]()


class Channel:
    """Needs only `pool.map(function, tasks)`."""

    def __init__(self, pool: Any) -> None:
        self.pool = pool

    @property
    def workers(self) -> int | None:
        """How many tasks run at once, if the pool says."""
        for name in "_processes", "_max_workers", "num_workers", "size":
            count = getattr(self.pool, name, None)
            if isinstance(count, int) and count > 0:
                return count
        return None

    def map(self, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        return list(self.pool.map(function, tasks))


class _Multiprocessing(Channel):
    """Its `map` would bundle the tasks, and wait for ever for one whose worker has died."""

    def map(self, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        # A worker that has left between two calls did no harm, unless a signal killed it.
        known = _last_seen.get(self.pool, set()).union(self.pool._pool)
        processes = {p for p in known if (code := p.exitcode) is None or code < 0}
        _last_seen[self.pool] = processes
        pending = self.pool.map_async(function, tasks, chunksize=1)
        pending.wait(_PATIENCE)
        while not pending.ready():
            for process in processes:
                # Code 0 is a worker's retirement if the pool has that, and else Fortran's STOP.
                if process.exitcode or (process.exitcode == 0 and not self.pool._maxtasksperchild):
                    del _last_seen[self.pool]
                    self._unlock_queue()
                    raise BrokenExecutor(
                        f"a worker of the pool died with exit code {process.exitcode}: it crashed, "
                        "or was killed for its memory. Start a new pool and resume the run"
                    )
            processes.update(self.pool._pool)
            pending.wait(_PATIENCE)
        return pending.get()

    def _unlock_queue(self) -> None:
        """An idle worker holds the queue's lock. If it dies so, closing the pool would hang."""
        queue = self.pool._inqueue
        if queue._rlock.acquire(timeout=_LOCK_PATIENCE) or queue._reader.poll():
            queue._rlock.release()


class _Dask(Channel):
    @property
    def workers(self) -> int | None:
        return sum(self.pool.nthreads().values()) or None

    def map(self, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        with warnings.catch_warnings():
            # Its advice is to send the data once, which is what these tasks are doing.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.pool.map(function, tasks, pure=False)
        return self.pool.gather(futures)


def require_pool(pool: Any) -> None:
    if not callable(getattr(pool, "map", None)) or isinstance(pool, type):
        raise TypeError(
            "pool must be an object with a map method, such as multiprocessing.Pool(), "
            f"not {pool!r}"
        )


def channel_to(pool: Any) -> Channel:
    require_pool(pool)
    if _is_a(pool, "multiprocessing.Pool", "multiprocess.Pool"):
        return _Multiprocessing(pool)
    return _Dask(pool) if _is_a(pool, "distributed.Client") else Channel(pool)


def shares_memory(pool: Any) -> bool:
    return _is_a(
        pool,
        "concurrent.ThreadPoolExecutor",
        "multiprocessing.ThreadPool",
        "multiprocess.ThreadPool",
        "schwimmbad.SerialPool",
    )


def is_familiar(pool: Any) -> bool:
    """Whether the pool's `map` is known to call whatever it is given."""
    libraries = "concurrent distributed loky mpi4py multiprocess multiprocessing pathos schwimmbad"
    return _library(pool.map) in libraries.split()


def _is_a(pool: Any, *names: str) -> bool:
    return any(f"{_library(kind)}.{kind.__name__}" in names for kind in type(pool).__mro__)


def _library(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]
