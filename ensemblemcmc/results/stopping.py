"""What every sampler does when a limit, Ctrl-C or an error ends its run early."""

import math

from ensemblemcmc.checks import finite_number
from ensemblemcmc.reporting import add_note, warn
from ensemblemcmc.results.result import Result


class ConvergenceWarning(RuntimeWarning):
    """A run ended without converging."""


def time_limit(max_time: float | None) -> float:
    """In seconds, and infinite if there is none."""
    if max_time is None or max_time == math.inf:
        return math.inf
    finite_number("max_time", max_time)
    if max_time < 0:
        raise ValueError(f"max_time must be a number of seconds, not {max_time}")
    return float(max_time)


def stopped_by(cause: BaseException | str, partial: Result, draws: int) -> Result:
    """After Ctrl-C or at a named limit, warn and return `partial`, marked as not converged.

    Any other error is raised, carrying that.
    """
    name = cause if isinstance(cause, str) else type(cause).__name__
    stop = f"{name} stopped the run at {len(partial.positions):,} of {draws:,} draws."
    result = partial.replace(objections=(stop, *partial.objections))
    if isinstance(cause, KeyboardInterrupt | str):
        warn(stop, ConvergenceWarning)
        return result
    add_note(cause, f"{stop} They are in the exception's `partial_result`.")
    vars(cause)["partial_result"] = result
    raise cause
