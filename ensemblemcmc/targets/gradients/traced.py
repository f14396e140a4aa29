"""A gradient compiled from a trace of the density."""

import functools
import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ensemblemcmc.compiling.callbacks import Callback, bind, bind_python, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.targets.gradients.auditing import ONE_AT_A_TIME, Audit
from ensemblemcmc.targets.gradients.base import Differentiable
from ensemblemcmc.targets.gradients.differences import Differences
from ensemblemcmc.targets.gradients.tracing.machine import SEGMENT, compile_segments
from ensemblemcmc.targets.gradients.tracing.paths import Paths, Refusal
from ensemblemcmc.targets.gradients.tracing.rerolling import reroll
from ensemblemcmc.targets.gradients.tracing.reverse import differentiate
from ensemblemcmc.targets.gradients.tracing.schedule import aligned_zeros, schedule
from ensemblemcmc.targets.gradients.tracing.stages import Loop

MOST_STEPS = 10_000  # about ten seconds of compilation


class TracedGradient(Differentiable):
    """Raises `Refusal` unless the trace gives the density's own values at the examples.

    It holds a copy of the data. Where the compiled code gives NaN or +inf, `fallback` decides.
    Evaluators go on comparing it with the density, ever more rarely.
    """

    method = "traced"

    def __init__(
        self, function: Any, args: tuple[Any, ...], fallback: Differences, examples: np.ndarray
    ) -> None:
        with np.errstate(all="ignore"):
            paths = Paths(function, args, examples.shape[1])
            self._program = schedule(*differentiate(reroll(paths.result)))
        stages = (stage for segment in self._program.code.segments for stage in segment)
        if sum(len(stage.steps) for stage in stages if isinstance(stage, Loop)) > MOST_STEPS:
            raise Refusal("a loop whose rounds depend on each other has too many array operations")
        expected = [fallback.target(position) for position in examples]
        self._probe = fallback.probe
        self._precision = max(float(np.finfo(type(value)).eps) for value in expected)
        self._fallback: Differences | None = None
        # A density that remembers its last call could agree at the examples by that alone.
        nearby = fallback.point_nearby()
        *values, last = (value for value, _ in self.at_each([*examples, nearby]))
        for pair in zip(values, expected, strict=True):
            _compare(*pair, self._precision, paths)
        with np.errstate(all="ignore"):
            (expected_last,) = self._probe(nearby[None])
        if np.isfinite(expected_last) and not np.isnan(last):
            _compare(last, expected_last, self._precision, paths)
        self._fallback = fallback
        self.is_compiled = not self._program.routines
        self.notes = tuple(
            f"On one branch the gradient comes from finite differences: {gap}."
            for gap in dict.fromkeys(paths.gaps)
        )

    def evaluator(self, position: np.ndarray, gradient: np.ndarray, value: np.ndarray) -> Callback:
        program = self._program
        for array in (position, gradient):
            if array.shape != program.code.position.shape or not array.flags.c_contiguous:
                raise ValueError(
                    f"expected a contiguous array of shape {program.code.position.shape}"
                )
        scratch = aligned_zeros(program.scratch_size)
        arrays = position, gradient, value, program.constants, scratch, program.tables
        callbacks = [
            _routine(routine, *(slot.view(program.constants, scratch) for slot in slots))
            for routine, slots in program.routines
        ]
        callbacks.append(_fall_back(self._fallback, position, gradient, value))
        audit = Audit(self._probe, position, value, self._precision)
        callbacks.append(bind_python(audit))
        handles = np.array([callback.handle for callback in callbacks], np.intp)
        addresses = tuple(array.ctypes.data for array in arrays)
        segments = compile_segments(program.code)
        callback = bind(_evaluate, segments, handles, addresses, value, audit.countdown)
        callback.keep_alive(arrays, callbacks)
        return callback


def _compare(traced: float, expected: float, precision: float, paths: Paths) -> None:
    tolerance = 2 * precision**0.5
    if math.isclose(traced, expected, rel_tol=tolerance, abs_tol=tolerance):
        return
    if not np.isnan(traced):
        raise Refusal(f"its trace gives {traced} where the function gives {expected}")
    if np.isfinite(expected):
        reasons = *paths.gaps, *paths.errors, "its trace is NaN where the function is not"
        raise Refusal(reasons[0])


def _fall_back(differences: Differences | None, *arrays: np.ndarray) -> Callback:
    """Trajectories that diverge reach points where `math` raises. Those are NaN, as in NumPy."""
    evaluator = functools.cache(lambda: differences.evaluator(*arrays) if differences else int)

    @np.errstate(all="ignore")
    def run(_: int, __: int) -> int:
        try:
            with ONE_AT_A_TIME:
                evaluator()()
        except (OverflowError, ZeroDivisionError, ValueError) as error:
            if isinstance(error, ValueError) and str(error) != "math domain error":
                raise
            arrays[-1][0] = np.nan
        return 0

    return bind_python(run)


def _routine(routine: Any, *views: np.ndarray) -> Callback:
    *inputs, result = views

    @np.errstate(all="ignore")
    def run(_: int, __: int) -> int:
        try:
            result[...] = routine(*inputs)
        except np.linalg.LinAlgError:
            result[...] = np.nan
        return 0

    return bind_python(run)


@intrinsic
def _run_segment(_: Any, address: Any, pointers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = (builder.extract_value(arguments[1], i) for i in range(len(SEGMENT.args)))
        function = builder.inttoptr(arguments[0], SEGMENT.as_pointer())
        builder.call(function, list(map(builder.inttoptr, words, SEGMENT.args)))
        return context.get_dummy_value()

    return types.none(address, pointers), emit


@jitable
def _evaluate(
    _: int, __: int, segments: Any, handles: Any, pointers: Any, value: Any, countdown: Any
) -> int:
    """A routine follows each segment but the last. The fallback and the audit follow that."""
    for i in range(len(segments)):
        _run_segment(segments[i], pointers)
        if i + 1 < len(segments) or not value[0] < np.inf:
            call(handles[i], 0, 0)
    countdown[0] -= 1
    if countdown[0] <= 0:
        call(handles[len(segments)], 0, 0)
    return 0
