"""A target that is a Numba function, called without the interpreter or the GIL."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError

from ensemblemcmc.compiling.callbacks import bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals, new_alarm
from ensemblemcmc.targets.base import NO_ROW, Batch, Evaluator, new_row
from ensemblemcmc.targets.numba_functions import (
    builds_of,
    compile_for,
    is_native,
    is_nopython,
    outlined,
    require_passable,
)
from ensemblemcmc.targets.python import PythonTarget


class CompiledTarget(PythonTarget):
    """Calls the Numba dispatcher `function(position, *args)` from compiled code."""

    function: Any

    def __init__(self, function: Any, args: tuple[Any, ...] = ()) -> None:
        super().__init__(function, args)
        self.is_compiled = True  # set here, so that a pool sees no edit when it is confirmed

    @property
    def compilation(self) -> str:
        if self.is_compiled:
            return "compiled: a Numba function"
        return (
            "called from Python: a Numba function needs arrays, numbers or tuples, and one result"
        )

    def __call__(self, position: np.ndarray) -> Any:
        try:
            return super().__call__(position)
        except Exception:
            require_passable(self.function, position, self.args)
            raise

    def evaluator(self, batch: Batch) -> Evaluator:
        require_passable(self.function, batch.positions[0], self.args)
        try:
            native = self._native_evaluator(batch) if self._is_native(batch) else None
        except (NumbaError, NotImplementedError):  # Python can pass arguments that Numba cannot
            native = None
        self.is_compiled = native is not None
        return native or super().evaluator(batch)

    def _native_evaluator(self, batch: Batch) -> Evaluator:
        row = new_row()
        evaluate = _row_loop(self.function, builds_of(self.function))
        return Evaluator(bind(evaluate, batch, self.args, row, new_alarm()), row)

    def _is_native(self, batch: Batch) -> bool:
        """Compile the function, and say whether it maps native arguments to a real number."""
        if batch.values.dtype.itemsize > 8 or not is_nopython(self.function):
            return False
        if not is_native(self.args):
            return False
        result = compile_for(self.function, batch.positions[0], *self.args)
        return isinstance(result, types.Float | types.Integer)


@functools.cache
def _row_loop(function: Any, builds: tuple[Any, ...]) -> Callable[..., int]:
    function = outlined(function)

    @jitable
    def evaluate(
        start: int, stop: int, batch: Batch, args: Any, running: np.ndarray, alarm: np.ndarray
    ) -> int:
        for row in range(start, stop):
            running[0] = row
            batch.values[row] = function(batch.positions[row], *args)
            running[0] = NO_ROW
            heed_signals(alarm)
        return 0

    return evaluate
