"""The interface between samplers and the density that they sample."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ensemblemcmc.compiling.callbacks import Callback


class Batch(NamedTuple):
    """Buffers that a sampler reuses for every evaluation."""

    positions: np.ndarray  # (rows, dim) scratch copies, which a target may spoil
    values: np.ndarray  # (rows,)
    owners: np.ndarray  # (rows,) the index of the walker or chain that each row is for

    @classmethod
    def of(cls, positions: np.ndarray) -> "Batch":
        """With a float64 copy of `positions`, and each row its own owner."""
        rows = len(positions)
        return cls(np.array(positions, np.float64, order="C"), np.zeros(rows), np.arange(rows))


class Evaluator:
    """Evaluates rows of one batch: `callback(start, stop)` fills `values[start:stop]`."""

    def __init__(self, callback: Callback, row: np.ndarray) -> None:
        self.callback = callback
        self.row = row

    def run(self, work: Callable[[Callback, int], int], steps: int) -> int:
        """Have `work(callback, steps)` do up to `steps` steps, and return how many it did.

        An executor's evaluator may ask for fewer, or pass another callback, as it learns what the
        target costs.
        """
        return work(self.callback, steps)

    def take_failed_row(self) -> int | None:
        """The row whose evaluation raised the last exception, if one did."""
        row, self.row[0] = int(self.row[0]), NO_ROW
        return None if row == NO_ROW else row

    def take_failed_rows(self) -> slice | None:
        """The same, for evaluators that may pass many rows to one call."""
        row = self.take_failed_row()
        return None if row is None else slice(row, row + 1)


NO_ROW = -1
ENDLESS = 2**62


def new_row() -> np.ndarray:
    """Where an evaluator notes the row that it is working on."""
    return np.full(1, NO_ROW)


class Target(ABC):
    """A log density together with its arguments."""

    #: Whether rows may be evaluated apart, by several threads or processes at once.
    divisible = True
    #: Added to the error when a value is NaN.
    nan_hint = ""
    #: Whether evaluators run compiled code.
    is_compiled = False

    @property
    def compilation(self) -> str:
        """One line that says how the target is evaluated and, if not compiled, why."""
        return "compiled" if self.is_compiled else "not compiled: compile=False"

    def prepare(self, evaluations: int, batch: Batch) -> bool:
        """Hear that a run of about this many evaluations begins, between runs of any evaluator.

        `ENDLESS` asks for compiled code wherever a long run would get it. The batch holds recent
        positions. Returns True if evaluators made earlier must be replaced.
        """
        return False

    def look_again(self) -> None:  # noqa: B027
        """Hear that the user's code has run within a run, and may have edited what this reads."""

    @abstractmethod
    def __call__(self, position: np.ndarray) -> Any:
        """The log density at one point, as a real scalar of the precision that the user gave."""

    @abstractmethod
    def evaluator(self, batch: Batch) -> Evaluator:
        """A new evaluator, for use by one thread at a time."""


def as_real(value: Any) -> Any:
    """`value` as a floating scalar. An array of one element counts as a scalar."""
    if isinstance(value, float | np.floating):
        return value
    if isinstance(value, numbers.Real):
        return float(value)
    if hasattr(value, "__array__") and not np.ma.is_masked(value):
        array = np.asarray(value)
        if array.size == 1 and array.dtype.kind in "fiu":
            return as_real(array.flat[0])
    shape = f" of shape {value.shape}" if getattr(value, "shape", ()) else ""
    raise TypeError(
        f"the log density must return one real number, but returned a {type(value).__name__}"
        f"{shape}: {value!r:.80}. Sum over the data, and return -inf outside the support"
    )
