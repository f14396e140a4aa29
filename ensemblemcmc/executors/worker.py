"""What runs in a pool's workers. Each keeps the functions that it has been sent."""

import contextlib
import pickle
import threading
import traceback
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any, NamedTuple

from ensemblemcmc.executors.parcels import Parcel, dump_reply


class Delivery(NamedTuple):
    parcel: Parcel
    in_use: frozenset[bytes]  # the keys that the sender may still ask for


class Task(NamedTuple):
    key: bytes
    items: bytes
    delivery: Delivery | None


class Reply(NamedTuple):
    """The results of a task's items, up to the first that raised."""

    results: list[Any]
    seconds: list[float]  # for each result
    error: BaseException | None = None
    trace: str = ""
    opened: bool = True  # False if the error came from unpickling the function


class _Shelf(threading.local):
    """Threads of one process, such as Dask's, each get a copy that they need not share."""

    def __init__(self) -> None:
        self.functions: dict[bytes, Callable[[Any], Any]] = {}  # the last used comes last


_shelf = _Shelf()


def serve(task: tuple[Any, ...]) -> bytes | None:
    """A pickled `Reply`, or None if this worker lacks the function.

    Nothing is raised: that would abort a schwimmbad MPI job, and an exception that does not
    unpickle hangs a multiprocessing pool.
    """
    key, items, delivery = task
    functions = _shelf.functions
    try:
        if key in functions:
            function = functions.pop(key)
        elif delivery is None:
            return None
        else:
            parcel, in_use = delivery
            # The last one stays, since it may belong to another client of this worker.
            for unused in [old for old in functions if old not in in_use][:-1]:
                del functions[unused]
            function = parcel.open()
        functions[key] = function
        items = pickle.loads(items)
    except BaseException as error:
        return _dump(Reply([], [], error, traceback.format_exc(), opened=False))
    return _dump(apply(function, items))


def apply(function: Callable[[Any], Any], items: Iterable[Any]) -> Reply:
    results, seconds = [], []
    try:
        for item in items:
            start = perf_counter()
            results.append(function(item))
            seconds.append(perf_counter() - start)
    except BaseException as error:
        return Reply(results, seconds, error, traceback.format_exc())
    return Reply(results, seconds)


def _dump(reply: Reply) -> bytes:
    try:
        return dump_reply(tuple(reply))
    except Exception as obstacle:
        if (raised := reply.error) is not None:
            raised.args = tuple(map(_or_its_repr, raised.args))
            vars(raised).update({name: _or_its_repr(part) for name, part in vars(raised).items()})
            with contextlib.suppress(Exception):
                return dump_reply(tuple(reply))
        what = "a result" if reply.error is None else repr(reply.error)
        error = RuntimeError(f"a worker could not send back {what}: {obstacle}")
        return dump_reply(tuple(reply._replace(results=[], error=error)))


def _or_its_repr(value: Any) -> Any:
    try:
        dump_reply(value)
    except Exception:
        return repr(value)
    return value
