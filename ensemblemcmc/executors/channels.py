"""One way to hand tasks to any kind of pool. No pool's library is imported."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from ensemblemcmc.executors.processes import map_on_futures, map_on_multiprocessing


class Channel:
    """Needs only `pool.map(function, tasks)`, or a `mapper(pool, function, tasks)` in its place."""

    def __init__(self, pool: Any, mapper: Callable[..., Any] | None = None) -> None:
        self.pool, self._map = pool, partial(mapper, pool) if mapper else pool.map

    @property
    def workers(self) -> int | None:
        """How many tasks run at once, if the pool says."""
        for name in "_processes", "_max_workers", "num_workers", "size":
            count = getattr(self.pool, name, None)
            if isinstance(count, int) and count > 0:
                return count
        return None

    def map(self, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        return list(self._map(function, tasks))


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
        return Channel(pool, map_on_multiprocessing)
    if _is_a(pool, "concurrent.ProcessPoolExecutor") and is_familiar(pool):
        return Channel(pool, map_on_futures)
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
