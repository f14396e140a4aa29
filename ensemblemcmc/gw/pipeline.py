"""From a problem to a posterior that has passed the gate and the parity guard."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ensemblemcmc.executors.base import Executor, SerialExecutor, require_executor
from ensemblemcmc.executors.cuda import CUDAExecutor
from ensemblemcmc.gw.guard import Parity, check_draws
from ensemblemcmc.gw.outputs import Run
from ensemblemcmc.gw.problem import Problem
from ensemblemcmc.gw.sampling.base import Sampler
from ensemblemcmc.gw.sampling.clock import Clock, OutOfTime
from ensemblemcmc.gw.sampling.ensemble import EnsembleSampler
from ensemblemcmc.gw.sampling.production import Production, objected
from ensemblemcmc.gw.sampling.settings import Settings
from ensemblemcmc.gw.setup import Binning, Setup, prepare
from ensemblemcmc.results.result import Result
from ensemblemcmc.results.stopping import warn_of

_LEAST_LOCAL_ACCEPTANCE = 0.01


def run(
    problem: Problem | Setup | None = None,
    settings: Settings | None = None,
    *,
    binning: Binning | None = None,
    setup_cache: str | os.PathLike[str] | None = None,
    executor: Executor = SerialExecutor(),
    outdir: str | os.PathLike[str] | None = None,
    plot: bool = True,
    progress: bool = False,
) -> Run:
    """Sample a problem's posterior, and warn unless the run converges.

    Ctrl-C while sampling returns the draws so far, and writes only the checkpoint.

    Args:
        problem: or a `Setup` from `prepare`, which already has its `binning`.
        setup_cache: as `cache` for `prepare`.
        outdir: where `Run.save` writes. It also holds a checkpoint until the run converges, from
            which the same problem and settings resume, whatever their limits and targets.
        plot: whether `outdir` gets a corner plot.
    """
    settings = settings or Settings()
    require_runnable(settings, executor)
    if isinstance(problem, Setup) and (binning or setup_cache):
        raise ValueError("a Setup is already binned: pass binning and cache to `prepare` instead")
    clock = Clock(settings.max_minutes, progress)
    with clock.stage("setup"):
        if isinstance(problem, Setup):
            setup = problem
        else:
            setup = prepare(problem, binning, setup_cache, pause=clock.enforce_in_setup)
    if directory := None if outdir is None else Path(outdir):
        directory.mkdir(parents=True, exist_ok=True)
    while True:
        clock.say(repr(setup))
        production = Production(_sampler(setup, settings, executor, clock), directory)
        result = production.complete()
        parity = None if production.was_interrupted else _final_parity(setup, result, clock)
        if not parity or parity.passed or not result.converged:
            break
        finer = None
        with clock.stage("setup"), suppress(OutOfTime):
            finer = setup.refined(clock.enforce)
        if not finer:
            break
        production.discard_checkpoint()
        setup = finer
    has_passed, result = result.converged, objected(result, *_objections(result, parity))
    seconds = {**clock.stages, "total": clock.elapsed}
    finished = Run(setup, settings, result, parity, seconds, production.was_interrupted)
    if directory and not finished.was_interrupted:
        finished.save(directory, plot)
    if has_passed:  # only now, when the draws are safe
        production.discard_checkpoint()
    warn_of(result.reasons, "gw.run")
    return finished


def require_runnable(settings: Settings, executor: Executor) -> None:
    if not isinstance(settings, Settings):
        raise TypeError(f"settings must be a gw.Settings, not {type(settings).__name__}")
    require_executor(executor)
    if isinstance(executor, CUDAExecutor) and settings.kernel != "ensemble":
        raise ValueError(f"only the ensemble kernel runs on CUDA, not {settings.kernel}")


def _sampler(setup: Setup, settings: Settings, executor: Executor, clock: Clock) -> Sampler:
    if settings.kernel == "ensemble":
        return EnsembleSampler(setup, settings, executor, clock)
    from ensemblemcmc.gw.sampling.local import LocalSampler  # flows are slow to import

    return LocalSampler(setup, settings, executor, clock)


def _final_parity(setup: Setup, result: Result, clock: Clock) -> Parity | None:
    if not result.samples.size:
        return None
    with clock.stage("final_parity"):
        parity = check_draws(setup.injection, result.samples, result.logdensities.ravel())
    clock.say(f"at the final draws, {parity}")
    return parity


def _objections(result: Result, parity: Parity | None) -> Iterator[str]:
    """Faults that running longer would not mend."""
    if (local := result.metadata.get("local_acceptance", 1.0)) < _LEAST_LOCAL_ACCEPTANCE:
        yield (
            f"The local kernel accepted {local:.2%} of its steps, so the run rests on the "
            "independent proposals alone. Lower step_size, or leave it to be tuned."
        )
    if parity and not parity.passed:
        yield (
            f"At the final draws {parity}. Raise max_rb_refinements or max_minutes, or lower "
            "epsilon."
        )
