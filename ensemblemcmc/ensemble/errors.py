"""How a failing target is reported."""

import numpy as np


class FailedStateError(RuntimeError):
    """The state stopped inside a sweep, and needs `recover()` before further use."""


def _where(walker_id: int, position: np.ndarray, sweep: int | None) -> str:
    when = "at the start" if sweep is None else f"in sweep {sweep}"
    shown = np.array2string(position, separator=", ", floatmode="unique", threshold=100)
    return f"for walker {walker_id} {when}, at position {shown}"


def note_position(
    error: BaseException, walker_id: int, position: np.ndarray, sweep: int | None
) -> None:
    error.add_note(f"Raised by the log density {_where(walker_id, position, sweep)}.")


def invalid_density(
    value: float, walker_id: int, position: np.ndarray, sweep: int | None, nan_hint: str = ""
) -> ValueError:
    is_nan = np.isnan(value)
    return ValueError(
        f"the log density is {'NaN' if is_nan else '+inf'} {_where(walker_id, position, sweep)}. "
        f"It must be finite, or -inf outside the support.{nan_hint if is_nan else ''}"
    )
