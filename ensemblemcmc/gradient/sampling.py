"""The one-call form: warm up, draw, and judge."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import ArrayLike

from ensemblemcmc.checks import whole_number
from ensemblemcmc.executors.base import Executor, SerialExecutor
from ensemblemcmc.gradient.adaptation.base import Adaptation
from ensemblemcmc.gradient.chains import Chains, Progress
from ensemblemcmc.gradient.draws import Draws
from ensemblemcmc.gradient.health import examine
from ensemblemcmc.gradient.kernels.base import Kernel
from ensemblemcmc.gradient.kernels.nuts import NUTS
from ensemblemcmc.gradient.transformations.base import Transformation
from ensemblemcmc.gradient.warmup import warm_up
from ensemblemcmc.reporting import add_note
from ensemblemcmc.results.result import Result
from ensemblemcmc.rng.keys import Seed

_DEFAULT_KERNEL = NUTS()


def sample(
    logdensity: Any,
    initial: ArrayLike,
    args: tuple[Any, ...] = (),
    kernel: Kernel = _DEFAULT_KERNEL,
    gradient: Any = None,
    bounds: Any = None,
    warmup: int = 1000,
    draws: int = 2000,
    rng: Seed = None,
    executor: Executor = SerialExecutor(),
    *,
    names: Iterable[str] | None = None,
    adaptation: Adaptation | None = None,
    transformation: Transformation | None = None,
    thin: int = 1,
    progress: bool = False,
) -> Result:
    """Draw from `logdensity(position, *args)`, with one chain from each row of `initial`.

    Ctrl-C returns the draws made so far, marked as not converged. Any other exception carries them
    as its `partial_result`.

    Args:
        gradient: a function of the same arguments. By default it is worked out from `logdensity`.
        bounds: a (lower, upper) pair for each parameter, with None for no limit.
        warmup: steps for each chain that tune the kernel, and are not kept.
        draws: kept for each chain, one every `thin` steps.
        adaptation: how the preconditioner is learned. See `warm_up`.
        transformation: coordinates to start from, such as a Laplace approximation's or a flow's.
    """
    warmup, draws = whole_number("warmup", warmup), whole_number("draws", draws)
    thin = whole_number("thin", thin, minimum=1)
    chains = Chains(
        logdensity,
        initial,
        args,
        gradient=gradient,
        bounds=bounds,
        names=names,
        transformation=transformation,
        rng=rng,
        executor=executor,
    )
    chains.require_room(draws)
    with _bar(warmup + draws, progress) as update:
        tuned = warm_up(chains, kernel, warmup, adaptation, update)
        result = draw(chains, tuned, draws, thin, update)
    if tuned.target_acceptance > kernel.target_acceptance:
        caution = (
            f"Transitions diverged late in the warm-up, so target_acceptance was raised from "
            f"{kernel.target_acceptance:g} to {tuned.target_acceptance:g}."
        )
        return result.replace(notes=(*result.notes, caution))
    return result


def to_result(chains: Chains, kernel: Kernel, draws: Draws) -> Result:
    """Judge draws that `kernel` made, alone or among others, after the warm-up of `chains`."""
    has_depths = isinstance(kernel, NUTS) and "tree_depth" in draws.statistics
    findings = examine(draws.statistics, getattr(kernel, "max_depth", None) if has_depths else None)
    return Result(
        draws.positions,
        draws.logdensities,
        coupled=False,
        evaluations=chains.evaluations,
        names=chains.names,
        notes=(*kernel.notes, *chains.model.notes, *findings.notes),
        objections=findings.objections,
        statistics=draws.statistics,
        metadata={
            "sampler": type(kernel).__name__,
            "preconditioner": type(chains.preconditioner).__name__,
        },
    )


def draw(
    chains: Chains, kernel: Kernel, draws: int, thin: int = 1, progress: Progress | None = None
) -> Result:
    """Sample and judge, keeping the finished draws if the run is stopped."""
    try:
        return to_result(chains, kernel, chains.sample(kernel, draws, thin, progress))
    except (Exception, KeyboardInterrupt) as error:
        if not chains.can_recover or not len((kept := chains.recover()).positions):
            raise
        return stopped_by(error, to_result(chains, kernel, kept), draws)


def stopped_by(error: BaseException, partial: Result, draws: int) -> Result:
    """After Ctrl-C, `partial` marked as not converged. Any other error is raised, carrying that."""
    done = len(partial.positions)
    stop = f"{type(error).__name__} stopped the run at {done:,} of {draws:,} draws."
    result = partial.replace(objections=(stop, *partial.objections))
    if isinstance(error, KeyboardInterrupt):
        return result
    add_note(error, f"{stop} They are in the exception's `partial_result`.")
    vars(error)["partial_result"] = result
    raise error


@contextmanager
def _bar(total: int, shown: bool) -> Iterator[Progress | None]:
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="draw") as bar:
        yield bar.update
