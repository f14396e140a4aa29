"""How a failing target is reported."""

import numpy as np

from ensemblemcmc.reporting import add_note, shown


class FailedStateError(RuntimeError):
    """The state stopped inside a sweep, and needs `recover()` before further use."""


def _where(walker_id: int, position: np.ndarray, sweep: int | None) -> str:
    when = "at the start" if sweep is None else f"in sweep {sweep}"
    return f"for walker {walker_id} {when}, at position {shown(position)}"


def note_position(
    error: BaseException, walker_id: int, position: np.ndarray, sweep: int | None
) -> None:
    add_note(error, f"Raised by the log density {_where(walker_id, position, sweep)}.")


def note_positions(
    error: BaseException, walker_ids: np.ndarray, positions: np.ndarray, sweep: int
) -> None:
    """For one call that was given all these walkers."""
    if len(walker_ids) == 1:
        note_position(error, walker_ids[0], positions[0], sweep)
    else:
        where = f"for walkers {shown(walker_ids)} in sweep {sweep}, at positions"
        add_note(error, f"Raised by the batch function {where}\n{shown(positions)}")


def invalid_density(
    value: float, walker_id: int, position: np.ndarray, sweep: int | None, nan_hint: str = ""
) -> ValueError:
    is_nan = np.isnan(value)
    return ValueError(
        f"the log density is {'NaN' if is_nan else '+inf'} {_where(walker_id, position, sweep)}. "
        f"It must be finite, or -inf outside the support.{nan_hint if is_nan else ''}"
    )
