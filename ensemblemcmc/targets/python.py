"""A target that is any Python callable."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling import interpreter as py
from ensemblemcmc.compiling.callbacks import bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.targets.base import NO_ROW, Batch, Evaluator, Target, as_real, new_row


class PythonTarget(Target):
    """Calls `function(position, *args)`, which may keep or edit the position that it is given."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...] = ()) -> None:
        self.function = function
        self.args = args

    def replace_args(self, args: tuple[Any, ...]) -> None:
        """Call `prepare` next, and replace the evaluators."""
        self.args = args

    def __call__(self, position: np.ndarray) -> Any:
        return as_real(self.function(position.copy(), *self.args))

    def evaluator(self, batch: Batch) -> Evaluator:
        row = new_row()

        def store(value: Any) -> None:
            batch.values[row[0]] = as_real(value)

        objects = self.function, batch.positions, np.ndarray.copy, float, store
        arguments = np.array([0, *map(id, self.args)], np.intp)
        doubles = batch.values if batch.values.dtype == np.float64 else np.empty(0)
        callback = bind(_evaluate, _Objects(*map(id, objects)), arguments, doubles, row)
        callback.keep_alive(objects, tuple(self.args))
        return Evaluator(callback, row)


class _Objects(NamedTuple):
    function: int
    positions: int
    copy: int
    float_type: int
    store: int


@jitable
def _evaluate(
    start: int,
    stop: int,
    objects: _Objects,
    arguments: np.ndarray,
    doubles: np.ndarray,
    running: np.ndarray,
) -> int:
    """The loop over rows is compiled, because interpreted it costs as much as a small target."""
    gil = py.take_gil()
    view = py.get_slice(objects.positions, start, stop)
    rows = py.call_with(objects.copy, view) if view else 0
    succeeded = rows != 0
    for row in range(start, stop):
        if succeeded:
            running[0] = row
            arguments[0] = py.get_item(rows, row - start)
            succeeded = arguments[0] != 0 and _call_and_store(objects, arguments, doubles, row)
            py.release(arguments[0])
    py.release(rows)
    py.release(view)
    py.release_gil(gil)
    if not succeeded:
        py.raise_pending()
    running[0] = NO_ROW
    return 0


@jitable
def _call_and_store(
    objects: _Objects, arguments: np.ndarray, doubles: np.ndarray, row: int
) -> bool:
    value = py.call_with_many(objects.function, arguments.ctypes.data, len(arguments), 0)
    if not value:
        return False
    is_double = py.is_instance(value, objects.float_type) if len(doubles) else 0
    stored = is_double > 0
    if stored:
        doubles[row] = py.float_value(value)
    elif is_double == 0:
        nothing = py.call_with(objects.store, value)
        stored = nothing != 0
        py.release(nothing)
    py.release(value)
    return stored and py.check_signals() == 0
