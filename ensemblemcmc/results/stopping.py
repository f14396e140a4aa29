"""What every sampler does when a limit, Ctrl-C or an error ends its run early."""

import math
from collections.abc import Sequence

from ensemblemcmc.checks import finite_number
from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.reporting import add_note, warn
from ensemblemcmc.results.result import Result


class ConvergenceWarning(RuntimeWarning):
    """A run ended without converging."""


def time_limit(max_time: float | None) -> float:
    """In seconds, and infinite if there is none."""
    if max_time is None or max_time == math.inf:
        return math.inf
    finite_number("max_time", max_time, at_least=0)
    return float(max_time)


def stopped_by(cause: BaseException | str, partial: Result, draws: int) -> Result:
    """After Ctrl-C or at a named limit, `partial` marked as not converged.

    Any other error is raised, carrying that.
    """
    name = cause if isinstance(cause, str) else type(cause).__name__
    stop = f"{name} stopped the run at {len(partial.positions):,} of {draws:,} draws."
    result = partial.replace(objections=(stop, *partial.objections))
    if isinstance(cause, KeyboardInterrupt | str):
        return result
    carry(cause, result)
    raise cause


def carry(error: BaseException, partial: Result) -> None:
    draws = counted(len(partial.positions), "draw")
    add_note(error, f"The exception's `partial_result` holds the {draws} so far.")
    vars(error)["partial_result"] = partial


def warn_of(reasons: Sequence[str], caller: str) -> None:
    """If there are any against convergence."""
    if reasons:
        warn(" ".join([f"{caller} did not converge.", *reasons]), ConvergenceWarning)
