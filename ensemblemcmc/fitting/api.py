"""The one call from a log density to a converged posterior."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.ensemble.health import StalledWarning
from ensemblemcmc.executors.base import Executor, SerialExecutor, require_executor
from ensemblemcmc.fitting.checkpoint import Recorder
from ensemblemcmc.fitting.problem import as_problem
from ensemblemcmc.fitting.rig import Rig
from ensemblemcmc.fitting.run import Run
from ensemblemcmc.results.progress import Progress
from ensemblemcmc.results.result import Result
from ensemblemcmc.rng.keys import Seed, derive_key
from ensemblemcmc.targets.factory import Compile


def fit(
    logdensity: Callable[..., Any],
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    bounds: Any = None,
    names: Iterable[str] | None = None,
    rng: Seed = None,
    ess: float = 2000,
    executor: Executor = SerialExecutor(),
    checkpoint: str | os.PathLike[str] | None = None,
    max_time: float | None = None,
    progress: bool = True,
    *,
    walkers: int | None = None,
    max_evaluations: int | None = None,
    compile: Compile = "auto",
) -> Result:
    """Sample a density until every parameter has `ess` effective samples, in bulk and tails.

    The draws come from frozen moves, after a search for modes and a warm-up that learns them. A
    run that meets a limit or Ctrl-C returns the draws so far, and warns unless they converged.
    Any other exception carries them as its `partial_result`.

    Args:
        logdensity: `logdensity(position, *args)`, a Python or Numba function, or a
            `BatchedLogDensity`.
        initial: one point, of shape (dim,), or an ensemble, of shape (walkers, dim).
        bounds: a (lower, upper) pair for each parameter, with None for no limit, or a dict of
            such pairs by name. The log density is called only strictly inside.
        checkpoint: a file that is kept up to date. If it exists, its run is resumed bit for bit,
            whatever `initial`, `rng` and `walkers` are.
        max_time: in seconds, for this call.
        walkers: by default as many as `initial` has, or else 32, and at least twice dim.
        max_evaluations: for the whole run. By default 250 (dim + 4) max(ess, 2000).
        compile: as for `initialize`.
    """
    require_executor(executor)
    problem = as_problem(executor.to_host(initial), bounds, names, walkers, ess)
    rig = Rig(logdensity, args, compile, executor, problem.bounds, derive_key(rng))
    if max_evaluations is None:
        max_evaluations = problem.usual_budget
    meter = Progress(progress, max_time, whole_number("max_evaluations", max_evaluations, 1))
    recorder = None if checkpoint is None else Recorder(checkpoint)

    def sample() -> Result:
        with (
            recorder.file.claim() if recorder else contextlib.nullcontext(),
            warnings.catch_warnings(action="ignore", category=StalledWarning),  # trials may stall
            np.errstate(all="ignore"),  # far proposals overflow; a NaN density is still an error
        ):
            return Run(problem, rig, meter, recorder).complete()

    return meter.follow(sample, "fit")
