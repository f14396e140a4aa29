"""One way to hand tasks to any kind of pool. No pool's library is imported."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any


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
        processes = set(self.pool._pool)
        pending = self.pool.map_async(function, tasks, chunksize=1)
        while not pending.ready():
            pending.wait(0.1)
            processes.update(self.pool._pool)
            for process in processes:
                if getattr(process, "exitcode", None):
                    raise BrokenExecutor(
                        f"a worker of the pool died with exit code {process.exitcode}: it crashed, "
                        "or was killed for its memory. Start a new pool and resume the run"
                    )
        return pending.get()


class _Dask(Channel):
    @property
    def workers(self) -> int | None:
        return sum(self.pool.nthreads().values()) or None

    def map(self, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        return self.pool.gather(self.pool.map(function, tasks, pure=False))


def channel_to(pool: Any) -> Channel:
    if not callable(getattr(pool, "map", None)) or isinstance(pool, type):
        raise TypeError(
            "pool must be an object with a map method, such as multiprocessing.Pool(), "
            f"not {pool!r}"
        )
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
