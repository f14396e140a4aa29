"""A target that is a Numba function, called without the interpreter or the GIL."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from ensemblemcmc.compiling.callbacks import bind
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals, new_alarm
from ensemblemcmc.targets.base import NO_ROW, Batch, Evaluator, new_row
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

    def evaluator(self, batch: Batch) -> Evaluator:
        try:
            native = self._native_evaluator(batch) if self._is_native(batch) else None
        except (NumbaError, NotImplementedError):  # Python can pass arguments that Numba cannot
            native = None
        self.is_compiled = native is not None
        return native or super().evaluator(batch)

    def _native_evaluator(self, batch: Batch) -> Evaluator:
        row = new_row()
        builds = tuple(result.library for result in self.function.overloads.values())
        evaluate = _row_loop(self.function, builds)
        return Evaluator(bind(evaluate, batch, self.args, row, new_alarm()), row)

    def _is_native(self, batch: Batch) -> bool:
        """Compile the function, and say whether it maps native arguments to a real number."""
        if batch.values.dtype.itemsize > 8 or self.function.targetoptions.get("forceobj"):
            return False
        arguments = numba.typeof(batch.positions[0]), *map(numba.typeof, self.args)
        if any(map(_is_reflected, arguments)):
            return False
        self.function.get_call_template(arguments, {})
        context = self.function.typingctx
        signature = context.resolve_function_type(numba.typeof(self.function), arguments, {})
        return isinstance(getattr(signature, "return_type", None), types.Float | types.Integer)


def _is_reflected(numba_type: Any) -> bool:
    """Whether Numba copies the value to and from a Python list or set at every call."""
    if isinstance(numba_type, types.BaseTuple):
        return any(map(_is_reflected, numba_type))
    return getattr(numba_type, "reflected", False)


def _outlined(function: Any) -> Any:
    """Inlined, the function would become part of the row loop, where nothing may allocate."""
    if function.targetoptions.get("inline", "never") == "never":
        return function
    options = function.targetoptions | {"inline": "never"}
    twin = numba.jit(function.nopython_signatures, locals=function.locals, **options)
    return twin(function.py_func)


@functools.cache
def _row_loop(function: Any, builds: tuple[Any, ...]) -> Callable[..., int]:
    """`builds` keys the memo, so that a function's `recompile()` takes effect here too."""
    function = _outlined(function)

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
