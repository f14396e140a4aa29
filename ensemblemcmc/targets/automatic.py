"""A Python target that is compiled once a run is long enough to repay it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import bind, bind_python, call
from ensemblemcmc.compiling.jit import jitable
from ensemblemcmc.compiling.system import heed_signals, new_alarm
from ensemblemcmc.reporting import warn
from ensemblemcmc.targets.autocompile import MINIMUM_EVALUATIONS, Refusal
from ensemblemcmc.targets.base import Batch, Evaluator
from ensemblemcmc.targets.python import PythonTarget

if TYPE_CHECKING:
    from ensemblemcmc.targets.autocompile.plan import Compiled, Plan

# Compiled values are compared with Python's at the start, then at gaps that grow to a limit.
_FIRST_AUDITS, _GAP_GROWTH, _LONGEST_GAP = 8, 1.25, 100_000
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-10, 1e-7


class AutomaticTarget(PythonTarget):
    """With `required`, the function is compiled for the first run, or that run is refused.

    The choice depends on the counts given to `prepare` and on the sizes of the data, never on a
    clock or a cache. A copy keeps it.
    """

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], required: bool) -> None:
        super().__init__(function, args)
        self.required = required
        self._watched_args = list(args)  # compiled code follows edits of a list
        self._evaluations = 0  # done or planned, since the function last changed
        self._due: float = MINIMUM_EVALUATIONS  # the count at which to look at the function
        self._reason = "the run is too short to repay it"
        self._example: np.ndarray | None = None  # a position, for as long as it is compiled
        self._compiled: Compiled | None = None
        self._last_source = ""
        self._trusted = np.ones(1, bool)  # evaluators read it, and a mismatch clears it
        self._gap, self._calls_until_audit = 1.0, 0

    @property
    def is_compiled(self) -> bool:  # type: ignore[override]
        return self._example is not None and bool(self._trusted[0])

    @property
    def compilation(self) -> str:
        return "compiled" if self.is_compiled else f"not compiled: {self._reason}"

    def prepare(self, evaluations: int, batch: Batch) -> bool:
        self._evaluations += evaluations
        before = self._compiled
        if self._example is not None:
            code = self._code()
            if code and self._trusted[0] and code.refresh() and _suits(code, batch):
                return code is not before
            self._example = self._compiled = None
            if self._trusted[0]:
                self._trusted[0] = False  # for the evaluators of any other sampler
                self._trusted = np.ones(1, bool)
                self._evaluations, self._due = evaluations, MINIMUM_EVALUATIONS
                self._reason = "what it reads has changed, and the run is too short to repay it"
        if (self.required or self._evaluations >= self._due) and self._trusted[0]:
            self._consider(batch)
            if self.required and not self.is_compiled:
                raise ValueError(
                    f"compile=True, but the log density is {self.compilation}. "
                    'Change that, or pass compile="auto" to run it in Python'
                )
        return self._compiled is not before

    def replace_args(self, args: tuple[Any, ...]) -> None:
        self.args = self._watched_args[:] = args

    def look_again(self) -> None:
        if self._compiled and self._trusted[0] and not self._compiled.refresh():
            self._reason = "a move changed a type, shape or function that it reads"
            self._trusted[0] = False

    def __call__(self, position: np.ndarray) -> Any:
        code = self._code() if self.is_compiled else None
        value = code(position) if code and code.refresh() else None
        if value is not None:
            self._calls_until_audit -= 1
            if self._calls_until_audit <= 0:
                self._calls_until_audit = self._audit(position, value)
        return super().__call__(position) if value is None or not self._trusted[0] else value

    def evaluator(self, batch: Batch) -> Evaluator:
        python = super().evaluator(batch)
        code = self._code() if self.is_compiled else None
        if not (code and _suits(code, batch)):
            return python
        positions, values = batch.positions, batch.values
        audit = bind_python(lambda row, _: self._audit(positions[row], values[row]))
        callbacks = code.callback, audit, python.callback
        ways = Ways(*(callback.handle for callback in callbacks))
        rows = Rows(
            positions.ctypes.data, positions.strides[0], values.ctypes.data, *values.strides
        )
        countdown = np.zeros(1, np.int64)
        callback = bind(_evaluate, ways, rows, self._trusted, countdown, new_alarm())
        vars(callback)["parts"] = callbacks  # they must live as long as it does
        return Evaluator(callback, python.row)

    def __getstate__(self) -> dict[str, Any]:
        """The choice without the counts, so that a pool sees no edit where there is none."""
        counts = {"_evaluations": 0, "_gap": 1.0, "_calls_until_audit": 0}
        return vars(self) | counts | {"_compiled": None, "_trusted": self._trusted.copy()}

    def _analyse(self, example: np.ndarray) -> "Plan | Refusal":
        from ensemblemcmc.targets.autocompile.plan import analyse

        return analyse(self.function, self._watched_args, example)

    def _code(self) -> "Compiled | None":
        """The compiled function, which a copy of this target builds when it first needs it."""
        if self._compiled is None and self._example is not None:
            self._build(self._analyse(self._example), self._example)
        return self._compiled

    def _build(self, plan: "Plan | Refusal", example: np.ndarray) -> None:
        outcome = plan if isinstance(plan, Refusal) else plan.compile()
        if isinstance(outcome, Refusal):
            self._example, self._reason, self._due = None, str(outcome), math.inf
        else:
            self._example, self._compiled = example, outcome

    def _consider(self, batch: Batch) -> None:
        """Compile if that is possible and, unless it is required, worthwhile."""
        example = batch.positions[0].copy()
        if example.dtype == np.float64:
            example = example.astype(batch.values.dtype)  # other precisions are refused
        plan = self._analyse(example)
        if not isinstance(plan, Refusal):
            if not self.required and plan.break_even == math.inf:
                self._due, self._reason = math.inf, "NumPy is as fast on arrays of this size"
                return
            is_paid_for = self.required or plan.source == self._last_source
            if not is_paid_for and plan.break_even > self._evaluations:
                self._due = plan.break_even
                self._reason = f"it takes a run of {plan.break_even:,} evaluations to repay it"
                return
            self._last_source = plan.source
        self._build(plan, example)
        self._gap = 1.0
        for position in batch.positions[:_FIRST_AUDITS]:
            value = self._compiled(position) if self._compiled else None
            if value is not None and not self._agrees(position, value):
                self._example = self._compiled = None

    def _agrees(self, position: np.ndarray, value: float) -> bool:
        """Compare a compiled value with Python's. A mismatch ends the use of compiled code."""
        try:
            with np.errstate(all="ignore"):
                expected = super().__call__(position)
        except Exception as error:  # it is raised again when Python evaluates this point
            found = f"raises {type(error).__name__}"
        else:
            tolerances = {"rel_tol": _RELATIVE_TOLERANCE, "abs_tol": _ABSOLUTE_TOLERANCE}
            if math.isclose(expected, value, **tolerances):
                return True
            found = f"gives {expected}"
        self._reason = f"at {position.tolist()} compiled code gives {value} and Python {found}"
        self._trusted[0] = False
        return False

    def _audit(self, position: np.ndarray, value: float) -> int:
        """Check a value during a run, and return the number of evaluations until the next check."""
        if self._trusted[0] and not self._agrees(position, value):
            warn(
                f"The log density runs in Python from now on: {self._reason}. Earlier draws used "
                "the compiled values. Unless that difference is negligible, repeat the run with "
                "compile=False."
            )
        self._gap = min(self._gap * _GAP_GROWTH, _LONGEST_GAP)
        return int(self._gap)


def _suits(code: "Compiled", batch: Batch) -> bool:
    positions = batch.positions
    is_double = positions.dtype == batch.values.dtype == np.float64
    return is_double and positions.shape[1] == code.dimension and positions.flags.c_contiguous


class Ways(NamedTuple):
    """Handles of callbacks."""

    compiled: int
    audit: int
    python: int


class Rows(NamedTuple):
    """Where a batch lies in memory."""

    positions: int
    position_stride: int
    values: int
    value_stride: int


@jitable
def _evaluate(
    start: int,
    stop: int,
    ways: Ways,
    rows: Rows,
    trusted: np.ndarray,
    countdown: np.ndarray,
    alarm: np.ndarray,
) -> int:
    for row in range(start, stop):
        position = rows.positions + row * rows.position_stride
        value = rows.values + row * rows.value_stride
        is_decided = trusted[0] and call(ways.compiled, position, value) != 0
        if is_decided:
            countdown[0] -= 1
            if countdown[0] <= 0:
                countdown[0] = call(ways.audit, row, 0)
        if not (is_decided and trusted[0]):
            call(ways.python, row, row + 1)
        heed_signals(alarm)
    return 0
