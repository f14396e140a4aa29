"""`map` on the standard library's process pools, made safe against signals.

Left to themselves, those pools break at a terminal's Ctrl-C, hang if a worker is killed at the
wrong moment, and may outlive a caller that is killed.
"""

import functools
import multiprocessing
import os
import signal
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, wait
from types import FrameType
from typing import Any

_PATIENCE = 0.1  # seconds between two looks for dead workers
_SHORTEST_LIFE = 1e-3  # where workers retire, none may come and go between two looks
_PLUMBING = "multiprocessing.", "concurrent.", "cloudpickle.", "ensemblemcmc.executors."
# A multiprocessing pool forgets its dead at once, so here are its workers as of the last `map`.
_last_seen = weakref.WeakKeyDictionary[Any, set[Any]]()


def map_on_multiprocessing(pool: Any, function: Callable[[Any], Any], tasks: list[Any]) -> Any:
    """Its own `map` would bundle the tasks, and wait for ever for one whose worker has died."""
    # A worker that has left between two calls did no harm, unless a signal killed it.
    known = _last_seen.get(pool, set()).union(pool._pool)
    _last_seen[pool] = processes = {p for p in known if (code := p.exitcode) is None or code < 0}
    already_dead = {process for process in processes if process.exitcode}
    pending = pool.map_async(functools.partial(_serve, function), tasks, chunksize=1)
    patience = _SHORTEST_LIFE if pool._maxtasksperchild else _PATIENCE
    pending.wait(patience)
    while not pending.ready():
        for process in processes:
            # Code 0 is a worker's retirement if the pool has that, and else Fortran's STOP.
            if process.exitcode or (process.exitcode == 0 and not pool._maxtasksperchild):
                _tear_down(pool)
                raise BrokenExecutor(
                    f"a worker of the pool died with exit code {process.exitcode}: it crashed, "
                    "or was killed for its memory. Start a new pool and resume the run"
                )
        processes.update(pool._pool)
        pending.wait(patience)
    if tasks:
        processes -= already_dead  # the pool works, so they held no lock
    return pending.get()


def map_on_futures(pool: Any, function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
    """It notices a dead worker by itself, unless it is waiting for the rest of that one's reply."""
    futures = [pool.submit(_serve, function, task) for task in tasks]
    try:
        while wait(futures, _PATIENCE).not_done:
            processes = list((pool._processes or {}).values())
            if any(process.exitcode for process in processes):
                _hang_up(processes, pool._result_queue._writer)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _tear_down(pool: Any) -> None:
    """The pool's own `terminate` would wait for any lock or message that the dead worker held."""
    pool._terminate.cancel()
    pool._outqueue._wlock = None
    for part in pool, pool._worker_handler, pool._task_handler, pool._result_handler:
        part._state = "TERMINATE"
    pool._change_notifier.put(None)
    pool._worker_handler.join()  # it would start new workers
    _hang_up(pool._pool, pool._inqueue._reader, pool._outqueue._writer)


def _hang_up(processes: list[Any], *own_ends: Any) -> None:
    """Close the workers' ends of a broken pool's pipes, which frees the threads that wait there."""
    for process in processes:
        process.kill()
        process.join()
    for end in own_ends:
        end.close()


def _serve(function: Callable[[Any], Any], task: Any) -> Any:
    _settle_in(os.getpid())
    return function(task)


@functools.cache
def _settle_in(worker: int) -> None:
    """Make this worker survive a terminal's Ctrl-C, and not survive its parent."""
    parent = multiprocessing.parent_process()
    if parent and threading.current_thread() is threading.main_thread():
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt_only_work)
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _follow(parent: Any) -> None:
    parent.join()
    os._exit(1)


def _interrupt_only_work(number: int, frame: FrameType | None) -> None:
    """In the pool's own code, Ctrl-C would end the worker or leave half a message in a pipe."""
    modules = [each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame)]
    if not modules[0].startswith(_PLUMBING) and "multiprocessing.queues" not in modules:
        raise KeyboardInterrupt
